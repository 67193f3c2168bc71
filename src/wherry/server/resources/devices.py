"""Keeps administrative access to devices inside the namespaces that are labelled for it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.types.core import Namespace
from wherry.api.types.resource import ResourceClaim, ResourceClaimTemplate
from wherry.server.api import ApiServer
from wherry.server.call import Call
from wherry.server.registry import WriteHooks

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


class AdminAccess(WriteHooks[Any]):
    def __init__(self, server: ApiServer) -> None:
        self._server = server

    @asynccontextmanager
    async def writing(self, call: Call, new: Claim, old: Claim | None) -> AsyncIterator[Claim]:
        """Check a spec or an allocation when it is first written, since neither can change afterwards."""
        places = _asked(new) if old is None else [] if _granted(old) else _granted(new)
        if places:
            await self._server.store.barrier()
            namespace = self._server.registry.peek(Namespace, new.metadata.namespace)
            if not namespace or namespace.metadata.labels.get(_LABEL) != "true":
                why = f"admin access to devices requires the `{_LABEL}: true` label on the containing namespace"
                cause = (places[0] / "adminAccess").forbidden(why)
                raise errors.invalid("resource.k8s.io", new.kind, new.metadata.name, [cause])
        yield new


def install(server: ApiServer) -> None:
    server.registry[ResourceClaim].hooks = server.registry[ResourceClaimTemplate].hooks = AdminAccess(server)
