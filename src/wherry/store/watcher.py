"""The bounded buffer between the store and one watcher."""

from collections.abc import Iterable

from wherry.store.entry import Transition
from wherry.tasks import Signal

MOST_BUFFERED = 20_000


class Watcher:
    """Buffers the changes for one watch. If it falls too far behind it ends, so that no change is skipped."""

    def __init__(self, signal: Signal, since: int, backlog: Iterable[Transition]) -> None:
        self._signal, self._since = signal, since
        self._buffer = list(backlog)
        self.has_ended = False
        self.has_lost = False  # Whether there are changes that it will never be given.

    def offer(self, transition: Transition) -> None:
        if transition.revision <= self._since:
            return
        if self.has_ended or len(self._buffer) >= MOST_BUFFERED:
            self.lose()
            return
        self._buffer.append(transition)
        if len(self._buffer) == 1:
            self._signal.set()

    def lose(self) -> None:
        self.has_lost = True
        self.end()

    def wake(self) -> None:
        self._signal.set()

    def end(self) -> None:
        self.has_ended = True
        self._signal.set()

    async def take(self) -> list[Transition]:
        """Wait for changes, and return all since the last call. There may be none after `wake` or `end`."""
        if not self._buffer and not self.has_ended:
            await self._signal.wait()
        taken, self._buffer = self._buffer, []
        return taken
