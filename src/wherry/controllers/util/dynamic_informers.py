"""Watches every resource that the API server serves, as custom resources come and go."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from wherry.api.requests import DiscoveredResource
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.apiregistration import APIService
from wherry.api.types.objects import Object, Resource
from wherry.client.context import Informers
from wherry.client.informer import Informer
from wherry.client.queue import WorkQueue

Handler = Callable[[Resource[Object], Object | None, Object | None], object]
_UNWATCHED = ("events", "events.events.k8s.io")  # They are many, and own nothing.
_NEEDED_VERBS = frozenset({"list", "watch", "delete"})
_SOURCES = (CustomResourceDefinition, APIService)


class DynamicInformers:
    """An informer for each served resource. Get the shared instance with `informers.shared(DynamicInformers)`."""

    def __init__(self, informers: Informers) -> None:
        self._informers = informers
        self._handlers: list[Handler] = []
        self.on_discovery: list[Callable[[], object]] = []
        self._served: dict[int, DiscoveredResource] = {}  # By identity.
        self._kinds: dict[tuple[str, str], Resource[Object]] = {}
        self.watched: dict[Resource[Object], Informer[Object]] = {}
        self._queue: WorkQueue[None] = WorkQueue(informers.tasks, "discovery", self._discover)
        self._queue.add(None)

    @property
    def kinds(self) -> Mapping[tuple[str, str], Resource[Object]]:
        """All resources, watched or not, by group and kind. Upstream also knows a kind in lower case."""
        self._kinds = self._kinds or {
            (each.resource.group, kind): each.resource
            for each in self._served.values()
            for kind in (each.resource.kind.lower(), each.resource.kind)
        }
        return self._kinds

    def on_change(self, handler: Handler) -> None:
        self._handlers.append(handler)
        for resource, informer in self.watched.items():
            for obj in informer:
                handler(resource, None, obj)

    def _changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        if resource.type in _SOURCES:
            self._queue.add(None)
        for handler in self._handlers:
            handler(resource, old, new)

    async def _discover(self, _: None) -> None:
        # A server in this process gives the same values again. One that is only equal counts as gone and come back.
        served = {id(each): each for each in await self._informers.client.discover()}
        before, self._served = self._served, served
        came = [each for identity, each in served.items() if identity not in before]
        gone = [each for identity, each in before.items() if identity not in served]
        if came or gone:
            self._kinds = {}
        wanted = _to_watch(came)
        for resource in [each for each in _to_watch(gone) if each not in wanted]:
            await self._informers.drop(resource)
            for obj in self.watched.pop(resource):
                self._changed(resource, obj, None)
        for resource in wanted:
            if resource not in self.watched:
                self.watched[resource] = self._informers[resource]
                self.watched[resource].on_missing = partial(self._queue.add, None)
                self.watched[resource].on_change(partial(self._changed, resource))
        for listener in self.on_discovery:
            listener()


def _to_watch(served: Iterable[DiscoveredResource]) -> dict[Resource[Object], None]:
    return {
        each.resource: None
        for each in served
        if _NEEDED_VERBS.issubset(each.verbs) and each.resource.name not in _UNWATCHED
    }
