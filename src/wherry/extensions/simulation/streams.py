"""The standard streams of programs and of exec handlers, in their plain and their `async` forms."""

import asyncio
import io
import threading
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from wherry.extensions.simulation.process import Process
from wherry.extensions.threads import FunctionThread
from wherry.kubelet.container.terminal import Terminal

R = TypeVar("R")
_CHUNK = 2**16


def on_the_loop(work: Coroutine[Any, Any, R]) -> R:
    if not isinstance(thread := threading.current_thread(), FunctionThread):
        work.close()
        raise RuntimeError("only a container's own program and its exec handler can sleep, and use its streams")
    return thread.ask(work)


class AsyncInput:
    """Standard input, for an `async def`. `async for` yields its lines."""

    def __init__(self, process: Process, reader: asyncio.StreamReader) -> None:
        self._process, self._reader = process, reader

    async def read(self, size: int = -1) -> bytes:
        """Return up to so many bytes or, without a size, all until the end."""
        self._process.pause()
        with self._process.tasks.idle():
            return await self._reader.read(size)

    async def readline(self) -> bytes:
        self._process.pause()
        with self._process.tasks.idle():
            return await self._reader.readline()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self.readline():
            yield line


class AsyncOutput:
    """Standard output or error, for an `async def`."""

    def __init__(self, process: Process, terminal: Terminal, stream: int) -> None:
        self._process, self._terminal, self._stream = process, terminal, stream

    def write(self, data: bytes | str) -> int:
        """Send bytes or text. Raises BrokenPipeError once the client has gone."""
        encoded = data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(memoryview(data))
        self._terminal.write(self._stream, encoded)
        return len(data)

    def flush(self) -> None:
        """Do nothing, as nothing is held back."""

    async def drain(self) -> None:
        """Wait until the client has taken most of what was written."""
        if self._terminal.is_full:
            with self._process.tasks.idle():
                await self._terminal.drain()


class _RawInput(io.RawIOBase):
    def __init__(self, source: AsyncInput) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = on_the_loop(self._source.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return on_the_loop(self._source.read())


def blocking_input(source: AsyncInput) -> io.BufferedReader:
    return io.BufferedReader(_RawInput(source), _CHUNK)


class Output(io.RawIOBase):
    """Standard output or error. It takes bytes or text, and holds nothing back."""

    def __init__(self, sink: AsyncOutput) -> None:
        self._sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        async def send() -> int:
            count = self._sink.write(data)
            await self._sink.drain()
            return count

        return on_the_loop(send())
