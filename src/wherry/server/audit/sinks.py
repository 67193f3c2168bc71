"""The audit backends, and the buffer in front of each."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.files import rotate_if_full
from wherry.server.egress.backends import Backend

log = logging.getLogger(__name__)
Write = Callable[[Sequence[bytes]], Awaitable[object]]
MOST_WAITING_BYTES = 16 * 2**20
_LARGEST_BATCH = 400
_LAST_CHANCE_SECONDS = 5


class LogFile:
    """Appends one event per line. A full file is rotated to NAME.1, that one to NAME.2, and so on."""

    def __init__(self, path: Path, most_bytes: int, backups: int) -> None:
        self._path, self._most_bytes, self._backups = path, most_bytes, backups

    async def write(self, events: Sequence[bytes]) -> None:
        await asyncio.to_thread(self._append, b"".join(event + b"\n" for event in events))

    def _append(self, lines: bytes) -> None:
        rotate_if_full(self._path, len(lines), self._most_bytes, self._backups)
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(lines)


def to_webhook(backend: Backend) -> Write:
    return lambda events: backend.post(
        b'{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[%b]}' % b",".join(events)
    )


class Sink:
    """Batches the events that arrive during a write. When its buffer is full, it drops and counts them."""

    def __init__(self, write: Write, *, is_blocking: bool) -> None:
        self._write, self._is_blocking = write, is_blocking
        self._waiting: deque[tuple[bytes, asyncio.Future[bool]]] = deque()
        self._waiting_bytes = self._dropped = 0
        self._writer: asyncio.Task[None] | None = None

    async def take(self, event: bytes) -> bool:
        """Queue an event. Return False if the sink is blocking and the event was lost."""
        if self._waiting_bytes + len(event) > MOST_WAITING_BYTES:
            self._dropped += 1
            return not self._is_blocking
        written: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((event, written))
        self._waiting_bytes += len(event)
        self._writer = self._writer or asyncio.create_task(self._drain(), name="audit")
        return not self._is_blocking or await asyncio.shield(written)

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_BATCH))]
            is_written = False
            try:
                await self._write([event for event, _ in batch])
                is_written = True
            except (OSError, ApiError) as error:
                log.error("%d audit events were lost: %s", len(batch), error)
            for event, written in batch:
                self._waiting_bytes -= len(event)
                written.set_result(is_written)
            if self._dropped:
                log.error("%d audit events were dropped, since their back end is too slow", self._dropped)
                self._dropped = 0
        self._writer = None

    async def close(self) -> None:
        if self._writer:
            try:
                await asyncio.wait_for(self._writer, _LAST_CHANCE_SECONDS)
            except TimeoutError:
                log.error("the last audit events were lost, since their back end is too slow")
