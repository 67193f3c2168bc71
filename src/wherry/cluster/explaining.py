"""Asks `explain` about a cluster in this process. Nothing here settles first: that may be what has failed."""

from functools import partial
from typing import TYPE_CHECKING

from wherry.api.errors import ApiError
from wherry.api.types.core import Event, Pod
from wherry.api.types.objects import Object, Resource
from wherry.assembly.control_plane import ControlPlane
from wherry.client.events import times_seen
from wherry.cluster import containers, requests
from wherry.extensions.kinds import describe
from wherry.kubelet.container.state import containers_of

if TYPE_CHECKING:
    from wherry.explain.explanation import Explanation
    from wherry.explain.history import History

_MOST_WARNINGS, _MOST_EXPLANATIONS, _LOG_LINES = 30, 10, 10


async def _end_of_log(plane: ControlPlane, pod: Pod, container: str, previous: bool) -> str:
    return "".join((await containers.read_log(plane, pod, container, previous=previous)).splitlines(True)[-_LOG_LINES:])


async def why(plane: ControlPlane, resource: Resource[Object], name: str, namespace: str) -> "Explanation":
    from wherry.explain import why

    now = plane.tasks.clock.now()
    return await why.why(plane.client, resource, name, namespace, now, partial(_end_of_log, plane))


async def why_or_refusal(plane: ControlPlane, resource: Resource[Object], name: str, namespace: str) -> str:
    try:
        return str(await why(plane, resource, name, namespace))
    except ApiError as error:
        return error.message


async def history(plane: ControlPlane, resource: Resource[Object], name: str, namespace: str) -> "History":
    from wherry.explain import history

    return await history.history(plane.client, resource, name, namespace)


async def troubles(plane: ControlPlane) -> str:
    """Describe the refusals, the warnings and the unhealthy objects, for the report of a failed test."""
    from wherry.explain import why

    found = await why.unhealthy(plane.client, plane.tasks.clock.now(), partial(_end_of_log, plane))
    more = [f"And {len(found) - _MOST_EXPLANATIONS} more are unhealthy."] * (len(found) > _MOST_EXPLANATIONS)
    explained = [*map(str, found[:_MOST_EXPLANATIONS]), *more] or ["Nothing is unhealthy."]
    return "\n\n".join(filter(None, (unmatched(plane), requests.refusals(plane.server), _warnings(plane), *explained)))


def unmatched(plane: ControlPlane) -> str:
    """Describe the patterns of `simulate` and `image` that have matched no container. Empty if there are none."""

    def images() -> list[str]:
        return [each.image for pod in plane.server.registry.peek_all(Pod) for each in containers_of(pod)]

    return plane.functions.programs.unmatched(images)


def _warnings(plane: ControlPlane) -> str:
    warnings = [event for event in plane.server.registry.peek_all(Event) if event.type == "Warning"]
    warnings.sort(key=lambda event: int(event.metadata.resource_version))
    lines = [f"The last {_MOST_WARNINGS} of {len(warnings)} warnings:" if warnings[_MOST_WARNINGS:] else "Warnings:"]
    for event in warnings[-_MOST_WARNINGS:]:
        about, count = event.involved_object, times_seen(event)
        times = f" ({count} times)" if count > 1 else ""
        lines.append(f"  {describe(about.kind, about.namespace, about.name)}: {event.reason}{times}: {event.message}")
    return "\n".join(lines) if warnings else "No warnings."
