"""The retained changes of one resource: the latest as objects, and earlier ones compressed.

Python keeps the memory that small objects once took, even after they are freed. So what counts is how many are alive
at one time, and a change that is packed soon leaves its room to the next.
"""

import pickle
import zlib
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.types.objects import Object
from wherry.store.entry import Entry, Transition

SHORTEST_HISTORY, LONGEST_HISTORY = 200, 5000
MOST_HISTORY_BYTES = 32 * 2**20
_ENCODED_HISTORY = 200  # Watchers are seldom further behind. One that is has the objects encoded again.
_PACK_CHANGES, _PACK_BYTES = 100, 2**16


class _Pack:
    """Consecutive changes, compressed. Those that `revisions` and `sizes` no longer list are forgotten.

    It holds only the state before each change. The one after it is what the next change began with, or the present one.
    """

    __slots__ = ("_compressed", "opened", "revisions", "sizes")

    def __init__(self, offered: Iterable[Transition]) -> None:
        """Compress as many of the first changes as can be done quickly."""
        self.revisions, self.sizes = array("q"), array("q")
        self.opened: list[Transition] = []  # Cached, since many watchers often reconnect at once.
        steps, encoded = [], 0
        for change in islice(offered, _PACK_CHANGES):
            old = (change.old.uncached_json, change.old.revision) if change.old else None
            steps.append((change.path, change.revision, old, change.size, change.author))
            self.revisions.append(change.revision)
            self.sizes.append(change.size)
            encoded += len(old[0]) if old else 0
            if encoded > _PACK_BYTES:
                break
        self._compressed = zlib.compress(pickle.dumps(steps), level=1)

    def backwards(self, type: type[Object], state_after: Callable[[str], Entry | None]) -> list[Transition]:
        """Return the changes, the newest first. `state_after` gives an object as the last of them left it."""
        if not self.opened:
            earlier: dict[str, Entry | None] = {}
            for path, revision, old, size, author in reversed(pickle.loads(zlib.decompress(self._compressed))):
                new = earlier[path] if path in earlier else state_after(path)
                earlier[path] = old and Entry(json.decode(old[0], type), old[1])
                self.opened.append(Transition(path, revision, earlier[path], new, size, author))
        return self.opened[: len(self.revisions)]


class History:
    def __init__(self, type: type[Object], revision: int, present: Callable[[str], Entry | None]) -> None:
        """Begin at a revision. `present` gives the entry that a path has now."""
        self._type, self._present = type, present
        self._packs: deque[_Pack] = deque()
        self._latest: deque[Transition] = deque()  # They come after all that is packed.
        self._count = self._bytes = 0
        self.oldest_revision = revision  # It holds every change after this one.

    def append(self, transition: Transition) -> None:
        self._latest.append(transition)
        self._count += 1
        self._bytes += transition.size
        if len(self._latest) > _ENCODED_HISTORY:
            self._latest[-_ENCODED_HISTORY].shrink()
        while self._count > LONGEST_HISTORY or self._bytes > MOST_HISTORY_BYTES:
            self._forget_first()

    def since(self, revision: int) -> list[Transition]:
        """Return the changes after a revision. Raises a 410 if the history no longer reaches back that far."""
        if revision < self.oldest_revision:
            raise errors.expired(revision, self.oldest_revision)
        changes: list[Transition] = []
        for change in reversed(self._latest):
            if change.revision <= revision:
                return changes[::-1]
            changes.append(change)
        if self._packs:
            changes += takewhile(lambda change: change.revision > revision, self._packed_backwards(revision))
        return changes[::-1]

    def _packed_backwards(self, revision: int) -> Iterator[Transition]:
        earlier = {change.path: change.old for change in reversed(self._latest)}

        def state(path: str) -> Entry | None:
            return earlier[path] if path in earlier else self._present(path)

        for pack in reversed(self._packs):
            if pack.revisions[-1] <= revision:
                return
            for change in pack.backwards(self._type, state):
                earlier[change.path] = change.old
                yield change

    def pack(self, revision: int) -> Iterator[None]:
        """Compress the changes up to a revision, a few at each step. The history may be used between steps."""
        for pack in self._packs:
            pack.opened.clear()
        while self._latest and self._latest[0].revision <= revision:
            pack = _Pack(takewhile(lambda change: change.revision <= revision, self._latest))
            self._packs.append(pack)
            for _ in pack.revisions:
                self._latest.popleft()
            yield

    def thin(self, revision: int) -> None:
        """Forget the changes up to a revision, but keep the last few."""
        while self._count > SHORTEST_HISTORY and self._first_revision() <= revision:
            self._forget_first()

    def forget_before(self, revision: int) -> None:
        """Forget all changes, so that a read from before this future revision gets a 410."""
        self._packs.clear()
        self._latest.clear()
        self._count = self._bytes = 0
        self.oldest_revision = revision

    def _first_revision(self) -> int:
        return self._packs[0].revisions[0] if self._packs else self._latest[0].revision

    def _forget_first(self) -> None:
        self.oldest_revision = max(self.oldest_revision, self._first_revision())
        self._count -= 1
        if not self._packs:
            self._bytes -= self._latest.popleft().size
            return
        pack = self._packs[0]
        self._bytes -= pack.sizes.pop(0)
        del pack.revisions[0]
        if not pack.revisions:
            self._packs.popleft()
