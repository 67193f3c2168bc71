"""NodeRestriction: a node may write only its own objects, and nothing that would draw other pods or secrets to it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from wherry.api.types.core import Node, PersistentVolumeClaim, Pod
from wherry.api.types.storage import CSIDriver
from wherry.kinds.podspec import dependencies
from wherry.kinds.podspec.validation import MIRROR
from wherry.pki.requests import NODE_CLIENT_SIGNER, NODE_PREFIX, NODE_SERVING_SIGNER, subject_of
from wherry.server.api import ApiServer
from wherry.server.authz.node import LEASES, UNRELATED, node_of
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.server.chains.authorization import AccessAttributes, Forbidden

Objections = Iterator[str]
_RESERVED_DOMAINS, _OPEN_DOMAINS = (".kubernetes.io", ".k8s.io"), (".kubelet.kubernetes.io", ".node.kubernetes.io")
_OPEN_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("instance-type", "os", "arch")),
    *(f"{area}.kubernetes.io/{name}" for area in ("topology", "failure-domain.beta") for name in ("zone", "region")),
}
_REQUEST_AUDIENCE = "request-serviceaccounts-token-audience"
_OF_A_RESIZE = ("capacity", "conditions", "allocated_resources", "allocated_resource_statuses")


def is_reserved_label(key: str) -> bool:
    """Return whether only an administrator may put this label on a node."""
    domain = "." + key.rpartition("/")[0]
    return domain.endswith(_RESERVED_DOMAINS) and not domain.endswith(_OPEN_DOMAINS) and key not in _OPEN_LABELS


class NodeRestriction(AdmissionPlugin):
    name = "NodeRestriction"
    operations = ("CREATE", "UPDATE", "DELETE")

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry
        self._authorizer = server.authorizer
        self._rules: Mapping[str, Callable[[str, Attributes], Objections]] = {
            "pods": self._pod,
            "pods/status": _pod_status,
            "pods/eviction": self._eviction,
            "nodes": _node,
            "nodes/status": _node,
            "persistentvolumeclaims/status": _claim_status,
            "serviceaccounts/token": self._token,
            "leases.coordination.k8s.io": _lease,
            "csinodes.storage.k8s.io": _named_after_it,
            "resourceslices.resource.k8s.io": _assigned_to_it,
            "certificatesigningrequests.certificates.k8s.io": _signing_request,
        }

    async def mutate(self, attributes: Attributes) -> None:
        """Check what the kubelet sent, before other plugins add to it."""
        node = node_of(attributes.call.user)
        rule = self._rules.get(attributes.resource) if node and not attributes.is_second_pass else None
        if not rule:
            return
        objection = next(rule(node, attributes), None)
        if not objection and attributes.resource == "serviceaccounts/token":
            objection = await self._foreign_audience(attributes)
        if objection:
            error = attributes.forbidden(f'node "{node}" {objection}')
            raise Forbidden(error.code, error.message, details=error.details)

    def _pod(self, node: str, attributes: Attributes) -> Objections:
        yield from _assigned_to_it(node, attributes)
        if attributes.operation == "UPDATE":
            yield "can change only the status of a pod"
        if attributes.operation != "CREATE":
            return
        pod, itself = attributes.object, self._registry.peek(Node, node)
        if MIRROR not in pod.metadata.annotations:
            yield "can only create mirror pods"
        owners = [(o.kind, o.uid, o.controller, bool(o.block_owner_deletion)) for o in pod.metadata.owner_references]
        if not itself or owners != [("Node", itself.metadata.uid, True, False)]:
            yield "must be the one owner, and the controller, of its mirror pods"
        kinds = (dependencies.secrets, dependencies.config_maps, dependencies.volume_claims, dependencies.accounts)
        if pod.spec.resource_claims or any(any(needs(pod)) for needs in kinds):
            yield "cannot create pods that refer to other objects of the API"

    def _eviction(self, node: str, attributes: Attributes) -> Objections:
        pod = self._registry.peek(Pod, attributes.name, attributes.namespace)
        if pod and pod.spec.node_name != node:
            yield "can only evict its own pods"

    def _token(self, node: str, attributes: Attributes) -> Objections:
        spec = attributes.object.spec
        bound = spec.bound_object_ref
        if not bound or bound.kind != "Pod" or not bound.uid:
            yield "can only ask for tokens that are bound to a pod, by name and UID"
            return
        pod = self._registry.peek(Pod, bound.name, attributes.namespace)
        if pod and pod.spec.node_name != node:
            yield f"cannot have this token: {UNRELATED} and pod"

    async def _foreign_audience(self, attributes: Attributes) -> str | None:
        """Object to an audience that the pod does not ask for, unless a role allows it for a credential provider."""
        spec = attributes.object.spec
        pod = self._registry.peek(Pod, spec.bound_object_ref.name, attributes.namespace)
        for audience in sorted(set(spec.audiences) - self._audiences(pod)) if pod else ():
            access = AccessAttributes(
                _REQUEST_AUDIENCE, "", "v1", audience, namespace=attributes.namespace, name=attributes.name
            )
            if not (await self._authorizer.decide(attributes.call.user, access)).allowed:
                return (
                    f"cannot have a token for {audience!r}: neither the pod nor a CSI driver asks for that audience, "
                    f"and no role gives the node the verb {_REQUEST_AUDIENCE} on it"
                )
        return None

    def _audiences(self, pod: Pod) -> set[str]:
        sources = [source for volume in pod.spec.volumes if volume.projected for source in volume.projected.sources]
        projected = {source.service_account_token.audience for source in sources if source.service_account_token}
        drivers = self._registry.peek_all(CSIDriver)
        return projected | {request.audience for driver in drivers for request in driver.spec.token_requests}


def _assigned_to_it(node: str, attributes: Attributes) -> Objections:
    if any(obj.spec.node_name != node for obj in (attributes.object, attributes.old) if obj):
        yield "can only write objects whose spec.nodeName is its own name"


def _named_after_it(node: str, attributes: Attributes) -> Objections:
    if attributes.name != node:
        yield f'is not allowed to modify "{attributes.name}", which is not named after it'


def _lease(node: str, attributes: Attributes) -> Objections:
    yield from _named_after_it(node, attributes)
    if attributes.namespace != LEASES:
        yield f"can only hold a lease in {LEASES}"


def _pod_status(node: str, attributes: Attributes) -> Objections:
    new, old = attributes.object, attributes.old
    if old.spec.node_name != node:
        yield "can only update the status of its own pods"
    if new.metadata.labels != old.metadata.labels:
        yield "cannot change a pod's labels"
    claims = [(pod.status.resource_claim_statuses, pod.status.extended_resource_claim_status) for pod in (new, old)]
    if claims[0] != claims[1]:
        yield "cannot change which resource claims a pod has"


def _node(node: str, attributes: Attributes) -> Objections:
    yield from _named_after_it(node, attributes)
    new, old = attributes.object, attributes.old
    if not new:
        return
    labels, before = new.metadata.labels, old.metadata.labels if old else {}
    if reserved := sorted({key for key, _ in labels.items() ^ before.items() if is_reserved_label(key)}):
        yield f"is not allowed to set the labels {', '.join(reserved)}"
    if old and new.spec.taints != old.spec.taints:
        yield "is not allowed to modify taints"
    if old and new.metadata.owner_references != old.metadata.owner_references:
        yield "is not allowed to modify ownerReferences"


def _claim_status(_: str, attributes: Attributes) -> Objections:
    def rest(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        resized: dict[str, Any] = {field: getattr(attributes.old.status, field) for field in _OF_A_RESIZE}
        return claim.replace(status=claim.status.replace(**resized)).with_metadata(
            resource_version="", managed_fields=()
        )

    if rest(attributes.object) != rest(attributes.old):
        yield "can only report on a claim's resizing"


def _signing_request(node: str, attributes: Attributes) -> Objections:
    if attributes.operation == "CREATE" and attributes.object.spec.signer_name in (
        NODE_CLIENT_SIGNER,
        NODE_SERVING_SIGNER,
    ):
        try:
            name = subject_of(attributes.object.spec.request).name
        except ValueError:
            name = ""
        if name != NODE_PREFIX + node:
            yield f"can only ask for a node's certificate with CN={NODE_PREFIX}{node}"
