"""The objects of one resource: their present state, indexes, recent history and watchers."""

import asyncio
import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from wherry.api.types.objects import Object
from wherry.clock import checkpoint
from wherry.heap import trim
from wherry.store.entry import Entry, Transition
from wherry.store.history import History
from wherry.store.undecoded import UndecodedEntry
from wherry.store.watcher import Watcher
from wherry.tasks import Signal

_BYTES_A_TURN = 2**19  # Of stored objects that are being decoded.
_TURNS_BETWEEN_TRIMS = 128
# The indexes that need no object, since a path holds their values.
_IN_PATH: Mapping[str, Callable[[str], str]] = {
    "metadata.namespace": lambda path: path.rpartition("/")[0],
    "metadata.name": lambda path: path.rpartition("/")[2],
}


class IndexQuery(NamedTuple):
    """Selects the objects for which `read` gives `value`. The first use of a `name` builds an index."""

    name: str
    read: Callable[[Object], str]
    value: str


def path_of(namespace: str, name: str) -> str:
    """Return an object's key within its collection. Lists are sorted by it."""
    return f"{namespace}/{name}" if namespace else name


def in_namespace(namespace: str) -> IndexQuery:
    return IndexQuery("metadata.namespace", lambda obj: obj.metadata.namespace, namespace)


class _Index:
    def __init__(self, read: Callable[[Object], str]) -> None:
        self.read = read
        self.paths: dict[str, set[str]] = {}
        self.watchers: dict[str, dict[Watcher, None]] = {}
        self._last_sorted: tuple[str, list[str]] | None = None  # Until a path comes or goes.

    def in_order(self, value: str) -> list[str]:
        if not self._last_sorted or self._last_sorted[0] != value:
            self._last_sorted = value, sorted(self.paths.get(value, ()))
        return self._last_sorted[1]

    def follow(self, transition: Transition) -> None:
        before = self.read(transition.old.object) if transition.old else None
        after = self.read(transition.new.object) if transition.new else None
        if before != after:
            self._last_sorted = None
        if before is not None and before != after:
            self.paths[before].remove(transition.path)
            if not self.paths[before]:
                del self.paths[before]
            for watcher in self.watchers.get(before, ()):
                watcher.offer(transition)
        if after is not None:
            self.paths.setdefault(after, set()).add(transition.path)
            for watcher in self.watchers.get(after, ()):
                watcher.offer(transition)


class Collection:
    def __init__(self, name: str, type: type[Object], entries: dict[str, Entry], revision: int) -> None:
        """Take over the entries, which are given by their paths."""
        self.name, self.type = name, type
        self._entries = entries
        self._undecoded = deque(entry for entry in entries.values() if isinstance(entry, UndecodedEntry))
        self._decoding = asyncio.Lock()  # Or a turn of the loop would take longer with each caller that waits.
        self._sorted: list[str] | None = None  # The paths, until one comes or goes.
        self._indexes: dict[str, _Index] = {}
        self._watchers: dict[Watcher, None] = {}  # Those that no index serves.
        self.history = History(type, revision, self._entries.get)
        self.observers: list[Callable[[Transition], object]] = []  # Called at once, so they never lag. Must not raise.
        self.on_next_change: dict[Callable[[], object], None] = {}  # Each is called once, or when the watches end.

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, namespace: str, name: str) -> Entry | None:
        return self._entries.get(path_of(namespace, name))

    async def decode_all(self) -> None:
        """Decode the entries that are still in their stored form, a few at each turn. Raises JournalError."""
        async with self._decoding:
            turns = 0
            while self._undecoded:
                done = 0
                while self._undecoded and done < _BYTES_A_TURN:
                    done += self._undecoded[0].decode()
                    self._undecoded.popleft()
                turns += 1
                if not (turns % _TURNS_BETWEEN_TRIMS and self._undecoded):
                    trim()
                await checkpoint()

    async def decode(self, entries: Iterable[Entry]) -> None:
        """Do as `decode_all` does for these entries, so that to read their objects does not hold the event loop."""
        done = 0
        for entry in entries if self._undecoded else ():
            done += entry.decode() if isinstance(entry, UndecodedEntry) else 0
            if done > _BYTES_A_TURN:
                done = 0
                await checkpoint()

    async def prepare_index(self, index_query: IndexQuery | None) -> None:
        """Wait until the index for a query can be built without holding the event loop."""
        if self._undecoded and index_query and index_query.name not in _IN_PATH:
            await self.decode_all()

    def record(self, path: str, revision: int, new: Entry | None, size: int) -> None:
        transition = Transition(path, revision, self._entries.get(path), new, size)
        if new:
            self._entries[path] = new
        else:
            self._entries.pop(path, None)
        if not (new and transition.old):
            self._sorted = None
        self.history.append(transition)
        for index in self._indexes.values():
            index.follow(transition)
        for watcher in self._watchers:
            watcher.offer(transition)
        for observer in self.observers:
            observer(transition)
        if self.on_next_change:
            self._announce_change()

    def _announce_change(self) -> None:
        callbacks = list(self.on_next_change)
        self.on_next_change.clear()
        for callback in callbacks:
            callback()

    def break_history(self, revision: int) -> None:
        """End all watches and drop the history, because changes up to this revision were missed."""
        self.history.forget_before(revision)
        for watcher in self._all_watchers():
            watcher.lose()
        self._announce_change()

    def entries(self, index_query: IndexQuery | None = None, *, at: int | None = None, after: str = "") -> list[Entry]:
        """List the entries whose paths follow `after`, in order, as they are now or were `at` a revision."""
        if index_query:
            paths = self._index(index_query).in_order(index_query.value)
        else:
            paths = self._sorted = self._sorted or sorted(self._entries)
        undone = {} if at is None else {change.path: change.old for change in reversed(self.history.since(at))}
        if not undone:
            return list(map(self._entries.__getitem__, paths[bisect.bisect(paths, after) :]))
        past = (undone.get(path, self._entries.get(path)) for path in sorted({*paths, *undone}) if path > after)
        return [
            entry
            for entry in past
            if entry and (not index_query or index_query.read(entry.object) == index_query.value)
        ]

    def _index(self, index_query: IndexQuery) -> _Index:
        if index_query.name not in self._indexes:
            index = self._indexes[index_query.name] = _Index(index_query.read)
            in_path = _IN_PATH.get(index_query.name)
            for path, entry in self._entries.items():
                index.paths.setdefault(in_path(path) if in_path else index.read(entry.object), set()).add(path)
        return self._indexes[index_query.name]

    @contextmanager
    def watch(self, since: int, signal: Signal, index_query: IndexQuery | None = None) -> Iterator[Watcher]:
        """Open a watcher that gets every change after `since` that matches the index query, and perhaps others."""
        watcher = Watcher(signal, since, self.history.since(since))
        groups = self._index(index_query).watchers if index_query else {"": self._watchers}
        value = index_query.value if index_query else ""
        groups.setdefault(value, {})[watcher] = None
        try:
            yield watcher
        finally:
            del groups[value][watcher]
            if not groups[value]:
                del groups[value]

    def end_watches(self) -> None:
        for watcher in self._all_watchers():
            watcher.end()
        self._announce_change()

    def _all_watchers(self) -> list[Watcher]:
        groups = (group for index in self._indexes.values() for group in index.watchers.values())
        return [watcher for group in (self._watchers, *groups) for watcher in group]
