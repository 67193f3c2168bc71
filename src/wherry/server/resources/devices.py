"""Who may ask for administrative access to devices, and who may write which part of a claim's status."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from wherry.api import errors
from wherry.api.causes import Cause, FieldPath
from wherry.api.types.core import Namespace, NodeSelectorTerm
from wherry.api.types.resource import AllocationResult, ResourceClaim, ResourceClaimStatus, ResourceClaimTemplate
from wherry.frozen import replace
from wherry.server.api import ApiServer
from wherry.server.authn.serviceaccounts import node_of_account
from wherry.server.call import Call
from wherry.server.chains.authorization import AccessAttributes
from wherry.server.registry import WriteHooks
from wherry.server.rest import preparation

Claim = ResourceClaim | ResourceClaimTemplate

_LABEL = "resource.kubernetes.io/admin-access"


def _asked(claim: Claim) -> list[FieldPath]:
    spec = claim.spec if isinstance(claim, ResourceClaim) else claim.spec.spec
    requests = enumerate(spec.devices.requests)
    return [
        FieldPath("spec.devices.requests")[index] for index, one in requests if one.exactly and one.exactly.admin_access
    ]


def _granted(claim: Claim) -> list[FieldPath]:
    allocation = claim.status.allocation if isinstance(claim, ResourceClaim) else None
    results = enumerate(allocation.devices.results if allocation else ())
    return [FieldPath("status.allocation.devices.results")[index] for index, one in results if one.admin_access]


def _changed_drivers(new: ResourceClaimStatus, old: ResourceClaimStatus) -> list[str]:
    both = (*new.devices, *old.devices)
    return sorted({device.driver for device in both if device not in new.devices or device not in old.devices})


def _allocated_node(allocation: AllocationResult) -> str:
    """Return the one node that an allocation names, if it names one."""
    match allocation.node_selector.node_selector_terms if allocation.node_selector else ():
        case [NodeSelectorTerm(match_expressions=[], match_fields=[only])]:
            is_by_name = (only.key, only.operator, len(only.values)) == ("metadata.name", "In", 1)
            return only.values[0] if is_by_name else ""
    return ""


class ClaimAccess(WriteHooks[Any]):
    def __init__(self, server: ApiServer) -> None:
        self._server = server

    @asynccontextmanager
    async def writing(self, call: Call, new: Claim, old: Claim | None) -> AsyncIterator[Claim]:
        causes = [cause async for cause in self._admin_access(new, old)]
        is_granular = self._server.level.has("DRAResourceClaimGranularStatusAuthorization")
        if is_granular and isinstance(new, ResourceClaim) and isinstance(old, ResourceClaim):
            causes += [cause async for cause in self._unauthorized(call, new.status, old.status)]
        if causes:
            causes += self._other_faults(call, new, old)
            raise errors.invalid("resource.k8s.io", new.kind, new.metadata.name, causes)
        yield new

    def _other_faults(self, call: Call, new: Claim, old: Claim | None) -> tuple[Cause, ...]:
        """Return what validation would find, so that one refusal names all."""
        kind, level = self._server.registry[call.request.resource].kind, self._server.level
        try:
            if old:
                preparation.validate_update(new, old, kind, call, level)
            else:
                preparation.validate_create(new, kind, call, level)
        except errors.ApiError as error:
            return error.causes
        return ()

    async def _admin_access(self, new: Claim, old: Claim | None) -> AsyncIterator[Cause]:
        """Check a spec or an allocation when it is first written, since neither can change afterwards."""
        places = _asked(new) if old is None else [] if _granted(old) else _granted(new)
        if places:
            await self._server.store.barrier()
            namespace = self._server.registry.peek(Namespace, new.metadata.namespace)
            if not namespace or namespace.metadata.labels.get(_LABEL) != "true":
                why = f"admin access to devices requires the `{_LABEL}: true` label on the containing namespace"
                yield (places[0] / "adminAccess").forbidden(why)

    async def _unauthorized(
        self, call: Call, new: ResourceClaimStatus, old: ResourceClaimStatus
    ) -> AsyncIterator[Cause]:
        """Yield the changes of a status that need a right of their own, which the caller lacks."""
        access, user = AccessAttributes.of(call.request), call.user

        async def may(**changes: str) -> bool:
            return (await self._server.authorizer.decide(user, replace(access, **changes))).allowed

        is_bound_anew = (new.allocation, new.reserved_for) != (old.allocation, old.reserved_for)
        if is_bound_anew and not await may(subresource="binding", namespace="", name=""):
            why = f'to change it or reservedFor, one needs the verb "{access.verb}" on resourceclaims/binding'
            yield FieldPath("status.allocation").forbidden(why)
        if not new.allocation:
            return
        node = _allocated_node(new.allocation)
        scopes = ["associated-node"] * bool(node and node == node_of_account(user)) + ["arbitrary-node"]
        verbs = [f"{scope}:{access.verb}" for scope in scopes]
        for driver in _changed_drivers(new, old):
            if not any([await may(verb=verb, subresource="driver", name=driver) for verb in verbs]):
                why = f"to change those of {driver}, one needs the verb {' or '.join(verbs)} on resourceclaims/driver"
                yield FieldPath("status.devices").forbidden(why)


def install(server: ApiServer) -> None:
    server.registry[ResourceClaim].hooks = server.registry[ResourceClaimTemplate].hooks = ClaimAccess(server)
