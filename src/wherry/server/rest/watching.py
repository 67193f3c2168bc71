"""Turns the store's changes into watch events, filtered by one caller's selectors."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.requests import ChangeType
from wherry.api.types.meta import ObjectMeta
from wherry.server.call import Call
from wherry.server.registry import RestStorage
from wherry.server.rest import reading
from wherry.server.rest.selection import Selection
from wherry.store.entry import Entry, Transition
from wherry.store.store import Store
from wherry.store.watcher import Watcher
from wherry.tasks import Signal, Tasks

Events = list[tuple[ChangeType, Entry]]


class Watch:
    def __init__(
        self, store: Store, storage: RestStorage[Any], selection: Selection, watcher: Watcher, since: int
    ) -> None:
        self._store, self._storage, self._selection, self._watcher = store, storage, selection, watcher
        self.since = since
        self._owes_bookmark = False
        self._error: ApiError | None = None
        self.closed = asyncio.Event()
        self.initial: Events = []
        self.before_events: Callable[[], Awaitable[None]] | None = None  # By which an injected fault holds them back.

    def ask_for_bookmark(self) -> None:
        self._owes_bookmark = True
        self._watcher.wake()

    def end(self, error: ApiError | None = None) -> None:
        self._error = self._error or error
        self._watcher.end()

    def bookmark(self, revision: int, annotations: dict[str, str] | None = None) -> tuple[ChangeType, Entry]:
        resource = self._storage.kind.resource
        metadata = ObjectMeta(resource_version=str(revision), annotations=annotations or {})
        return "BOOKMARK", Entry(resource.stamp(resource.type(metadata=metadata)))

    async def batches(self) -> AsyncIterator[Events]:
        initial, self.initial = self.initial, []
        if initial:
            yield initial
        while True:
            transitions = await self._watcher.take()
            has_ended = self._watcher.has_ended
            # Everything up to this revision has just been taken, unless the watcher was dropped.
            bookmarks = [self.bookmark(max(self._store.revision, self.since))] if self._owes_bookmark else []
            self._owes_bookmark = False
            if self._storage.converter:
                transitions = [await self._converted(each) for each in transitions]
            events = [event for transition in transitions if (event := self._event(transition))]
            if events and self.before_events:
                await self.before_events()
            if not self._watcher.has_lost:
                events += bookmarks
            if events:
                yield events
            if has_ended and self._error:
                raise self._error
            if has_ended:
                return

    async def _converted(self, change: Transition) -> Transition:
        old = await self._served(change.old)
        new = await self._served(change.new)
        return Transition(change.path, change.revision, old, new, 0)

    def _event(self, transition: Transition) -> tuple[ChangeType, Entry] | None:
        old, new = transition.old, transition.new
        was_seen = old is not None and self._selection.matches(old.object)
        if new and self._selection.matches(new.object):
            return "MODIFIED" if was_seen else "ADDED", new
        return ("DELETED", transition.deleted_entry) if was_seen else None

    async def _served(self, entry: Entry | None) -> Entry | None:
        served: Sequence[Entry | None] = await self._storage.served([entry]) if entry else [None]
        return served[0]


@asynccontextmanager
async def watch(
    store: Store, tasks: Tasks, call: Call, storage: RestStorage[Any], selection: Selection
) -> AsyncIterator[Watch]:
    """Open a watch. Raises a 410 if the history does not reach back to the resource version."""
    query = call.request.query
    since = reading.parse_revision(query.resource_version)
    sends_present = not since if query.send_initial_events is None else query.send_initial_events
    await storage.collection.prepare_index(selection.index_query)
    if sends_present or not since:
        await reading.wait_until_fresh(store, query.resource_version)
        since = reading.stale_revision(call, storage) or store.revision
    with storage.collection.watch(since, Signal(tasks), selection.index_query) as watcher:
        opened = Watch(store, storage, selection, watcher, since)
        if sends_present:
            entries = storage.collection.entries(selection.index_query, at=since)
            present = await reading.selected(entries, selection, storage)
            opened.initial = [("ADDED", entry) for entry in present]
        if query.send_initial_events and query.bookmarks:
            opened.initial.append(opened.bookmark(since, {"k8s.io/initial-events-end": "true"}))
        try:
            yield opened
        finally:
            opened.closed.set()
