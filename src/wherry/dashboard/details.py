"""What the page shows of one object. Each answer is asked of the server anew, with the caller's rights."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

from wherry.api import selectors
from wherry.api.codecs import json, yaml
from wherry.api.errors import ApiError
from wherry.api.types.core import Event, Pod, Secret
from wherry.api.types.objects import Object, Resource
from wherry.client.remote import RemoteClient
from wherry.dashboard import logs
from wherry.dashboard.overview import event_line
from wherry.explain import remote
from wherry.explain.history import history
from wherry.explain.inquiry import last_seen
from wherry.explain.text import printable
from wherry.frozen import Frozen
from wherry.kinds.podspec.members import all_containers

_LOG_LINES, _MOST_LOG_LINES = 500, 5000
_MOST_EVENTS = 100
_MOST_CHANGES = {"person": 100, "controller": 30, "status": 30}


class Question(Frozen):
    client: RemoteClient
    resource: Resource[Object]
    name: str
    namespace: str
    options: Mapping[str, str]
    uid: str  # Of the object that now has the name, if the page knows one.
    usage: Mapping[str, list[float]] | None


async def _why(asked: Question) -> dict[str, Any]:
    found = await remote.why(asked.client, asked.resource, asked.name, asked.namespace)
    return found.to_dict() | {"usage": asked.usage}


async def _history(asked: Question) -> dict[str, Any]:
    found = await history(asked.client, asked.resource, asked.name, asked.namespace)
    answer: dict[str, Any] = {"complete": found.is_complete}
    for category, most in _MOST_CHANGES.items():
        changes = found.of(category)
        answer[category] = {"changes": [each.to_dict() for each in changes[-most:][::-1]], "count": len(changes)}
    return answer


async def _events(asked: Question) -> dict[str, Any]:
    fields = f"involvedObject.kind={asked.resource.kind},involvedObject.name={selectors.escaped(asked.name)}"
    events = (await asked.client.list(Event, asked.namespace or "default", fields=fields)).items
    # An earlier object of this name has another UID. A node's events have its name in place of one.
    own = [each for each in events if not asked.uid or each.involved_object.uid in ("", asked.uid, asked.name)]
    newest = sorted(own, key=last_seen)[::-1][:_MOST_EVENTS]
    return {"events": [event_line(last_seen(event), event) for event in newest]}


def _container(asked: Question, pod: Pod) -> str:
    usual = pod.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    return asked.options.get("container") or usual or pod.spec.containers[0].name


def log_chunks(asked: Question, pod: Pod, lines: int | None = None) -> AsyncGenerator[bytes, None]:
    return asked.client.log_chunks(pod, _container(asked, pod), bool(asked.options.get("previous")), lines)


async def _logs(asked: Question) -> dict[str, Any]:
    pod = await asked.client.get(Pod, asked.name, asked.namespace)
    answer = {"containers": [each.name for each in all_containers(pod.spec)], "container": _container(asked, pod)}
    count = _MOST_LOG_LINES if asked.options.get("long") else _LOG_LINES
    wanted = asked.options.get("filter", "")
    try:
        async with aclosing(log_chunks(asked, pod, None if wanted else count + 1)) as chunks:
            excerpt = await logs.last_lines(chunks, count, wanted)
    except ApiError as error:
        return answer | {"problem": printable(error.message), "lines": []}
    return answer | excerpt._asdict()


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
