"""What the page shows of one object. Each answer is asked of the server anew, with the caller's rights."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from wherry.api import selectors
from wherry.api.codecs import json, yaml
from wherry.api.errors import ApiError
from wherry.api.types.core import Event, Pod, Secret
from wherry.api.types.objects import Object, Resource
from wherry.client.remote import RemoteClient
from wherry.dashboard.overview import event_line
from wherry.explain import remote
from wherry.explain.history import history
from wherry.explain.inquiry import last_seen
from wherry.explain.text import printable
from wherry.frozen import Frozen
from wherry.kinds.podspec.members import all_containers

_LOG_LINES, _MOST_ENTRIES = 500, 100


class Question(Frozen):
    client: RemoteClient
    resource: Resource[Object]
    name: str
    namespace: str
    options: Mapping[str, str]


async def _why(asked: Question) -> dict[str, Any]:
    return (await remote.why(asked.client, asked.resource, asked.name, asked.namespace)).to_dict()


async def _history(asked: Question) -> dict[str, Any]:
    found = await history(asked.client, asked.resource, asked.name, asked.namespace)
    newest = [change.to_dict() for change in found[-_MOST_ENTRIES:][::-1]]
    return {"changes": newest, "more": len(found) - len(newest), "complete": found.is_complete}


async def _events(asked: Question) -> dict[str, Any]:
    fields = f"involvedObject.kind={asked.resource.kind},involvedObject.name={selectors.escaped(asked.name)}"
    events = (await asked.client.list(Event, asked.namespace or "default", fields=fields)).items
    newest = sorted(events, key=last_seen)[::-1][:_MOST_ENTRIES]
    return {"events": [event_line(last_seen(event), event) for event in newest]}


async def _logs(asked: Question) -> dict[str, Any]:
    pod = await asked.client.get(Pod, asked.name, asked.namespace)
    container = asked.options.get("container") or pod.spec.containers[0].name
    answer = {"containers": [each.name for each in all_containers(pod.spec)], "container": container}
    try:
        text = await asked.client.log(pod, container, asked.options.get("previous") == "true", _LOG_LINES)
    except ApiError as error:
        return answer | {"problem": printable(error.message)}
    return answer | {"text": printable(text)}


async def _manifest(asked: Question) -> dict[str, Any]:
    if asked.resource.type is Secret:
        raise ApiError(403, "the dashboard never shows a Secret. Its history has its keys, without their values")
    obj = await asked.client.get(asked.resource, asked.name, asked.namespace)
    return {
        "labels": {**obj.metadata.labels},
        "annotations": {key: printable(text) for key, text in obj.metadata.annotations.items()},
        "yaml": printable(yaml.encode(json.to_plain(obj.with_metadata(managed_fields=()))).decode()),
    }


ANSWERS: Mapping[str, Callable[[Question], Awaitable[dict[str, Any]]]] = {
    "why": _why,
    "history": _history,
    "events": _events,
    "logs": _logs,
    "manifest": _manifest,
}
