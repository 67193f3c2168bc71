"""Approves the CertificateSigningRequests of nodes, signs approved requests, and deletes old ones."""

from datetime import datetime, timedelta

from cryptography import x509

from wherry.api import conditions
from wherry.api.types.authorization import ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec
from wherry.api.types.certificates import CertificateSigningRequest as Request
from wherry.api.types.certificates import CertificateSigningRequestCondition as Condition
from wherry.api.types.core import Node, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.clock import RealClock
from wherry.kinds.addresses import parse_ip
from wherry.pki.keyring import Keyring
from wherry.pki.requests import NODE_CLIENT_SIGNER, NODE_PREFIX, SIGNERS, alternative_names, objection, subject_of

_KEPT_WHEN_DONE = timedelta(hours=1)
_KEPT_WHEN_PENDING = timedelta(days=1)
_RIGHTS_MAY_CHANGE = timedelta(seconds=30)


def _has(request: Request, *types: str) -> bool:
    return any(conditions.is_true(request.status.conditions, each) for each in types)


def _with(request: Request, condition_type: str, reason: str, message: str) -> Request:
    condition = Condition(type=condition_type, status="True", reason=reason, message=message)
    return request.replace(status=request.status.replace(conditions=(*request.status.conditions, condition)))


def expiry(request: Request, now: datetime) -> datetime:
    created = request.metadata.creation_timestamp or now
    if not (request.status.certificate or _has(request, "Denied", "Failed")):
        return created + _KEPT_WHEN_PENDING
    due = (
        max((each.last_update_time or created for each in request.status.conditions), default=created) + _KEPT_WHEN_DONE
    )
    if not request.status.certificate:
        return due
    left = x509.load_pem_x509_certificate(request.status.certificate).not_valid_after_utc - RealClock().now()
    return now + min(due - now, left)  # A certificate lives by the real clock.


class CertificateController(Controller[Request]):
    name = "certificate-controller"

    def __init__(self, context: Context, keyring: Keyring, longest_life: timedelta) -> None:
        super().__init__(context, Request)
        self._keyring, self._longest_life = keyring, longest_life
        self._nodes = self.lister(Node)
        self._services = self.lister(Service)
        self._slices = self.lister(EndpointSlice)

    async def reconcile(self, request: Request) -> Requeue | None:
        now = self.clock.now()
        if (due := expiry(request, now)) <= now:
            await self.client.delete(request, if_unchanged=True)
            return None
        if request.status.certificate or _has(request, "Denied", "Failed") or request.spec.signer_name not in SIGNERS:
            return Requeue(due)
        if _has(request, "Approved"):
            await self._sign(request)
        elif SIGNERS[request.spec.signer_name].is_for_nodes and not _objection(request):
            await self._approve_if_allowed(request)
            return Requeue(now + _RIGHTS_MAY_CHANGE)
        return Requeue(due)

    def _rights_that_do(self, request: Request) -> tuple[str, ...]:
        spec = request.spec
        is_own = subject_of(spec.request).name == spec.username
        if spec.signer_name == NODE_CLIENT_SIGNER:
            return ("selfnodeclient", "nodeclient") if is_own else ("nodeclient",)
        asked = {str(name.value) for name in alternative_names(x509.load_pem_x509_csr(spec.request))}
        return (
            ("selfnodeserver",) if is_own and asked <= self._hosts_of(spec.username.removeprefix(NODE_PREFIX)) else ()
        )

    def _hosts_of(self, name: str) -> set[str]:
        """Return the hosts that a node's serving certificate may name, without those that could pass for the API's."""
        node = self._nodes.get(name)
        service = self._services.get("kubernetes", "default")
        servers = self._slices.get("kubernetes", "default")
        taken = {*(service.spec.cluster_ips if service else ()), "127.0.0.1", "::1"}
        taken |= {address for each in (servers.endpoints if servers else ()) for address in each.addresses}
        addresses = {each.address for each in (node.status.addresses if node else ()) if parse_ip(each.address)}
        return (addresses - taken) | (set() if name.partition(".")[0] in ("kubernetes", "localhost") else {name})

    async def _approve_if_allowed(self, request: Request) -> None:
        spec = request.spec
        for right in self._rights_that_do(request):
            asked = ResourceAttributes(
                verb="create", group="certificates.k8s.io", resource=request.PLURAL, subresource=right
            )
            question = SubjectAccessReviewSpec(
                user=spec.username, groups=spec.groups, uid=spec.uid, extra=spec.extra, resource_attributes=asked
            )
            if (await self.client.create(SubjectAccessReview(spec=question))).status.allowed:
                approved = _with(request, "Approved", "AutoApproved", f"{spec.username} has the right {right}")
                await self.client.patch_from(request, approved, "approval")
                return

    async def _sign(self, request: Request) -> None:
        spec = request.spec
        if why := _objection(request):
            await self.client.patch_from(request, _with(request, "Failed", "SignerValidationFailure", why), "status")
            self.events.warn(request, "SignerValidationFailure", why)
            return
        life = min(timedelta(seconds=spec.expiration_seconds or self._longest_life.total_seconds()), self._longest_life)
        certificate = self._keyring.authority().for_request(spec.request, spec.usages, life)
        await self.client.patch_from(
            request, request.replace(status=request.status.replace(certificate=certificate)), "status"
        )


def _objection(request: Request) -> str:
    return objection(SIGNERS[request.spec.signer_name], request.spec.request, request.spec.usages)
