"""Defines a component's context: its client, its shared informers, its tasks, its ID generator and its level."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.api.requests import Change, Listing, Request
from wherry.api.types.objects import Object, Of, Resource, T, resource_of
from wherry.client.base import Client, Discovery
from wherry.client.events import EventRecorder
from wherry.client.informer import Informer
from wherry.client.request_metrics import measured
from wherry.clock import Clock
from wherry.metrics import Metrics
from wherry.tasks import Tasks

S = TypeVar("S")


class Informers:
    """Shares one informer for each resource, which starts when it is first asked for.

    Most resources of most clusters have no objects, so these informers are lazy.
    """

    def __init__(self, client: Client, tasks: Tasks) -> None:
        self.client, self.tasks = client, tasks
        self._running: dict[Resource[Any], Informer[Any]] = {}
        self._shared: dict[object, object] = {}

    def __getitem__(self, of: Of[T]) -> Informer[T]:
        resource = resource_of(of)
        if resource not in self._running:
            self._running[resource] = Informer(self.client, self.tasks, resource, is_lazy=True)
        return self._running[resource]

    def shared(self, make: "Callable[[Informers], S]") -> S:
        """Return something that is built on these informers, made once for all who pass the same `make`."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(S, self._shared[make])

    async def drop(self, resource: Resource[Object]) -> None:
        """Stop watching a resource that is no longer served."""
        if resource in self._running:
            await self._running.pop(resource).stop()

    def expect(self, resource: Resource[Object], resource_version: str) -> None:
        if (informer := self._running.get(resource)) is not None:
            informer.expect(resource_version)


class _Expecting(Client):
    """Tells the informers of each write, so that `Informer.caught_up` knows what to wait for."""

    def __init__(self, client: Client, informers: Informers, metrics: Metrics) -> None:
        self._client, self._informers, self._metrics = client, informers, metrics

    async def send(self, request: Request) -> Object | None:
        sending = self._client.send(request)
        reply = await (measured(self._metrics, request, sending) if self._metrics.is_on else sending)
        if reply and not request.dry_run and request.verb != "get":
            self._informers.expect(request.resource, reply.metadata.resource_version)
        return reply

    async def send_list(self, request: Request) -> Listing[Object]:
        sending = self._client.send_list(request)
        return await (measured(self._metrics, request, sending) if self._metrics.is_on else sending)

    def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        return self._client.send_watch(request)

    async def send_discovery(self) -> Discovery:
        return await self._client.send_discovery()


@dataclass
class Context:
    client: Client
    informers: Informers
    tasks: Tasks
    ids: IdGenerator
    level: ApiLevel

    def __post_init__(self) -> None:
        self.client = _Expecting(self.client, self.informers, self.tasks.metrics)

    @property
    def clock(self) -> Clock:
        return self.tasks.clock

    def events(self, component: str, host: str = "") -> EventRecorder:
        return EventRecorder(self.client, self.tasks, self.ids, component, host)
