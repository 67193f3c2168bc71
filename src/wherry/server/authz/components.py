"""The identities of wherry's own components, and the permissions that they need beyond upstream's roles."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from wherry.api.requests import User
from wherry.api.types.core import ServiceAccount
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject
from wherry.frozen import replace
from wherry.server.api import ApiServer
from wherry.server.authn.serviceaccounts import account_user
from wherry.server.authz.node import UNRELATED
from wherry.server.chains.authorization import AUTHENTICATED, Forbidden
from wherry.server.local import LocalClient
from wherry.server.resources.bootstrap import initial

log = logging.getLogger(__name__)

SCHEDULER = User("system:kube-scheduler")
INFORMERS = User("wherry:informers")
NETWORK = User("wherry:network")
_RBAC = "rbac.authorization.k8s.io"
_GATEWAY = "gateway.networking.k8s.io"
_CONTROLLER = "system:controller:"
_COMPONENTS = (_CONTROLLER, "system:kube-scheduler", "system:volume-scheduler")


def _rule(verbs: str, resources: str, group: str = "") -> PolicyRule:
    return PolicyRule(verbs=tuple(verbs.split()), api_groups=(group,), resources=tuple(resources.split()))


# By controller, what `_patching` does not give it: upstream has no such controller, or has it under another identity.
_OWN_RIGHTS: Mapping[str, Sequence[PolicyRule]] = {
    "bootstrap-signer": [_rule("patch", "configmaps").replace(resource_names=("cluster-info",))],
    "certificate-controller": [
        _rule("approve", "signers", "certificates.k8s.io").replace(resource_names=("kubernetes.io/kubelet-serving",))
    ],
    "cloud-node-controller": [_rule("patch delete", "nodes"), _rule("patch", "nodes/status")],
    "cluster-autoscaler": [_rule("patch delete", "nodes"), _rule("list", "pods"), _rule("create", "pods/eviction")],
    "event-expiry-controller": [_rule("delete", "events")],
    "gateway-controller": [
        _rule("create", "gatewayclasses", _GATEWAY),
        _rule(
            "patch",
            "gatewayclasses/status gateways/status grpcroutes/status httproutes/status tlsroutes/status",
            _GATEWAY,
        ),
        _rule("create patch delete", "services"),
    ],
    "ingress-controller": [_rule("patch", "ingresses/status", "networking.k8s.io")],
    "load-balancer-controller": [_rule("patch", "services services/status")],
    "local-cloud-provider": [_rule("create patch delete", "nodes")],
    "local-path-provisioner": [
        _rule("create patch delete", "persistentvolumes"),
        _rule("patch", "persistentvolumeclaims/status"),
    ],
    "service-controller": [_rule("patch", "services")],
    "tokens-controller": [_rule("delete patch", "secrets"), _rule("get patch", "serviceaccounts")],
}


_NETWORK_RIGHTS = (
    _rule("list watch", "namespaces nodes persistentvolumes pods services"),
    _rule("list watch", "endpointslices", "discovery.k8s.io"),
    _rule("list watch", "networkpolicies", "networking.k8s.io"),
    _rule("create patch", "events"),
)


def controller_user(name: str) -> User:
    return account_user("kube-system", name)


class ComponentClient(LocalClient):
    """A built-in component's client. It logs each 403, which means a fault or a lost role."""

    def __init__(self, server: ApiServer, user: User, manager: str) -> None:
        super().__init__(server, replace(user, groups=tuple(dict.fromkeys((*user.groups, AUTHENTICATED)))), manager)

    def _refused(self, refusal: Forbidden) -> None:
        is_race = UNRELATED in refusal.message  # A node can still be at work for a pod that has just gone.
        log.log(logging.INFO if is_race else logging.ERROR, "a built-in component was refused: %s", refusal)


def _patching(rules: Sequence[PolicyRule]) -> list[PolicyRule]:
    """Return rules that allow a patch wherever these allow an update, since wherry's components patch."""
    return [rule.replace(verbs=("patch",)) for rule in rules if "update" in rule.verbs and "patch" not in rule.verbs]


def _granted(name: str, rules: Sequence[PolicyRule], subjects: Sequence[Subject]) -> Iterator[Object]:
    if rules:
        metadata = ObjectMeta(name=name)
        yield ClusterRole(metadata=metadata, rules=tuple(rules))
        reference = RoleRef(api_group=_RBAC, kind="ClusterRole", name=name)
        yield ClusterRoleBinding(metadata=metadata, role_ref=reference, subjects=tuple(subjects))


@cache
def bootstrap_objects(minor: int) -> list[Object]:
    """Return the `wherry:` roles with their bindings, and the controllers' service accounts."""
    upstream = [obj for obj in initial(minor) if obj.metadata.name.startswith(_COMPONENTS)]
    rights = {obj.metadata.name: _patching(obj.rules) for obj in upstream if isinstance(obj, ClusterRole)}
    holders = {obj.metadata.name: obj.subjects for obj in upstream if isinstance(obj, ClusterRoleBinding)}
    for name, rules in _OWN_RIGHTS.items():
        rights.setdefault(_CONTROLLER + name, []).extend(rules)
        holders[_CONTROLLER + name] = (Subject(kind="ServiceAccount", namespace="kube-system", name=name),)
    accounts = [subject for subjects in holders.values() for subject in subjects if subject.kind == "ServiceAccount"]
    informers, network = (Subject(kind="User", api_group=_RBAC, name=user.name) for user in (INFORMERS, NETWORK))
    return [
        *(obj for name in rights for obj in _granted(name.replace("system:", "wherry:"), rights[name], holders[name])),
        *_granted("wherry:event-recorder", [_rule("create patch", "events")], accounts),
        *_granted(INFORMERS.name, [_rule("list watch", "*", "*")], [informers]),
        *_granted(NETWORK.name, _NETWORK_RIGHTS, [network]),
        *(ServiceAccount(metadata=ObjectMeta(name=each.name, namespace=each.namespace)) for each in accounts),
    ]
