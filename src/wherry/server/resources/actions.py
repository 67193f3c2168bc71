"""The first and last steps that all actions share."""

from collections.abc import Callable
from functools import cache
from typing import Any

from wherry.api.types.meta import Status
from wherry.api.types.objects import Object
from wherry.frozen import replace
from wherry.kinds.kind import Kind
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.chains.admission import Attributes
from wherry.server.rest.proposals import ProposedObject
from wherry.store.entry import Entry


@cache
def _kind_of(takes: type[Object], default: Callable[[Any], Any]) -> Kind[Any]:
    """It is made once, since the fields that a body owns are remembered by its kind."""
    return Kind(takes, default=default)


async def admitted(server: ApiServer, call: Call) -> Object:
    """Check the request's body against the URL, run admission, and return the result."""
    request = call.request
    assert request.body
    action = server.registry[request.resource].actions[request.subresource]
    body = request.body.with_metadata(name=request.body.metadata.name or request.name)
    if body.api_version == "policy/v1beta1":  # Some clients still send their evictions so.
        body = body.replace(api_version="policy/v1")
    kind = _kind_of(action.takes, action.default)
    proposed = ProposedObject(replace(call, request=replace(request, body=body)), kind, server.clock.now())
    attributes = Attributes(call, "CREATE", await proposed.propose(None))
    with call.holds:
        await server.admission.admit(attributes)
    mutated: Object = attributes.object
    return mutated


def answer(obj: Object) -> Outcome:
    return Outcome(Entry(obj), 201)


def success() -> Outcome:
    return Outcome(Status(kind="Status", api_version="v1", status="Success", code=201), 201)
