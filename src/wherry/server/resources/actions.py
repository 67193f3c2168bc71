"""What all actions do first and last."""

from wherry.api.objects import Object
from wherry.api.types.meta import Status
from wherry.server.admission.chain import Attempt
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.drafts import check_address, check_type, settle_notices


async def admitted(server: ApiServer, call: Call) -> Object:
    """The body, checked against the URL and past admission."""
    request = call.request
    assert request.body
    body = check_type(request.body, server.catalog[request.resource].body_type(request.subresource))
    body = check_address(body.with_metadata(name=body.metadata.name or request.name), call)
    settle_notices(call)
    attempt = Attempt(call, "CREATE", body)
    await server.admission.admit(attempt)
    mutated: Object = attempt.object
    return mutated


def success() -> Outcome:
    return Outcome(Status(kind="Status", api_version="v1", status="Success", code=201), 201)
