"""`Log`: the output of one simulated container."""

from collections import deque
from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from itertools import islice

from wherry.kubelet.container.runtime import LogEntry, LogQuery
from wherry.tasks import Signal, Tasks

_MOST_LINES = 10_000


class Log:
    def __init__(self, tasks: Tasks) -> None:
        self._clock = tasks.clock
        self._lines: deque[LogEntry] = deque(maxlen=_MOST_LINES)
        self.written = 0  # Lines, with those that are no longer kept.
        self._is_closed = False
        self._changed = Signal(tasks)

    def write(self, text: str) -> None:
        time = f"{self._clock.now():%Y-%m-%dT%H:%M:%S.%f}000Z"
        for line in text.removesuffix("\n").split("\n"):
            self._lines.append(LogEntry(time, f"{line}\n".encode(errors="replace")))
            self.written += 1
        self._changed.set()

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    def last(self, count: int) -> list[LogEntry]:
        return list(islice(reversed(self._lines), count))[::-1]

    async def read(self, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
        lines = [line for line in self._lines if not query.since or datetime.fromisoformat(line.time) >= query.since]
        read = self.written
        yield lines if query.tail_lines is None else lines[max(len(lines) - query.tail_lines, 0) :]
        if query.follow:
            async for batch in self.follow(read):
                yield batch

    async def follow(self, read: int) -> AsyncGenerator[Sequence[LogEntry], None]:
        """Yield the lines after the first so many, until the container ends."""
        while read < self.written or not self._is_closed:
            if read == self.written:
                await self._changed.wait()
                continue
            unread, read = self.written - read, self.written
            yield self.last(unread)
