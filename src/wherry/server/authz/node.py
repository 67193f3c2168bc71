"""The Node authorizer: a node may read only what its own pods need. NodeRestriction limits what it writes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.authorization import SubjectRulesReviewStatus
from wherry.api.types.core import Node, PersistentVolume, PersistentVolumeClaim, Pod, SecretReference
from wherry.api.types.rbac import ClusterRole
from wherry.api.types.resource import ResourceSlice
from wherry.api.types.storage import VolumeAttachment
from wherry.kinds.addresses import PROXY_LABEL
from wherry.kinds.podspec import dependencies
from wherry.kinds.podspec.validation import MIRROR
from wherry.kinds.storage.attachment import name_for
from wherry.pki.requests import NODE_PREFIX, NODES
from wherry.server.authz.rbac import allows
from wherry.server.chains.authorization import AccessAttributes, Decision
from wherry.server.registry import Registry
from wherry.server.resources.bootstrap import initial
from wherry.store.collection import IndexQuery

UNRELATED = "no relationship found between node"
LEASES = "kube-node-lease"
_READS = ("get", "list", "watch")
_NEEDED: Mapping[str, Callable[[Pod], Iterator[str]]] = {
    "secrets": dependencies.secrets,
    "configmaps": dependencies.config_maps,
    "persistentvolumeclaims": dependencies.volume_claims,
    "serviceaccounts": dependencies.accounts,
    "resourceclaims": dependencies.device_claims,
}
_ASSIGNED: Mapping[str, Any] = {"pods": Pod, "volumeattachments": VolumeAttachment, "resourceslices": ResourceSlice}
_NAMED_AFTER_IT = ("nodes", "csinodes", "leases")
_BY_ITS_PODS = {*_NEEDED, "persistentvolumes", "volumeattachments"}
_PERSONAL = (*_NEEDED, *_ASSIGNED, *_NAMED_AFTER_IT, "persistentvolumes")
_OF_ROUTES = {
    "": ("namespaces", "pods", "services"),
    "apiextensions.k8s.io": ("customresourcedefinitions",),
    "discovery.k8s.io": ("endpointslices",),
    "gateway.networking.k8s.io": (
        "gatewayclasses",
        "gateways",
        "grpcroutes",
        "httproutes",
        "referencegrants",
        "tlsroutes",
    ),
    "networking.k8s.io": ("ingressclasses", "ingresses", "networkpolicies"),
}
_SECRETS_OF_A_MOUNT = ("secret_ref", "node_stage_secret_ref", "node_publish_secret_ref", "node_expand_secret_ref")


def node_of(user: User) -> str:
    """Return the name of the node that a user stands for, or an empty string."""
    return user.name.removeprefix(NODE_PREFIX) if user.name.startswith(NODE_PREFIX) and NODES in user.groups else ""


def node_user(name: str) -> User:
    return User(NODE_PREFIX + name, (NODES,))


class NodeAuthorizer:
    """Authorizes kubelets. It finds a node's pods by index, so its cost does not grow with the cluster."""

    def __init__(self, registry: Registry, minor: int) -> None:
        self._registry = registry
        role = next(
            obj for obj in initial(minor) if isinstance(obj, ClusterRole) and obj.metadata.name == "system:node"
        )
        self._rules = role.rules

    async def decide(self, user: User, access: AccessAttributes) -> Decision:
        node = node_of(user)
        if node and _is_for_routes(access) and self._serves_routes(node):
            return Decision(allowed=True)
        if not node or not self._is_a_nodes_business(access):
            return Decision()
        if access.resource in _BY_ITS_PODS:
            await self._registry[Pod].collection.prepare_index(_on_node(node))
        if access.resource not in _PERSONAL or self._is_its_own(node, access):
            return Decision(allowed=True)
        if not access.name:
            return Decision(reason="a node has to ask for one object by name, or select by spec.nodeName")
        return Decision(reason=f"{UNRELATED} '{node}' and this object")

    def rules(self, user: User, namespace: str) -> SubjectRulesReviewStatus:
        if not node_of(user):
            return SubjectRulesReviewStatus()
        return SubjectRulesReviewStatus(incomplete=True, evaluation_error="a node's rights depend on its pods")

    def _serves_routes(self, name: str) -> bool:
        node = self._registry.peek(Node, name)
        return bool(node and PROXY_LABEL in node.metadata.labels)

    def _is_a_nodes_business(self, access: AccessAttributes) -> bool:
        if (access.group, access.resource, access.subresource) == ("resource.k8s.io", "resourceslices", ""):
            return True
        if access.name and access.verb in _READS:  # To follow one object tells no more than to get it.
            access = AccessAttributes("get", access.group, "", access.resource, access.subresource)
        return any(allows(rule, access) for rule in self._rules)

    def _is_its_own(self, node: str, access: AccessAttributes) -> bool:
        resource, verb = access.resource, access.verb
        if resource == "leases" and access.namespace != LEASES:
            return False
        if (resource in ("nodes", "pods") and verb not in _READS) or (verb == "create" and not access.subresource):
            return True  # Admission sees the object, and so can judge.
        if resource in _NAMED_AFTER_IT:
            return access.name == node
        if resource in _ASSIGNED:
            obj = self._registry.peek(_ASSIGNED[resource], access.name, access.namespace)
            if not obj and resource == "volumeattachments":  # A node waits for one that is yet to be made.
                drivers = filter(None, (volume.spec.csi for volume in self._volumes(node)))
                return any(access.name == name_for(csi.volume_handle, csi.driver, node) for csi in drivers)
            return _selects(access, node) or bool(obj and obj.spec.node_name == node)
        if resource == "persistentvolumes":
            return any(volume.metadata.name == access.name for volume in self._volumes(node))
        inside = (pod for pod in self._pods(node) if pod.metadata.namespace == access.namespace)
        if any(access.name in _NEEDED[resource](pod) for pod in inside):
            return bool(access.name)
        wanted = access.namespace, access.name
        return resource == "secrets" and any(wanted in _secrets_of(volume) for volume in self._volumes(node))

    def _pods(self, node: str) -> Iterator[Pod]:
        """Yield a node's pods, except the mirror pods, which it creates itself."""
        pods = (cast(Pod, entry.object) for entry in self._registry[Pod].collection.entries(_on_node(node)))
        return (pod for pod in pods if MIRROR not in pod.metadata.annotations)

    def _volumes(self, node: str) -> Iterator[PersistentVolume]:
        for pod in self._pods(node):
            for name in dependencies.volume_claims(pod):
                claim = self._registry.peek(PersistentVolumeClaim, name, pod.metadata.namespace)
                volume = claim and self._registry.peek(PersistentVolume, claim.spec.volume_name)
                holder = volume and volume.spec.claim_ref
                if volume and holder and (holder.namespace, holder.name) == (pod.metadata.namespace, name):
                    yield volume


def _on_node(node: str) -> IndexQuery:
    return IndexQuery("spec.nodeName", lambda pod: cast(Pod, pod).spec.node_name, node)


def _is_for_routes(access: AccessAttributes) -> bool:
    """Tell whether a node's proxy needs this. It follows each Secret by its name."""
    if access.verb not in _READS or access.subresource:
        return False
    if (access.group, access.resource) == ("", "secrets"):
        return bool(access.name)
    return access.resource in _OF_ROUTES.get(access.group, ())


def _selects(access: AccessAttributes, node: str) -> bool:
    try:
        chosen = selectors.parse_fields(access.fields).only_value("spec.nodeName")
    except ApiError:
        return False
    return access.verb in ("list", "watch", "deletecollection") and chosen == node


def _secrets_of(volume: PersistentVolume) -> Iterator[tuple[str, str]]:
    assert volume.spec.claim_ref
    for field in volume.spec.__struct_fields__:
        for reference in (getattr(getattr(volume.spec, field), name, None) for name in _SECRETS_OF_A_MOUNT):
            if isinstance(reference, SecretReference):
                yield reference.namespace or volume.spec.claim_ref.namespace, reference.name
    if share := volume.spec.azure_file:
        yield share.secret_namespace or volume.spec.claim_ref.namespace, share.secret_name
