"""Keeps a local, indexed copy of one resource current, by a list and then a watch."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import aclosing
from contextvars import copy_context
from typing import Generic

from wherry.api.errors import ApiError
from wherry.api.selectors import Selector
from wherry.api.types.objects import Key, Object, Of, T, resource_of
from wherry.backoff import back_off
from wherry.client.base import Client
from wherry.client.selector_index import SelectorIndex
from wherry.clock import checkpoint
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_LONGEST_CATCH_UP = 5
_OBJECTS_A_TURN = 500


class Index(Generic[T]):
    """Finds objects by the values that `values_of` gives for each."""

    def __init__(self, values_of: Callable[[T], Iterable[Hashable]]) -> None:
        self._values_of = values_of
        self._objects: dict[Hashable, dict[Key, T]] = {}

    def __getitem__(self, value: Hashable) -> list[T]:
        return list(self._objects.get(value, {}).values())

    def __contains__(self, value: Hashable) -> bool:
        return value in self._objects

    def count(self, value: Hashable) -> int:
        return len(self._objects.get(value, ()))

    def changed(self, old: T | None, new: T | None) -> None:
        values = tuple(self._values_of(new)) if new else ()
        if old:
            for value in self._values_of(old):
                if value not in values and (filed := self._objects.get(value)):
                    filed.pop(old.key, None)
                    if not filed:
                        del self._objects[value]
        if new:
            for value in values:
                self._objects.setdefault(value, {})[new.key] = new


class Informer(Generic[T]):
    def __init__(
        self, client: Client, tasks: Tasks, of: Of[T], *, namespace: str = "", fields: str = "", is_lazy: bool = False
    ) -> None:
        """One that `is_lazy` has no task and sends no request while its client knows that there is nothing to list."""
        self.resource = resource_of(of)
        self.is_synced = False
        self.is_healthy = True  # Until a list or a watch fails.
        self.on_missing: Callable[[], object] | None = None  # Called when the server no longer has the resource.
        self._client, self._tasks, self._namespace, self._fields = client, tasks, namespace, fields
        self._objects: dict[Key, T] = {}
        self._indexes: dict[object, Index[T]] = {}
        self._selector_indexes: dict[object, SelectorIndex[T]] = {}
        self._listeners: tuple[Callable[[T | None, T | None], object], ...] = ()  # The indexes come first.
        self._version = ""
        self._expected = 0  # The newest revision that one of our own writes has made.
        self._moved = Signal(tasks)
        self._following: asyncio.Task[None] | None = None
        self._variables = copy_context()  # Its task must not inherit those of whoever writes the first object.
        self._empty = client.if_empty(self.resource) if is_lazy and not tasks.stopped else None
        if self._empty:
            self._sync(self._empty.resource_version)
            self._empty.on_next_change[self._start] = None
            tasks.on_stop[self._stop_waiting] = None
        else:
            self._start()

    def _start(self) -> None:
        self._stop_waiting()
        self._following = self._variables.run(self._tasks.spawn, self._follow(), f"informer of {self.resource.name}")

    def _stop_waiting(self) -> None:
        if self._empty:
            self._empty.on_next_change.pop(self._start, None)
            self._tasks.on_stop.pop(self._stop_waiting, None)

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._objects.values()))

    def __len__(self) -> int:
        return len(self._objects)

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._objects.get((namespace, name))

    def index(self, values_of: Callable[[T], Iterable[Hashable]]) -> Index[T]:
        """Return an index by `values_of`. Callers that pass the same function share one index."""
        if values_of not in self._indexes:
            index = self._indexes[values_of] = Index(values_of)
            self._listeners = (index.changed, *self._listeners)
            for obj in self._objects.values():
                index.changed(None, obj)
        return self._indexes[values_of]

    def in_namespace(self, namespace: str) -> list[T]:
        return self.index(_namespace)[namespace]

    def selected(self, namespace: str, selector: Selector) -> list[T]:
        index, value = self._narrowest(namespace, selector)
        return [obj for obj in index[value] if selector.matches(obj.metadata.labels)]

    def most_selected(self, namespace: str, selector: Selector) -> int:
        """Return how many objects `selected` would go through."""
        index, value = self._narrowest(namespace, selector)
        return index.count(value)

    def _narrowest(self, namespace: str, selector: Selector) -> tuple[Index[T], Hashable]:
        if not (pinned := selector.pinned()):
            return self.index(_namespace), namespace
        index = self.index(_labels)
        return index, min(((namespace, *pair) for pair in pinned), key=index.count)

    def selecting(self, selector_of: Callable[[T], Selector | None], obj: Object) -> list[T]:
        """Return the objects whose selectors match another object of their namespace.

        Callers that pass the same function share one index.
        """
        if selector_of not in self._selector_indexes:
            index = self._selector_indexes[selector_of] = SelectorIndex(selector_of)
            self._listeners = (index.changed, *self._listeners)
            for each in self._objects.values():
                index.changed(None, each)
        return self._selector_indexes[selector_of].matching(obj.metadata.namespace, obj.metadata.labels)

    def owned_by(self, uid: str) -> list[T]:
        return self.index(_owners)[uid]

    def count_owned_by(self, uid: str) -> int:
        return self.index(_owners).count(uid)

    def on_change(self, handler: Callable[[T | None, T | None], object]) -> None:
        """Call `handler(old, new)` for each object there now, and at each change. One of the two may be None."""
        self._listeners += (handler,)
        for obj in self:
            handler(None, obj)

    def expect(self, resource_version: str) -> None:
        if resource_version.isdecimal():
            self._expected = max(self._expected, int(resource_version))

    async def stop(self) -> None:
        self._stop_waiting()
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])

    async def synced(self) -> None:
        await self._moved.until(lambda: self.is_synced)

    async def synced_or_failing(self) -> None:
        await self._moved.until(lambda: self.is_synced or not self.is_healthy)

    async def caught_up(self) -> None:
        """Wait until the copy shows our own writes, so that nothing is done twice on account of a stale one."""
        if not self.is_synced:
            await self.synced()
        while self._version.isdecimal() and int(self._version) < self._expected:
            if not await self._moved.wait(_LONGEST_CATCH_UP):
                raise ApiError(504, f"the watch of {self.resource.name} has fallen behind")

    async def _follow(self) -> None:
        failures = 0
        must_list = not self.is_synced
        while True:
            try:
                if must_list:
                    await self._list()
                    must_list = False
                await self._watch()
                failures = 0
            except ApiError as error:
                must_list = must_list or error.code in (410, 504)
                failures += 1
                self.is_healthy = False
                self._moved.set()
                if error.code == 404 and self.on_missing:
                    self.on_missing()
                if error.code != 410 and failures > 2:
                    log.warning("cannot watch %s: %s", self.resource.name, error)
                if error.code != 410 or failures > 1:  # A watch that has expired is no sign of a server in trouble.
                    await self._tasks.sleep(back_off(failures, first=0.1, longest=10))

    async def _list(self) -> None:
        listing = await self._client.list(self.resource, self._namespace, fields=self._fields)
        present = {obj.key: obj for obj in listing.items}
        for key in [key for key in self._objects if key not in present]:
            self._put(key, None)
        for count, (key, obj) in enumerate(present.items(), 1):
            self._put(key, obj)
            if not count % _OBJECTS_A_TURN:
                await checkpoint()
        self._sync(listing.resource_version)

    def _sync(self, version: str) -> None:
        self.is_synced = True
        self._reach(version)

    async def _watch(self) -> None:
        changes = self._client.watch(self.resource, self._namespace, since=self._version, fields=self._fields)
        async with aclosing(changes):
            async for change in changes:
                if change.type != "BOOKMARK":
                    self._put(change.object.key, None if change.type == "DELETED" else change.object)
                self._reach(change.object.metadata.resource_version)

    def _reach(self, version: str) -> None:
        self._version = version
        self.is_healthy = True
        self._moved.set()

    def _put(self, key: Key, new: T | None) -> None:
        old = self._objects.get(key)
        if old and new and old.metadata.uid != new.metadata.uid:  # Deleted and made again while we were not watching.
            self._put(key, None)
            old = None
        if old is new or (old and new and old.metadata.resource_version == new.metadata.resource_version):
            return
        if new:
            self._objects[key] = new
        else:
            del self._objects[key]
        for listener in self._listeners:
            try:
                listener(old, new)
            except Exception:  # One odd object must not blind every component, now and after each restart.
                log.exception("a change to %s %s was not handled", self.resource.name, key)


def _namespace(obj: T) -> tuple[str]:
    return (obj.metadata.namespace,)


def _labels(obj: T) -> list[tuple[str, str, str]]:
    return [(obj.metadata.namespace, *pair) for pair in obj.metadata.labels.items()]


def _owners(obj: T) -> list[str]:
    return [owner.uid for owner in obj.metadata.owner_references]
