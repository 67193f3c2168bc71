"""`Terminal`: the standard streams between a client and a command that runs in the kubelet's own process."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, cast

from wherry.frozen import Frozen

STDOUT, STDERR = 1, 2
CHUNK = 2**15  # Of one message, as under containerd. Some clients take none of over 64 KiB.
_LONGEST_LINE = 2**24  # Twice as much input can wait to be read.
_MOST_UNSENT = 2**20
_END_OF_INPUT = b"\x04"  # Ctrl-D.


class StreamOptions(Frozen, kw_only=True):
    """The options of an exec if there is a command, and otherwise of an attach."""

    command: tuple[str, ...] = ()
    stdin: bool = False
    stdout: bool = False
    stderr: bool = False
    tty: bool = False


class Pipe:
    """Input for one reader. Whoever feeds it waits while too much is unread."""

    def __init__(self, *, is_open: bool) -> None:
        self.reader = asyncio.StreamReader(_LONGEST_LINE)
        self.reader.set_transport(cast(Any, self))  # The reader calls the next two methods.
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._is_open = True
        if not is_open:
            self.close()

    def pause_reading(self) -> None:
        self._has_room.clear()

    def resume_reading(self) -> None:
        self._has_room.set()

    async def feed(self, data: bytes) -> None:
        if self._is_open:
            self.reader.feed_data(data)
            await self._has_room.wait()

    def close(self) -> None:
        """End the input, and drop whatever is fed from now on."""
        self._is_open = False
        self.reader.feed_eof()
        self._has_room.set()


class Terminal:
    """One exec or attach. With a TTY, lines end as they do on one, and all output is on one stream."""

    def __init__(self, options: StreamOptions) -> None:
        self.options = options
        self.stdin = Pipe(is_open=options.stdin)
        self.exit_code: int | None = None
        self.is_abandoned = asyncio.Event()
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._unsent_bytes = 0
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    async def type(self, data: bytes) -> None:
        """Pass on the client's input."""
        if not self.options.tty:
            await self.stdin.feed(data)
            return
        data, ends, _ = data.partition(_END_OF_INPUT)
        await self.stdin.feed(data.replace(b"\r", b"\n"))
        if ends:
            self.stdin.close()

    def write(self, stream: int, data: bytes) -> None:
        """Queue the command's output. Raises BrokenPipeError once the client has gone."""
        if self.is_abandoned.is_set():
            raise BrokenPipeError("the client has gone")
        if self.options.tty:
            stream, data = STDOUT, data.replace(b"\n", b"\r\n")
        if self.options.stdout if stream == STDOUT else self.options.stderr:
            self._unsent.extend((stream, data[at : at + CHUNK]) for at in range(0, len(data), CHUNK))
            self._unsent_bytes += len(data)
            self._has_news.set()

    @property
    def is_full(self) -> bool:
        return self._unsent_bytes > _MOST_UNSENT and not self.is_abandoned.is_set()

    async def drain(self) -> None:
        while self.is_full:
            self._has_room.clear()
            await self._has_room.wait()

    def exit(self, code: int) -> None:
        """End the command, unless it has ended."""
        if self.exit_code is None:
            self.exit_code = code
            self.stdin.close()
            self._has_news.set()

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        """Yield the command's output with the number of its stream, until it has exited."""
        while self._unsent or self.exit_code is None:
            if not self._unsent:
                self._has_news.clear()
                await self._has_news.wait()
                continue
            stream, data = self._unsent.popleft()
            self._unsent_bytes -= len(data)
            self._has_room.set()
            yield stream, data

    def hang_up(self) -> None:
        """Note that the client has gone. The command goes on, as a real one does, and its input ends."""
        self.is_abandoned.set()
        self.stdin.close()
        self._has_room.set()
