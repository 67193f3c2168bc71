"""What all actions do first and last."""

from wherry.api.objects import Object
from wherry.api.types.meta import Status
from wherry.frozen import replace
from wherry.kinds.kind import Kind
from wherry.server.admission.chain import Attempt
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.drafts import Draft
from wherry.store.entry import Entry


async def admitted(server: ApiServer, call: Call) -> Object:
    """The body, checked against the URL and past admission."""
    request = call.request
    assert request.body
    action = server.catalog[request.resource].actions[request.subresource]
    body = request.body.with_metadata(name=request.body.metadata.name or request.name)
    if body.api_version == "policy/v1beta1":  # Some clients still send their evictions so.
        body = body.replace(api_version="policy/v1")
    kind = Kind(action.takes, default=action.default)
    draft = Draft(replace(call, request=replace(request, body=body)), kind, server.clock.now())
    attempt = Attempt(call, "CREATE", await draft.propose(None))
    with call.holds:
        await server.admission.admit(attempt)
    mutated: Object = attempt.object
    return mutated


def answer(obj: Object) -> Outcome:
    return Outcome(Entry(obj), 201)


def success() -> Outcome:
    return Outcome(Status(kind="Status", api_version="v1", status="Success", code=201), 201)
