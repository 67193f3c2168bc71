"""Follows an object's owners, dependents and events to the root cause of its state."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from wherry.api.errors import ApiError
from wherry.api.objects import Object, Of
from wherry.api.types.core import Pod
from wherry.client.base import Client
from wherry.explain.causes import generic
from wherry.explain.explanation import Explanation, Subject
from wherry.explain.inquiry import Examiner, Inquiry, LogReader

_EXAMINERS: Mapping[type[Object], Examiner] = {}


async def _examine(inquiry: Inquiry, obj: Object) -> Explanation:
    return await _EXAMINERS.get(type(obj), generic.anything)(inquiry, obj)


async def why(
    client: Client, resource: Of[Object], name: str, namespace: str, now: datetime, read_log: LogReader | None = None
) -> Explanation:
    """Raises ApiError if the object itself is missing or forbidden. With `read_log`, a crash shows its last lines."""
    inquiry = Inquiry(client, now, _examine, read_log)
    try:
        obj = await client.get(resource, name, namespace)
    except ApiError as error:
        if error.code == 404 and (hint := await inquiry.suggestion(resource, name, namespace)):
            raise ApiError(404, f"{error}.{hint}", details=error.details) from None
        raise
    return await _report(inquiry, obj)


async def unhealthy(client: Client, now: datetime, read_log: LogReader | None = None) -> list[Explanation]:
    inquiry = Inquiry(client, now, _examine, read_log)
    found = [await _report(inquiry, obj) for obj in await inquiry.list(Pod) or ()]
    return [each for each in found if not each.healthy]


async def _report(inquiry: Inquiry, obj: Object) -> Explanation:
    inquiry.unreadable.clear()
    found, owners = await inquiry.explain(obj), await _owners(inquiry, obj)
    return replace(found, owners=owners, unreadable=tuple(inquiry.unreadable))


async def _owners(inquiry: Inquiry, obj: Object | None) -> tuple[Subject, ...]:
    owners: list[Subject] = []
    while obj and (owner := obj.controlled_by or next(iter(obj.metadata.owner_references), None)):
        resource = await inquiry.resource(owner.api_version, owner.kind)
        subject = Subject(owner.kind, obj.metadata.namespace * (not resource or resource.namespaced), owner.name)
        if subject in owners:
            break
        owners.append(subject)
        obj = await inquiry.find(resource, subject.name, subject.namespace) if resource else None
    return tuple(owners)
