"""Follows a cluster with the caller's rights, and keeps running totals of what the page shows."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.pods import has_finished
from wherry.api.types.core import Event, Node, Pod
from wherry.api.types.objects import Object, resource_of
from wherry.client.base import Client
from wherry.client.informer import Informer
from wherry.dashboard.rows import STATES, Row, row_of
from wherry.explain.inquiry import last_seen
from wherry.placement.resources import requests
from wherry.tasks import Signal, Tasks


class Model:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self._client, self._tasks = client, tasks
        self._informers: list[Informer[Any]] = []
        self.namespace = ""  # The only one that is followed, if not all are.
        self.forbidden: list[str] = []
        self.rows: dict[str, Row] = {}  # By UID, as are the events.
        self.events: dict[str, tuple[str, Event]] = {}
        self.nodes: dict[str, Node] = {}  # By name, as is what their pods request.
        self.requested: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.version = 1
        self.changed = Signal(tasks)

    async def start(self, namespace: str, home: str) -> None:
        """Follow one namespace, or all. A caller who may not list all pods gets `home`."""
        self.namespace = namespace or ("" if await self._may_list(Pod, "") else home)
        handlers: dict[type[Object], Callable[[Any, Any], None]] = dict.fromkeys(STATES, self._put_row)
        handlers[Pod], handlers[Node], handlers[Event] = self._put_pod, self._put_node, self._put_event
        for cls, handler in handlers.items():
            place = self.namespace * cls.NAMESPACED
            if not await self._may_list(cls, place):
                self.forbidden.append(resource_of(cls).plural)
                continue
            informer = Informer(self._client, self._tasks, cls, namespace=place)
            informer.on_change(handler)
            informer.on_change(self._note_change)
            self._informers.append(informer)
        for informer in self._informers:
            await informer.synced_or_failing()

    async def _may_list(self, cls: type[Object], namespace: str) -> bool:
        try:
            await self._client.list(cls, namespace, fields="metadata.name=-")  # Matches nothing, so costs little.
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        return True

    @property
    def stale(self) -> list[str]:
        return [informer.resource.plural for informer in self._informers if not informer.is_healthy]

    def _note_change(self, _old: object, _new: object) -> None:
        self.version += 1
        self.changed.set()

    def _put_row(self, old: Object | None, new: Object | None) -> None:
        if new:
            self.rows[new.metadata.uid] = row_of(new)
        elif old:
            self.rows.pop(old.metadata.uid, None)

    def _put_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._put_row(old, new)
        for pod, tally in ((old, Counter.subtract), (new, Counter.update)):
            if pod and pod.spec.node_name and not has_finished(pod):
                tally(self.requested[pod.spec.node_name], requests(pod) | {"pods": 1000})

    def _put_node(self, old: Node | None, new: Node | None) -> None:
        if new:
            self.nodes[new.metadata.name] = new
        elif old:
            del self.nodes[old.metadata.name]

    def _put_event(self, old: Event | None, new: Event | None) -> None:
        if old:  # So that they stay in the order of their arrival.
            self.events.pop(old.metadata.uid, None)
        if new:
            self.events[new.metadata.uid] = last_seen(new), new
