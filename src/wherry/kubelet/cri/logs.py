"""Reads and rotates the files in which a runtime keeps a container's output."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from wherry.host.inotify import watching
from wherry.kubelet.container.runtime import LogEntry, LogQuery

_LINE = re.compile(rb"(\S{19})(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) std(?:out|err) ([FP])\S* (.*)", re.DOTALL)
_BLOCK = 2**18


def parse(line: bytes) -> LogEntry | None:
    """Parse a line of a log, given without its newline."""
    match = _LINE.fullmatch(line)
    if not match:
        return None
    second = match[1].decode(errors="replace")
    if match[3] != b"Z":
        try:
            second = datetime.fromisoformat(second + match[3].decode()).astimezone(UTC).isoformat()[:19]
        except (ValueError, OverflowError):
            return None
    fraction = (match[2] or b"").decode()
    ending = b"\n" if match[4] == b"F" else b""
    return LogEntry(f"{second}.{fraction:0<9}Z", match[5] + ending)


def rotated(live: Path) -> list[Path]:
    """List a log's rotated files, the oldest first. `3.log` becomes `3.log.1`, the next time `3.log.2`, and so on."""
    return sorted(live.parent.glob(f"{live.name}.[0-9]*"), key=lambda file: int(file.suffix[1:]))


def rotate(live: Path, largest: int, most_files: int) -> bool:
    """Rotate the log if it is too large, and tell whether the runtime must open the file anew."""
    try:
        if live.stat().st_size < largest:
            return False
    except FileNotFoundError:
        return True
    older = rotated(live)
    live.rename(f"{live}.{int(older[-1].suffix[1:]) + 1 if older else 1}")
    for file in older[: max(len(older) + 2 - most_files, 0)]:
        file.unlink()
    return True


def delete(live: Path) -> None:
    for file in (*rotated(live), live):
        file.unlink(missing_ok=True)


class _LogReader:
    """Reads a log's files as one. They are held open, so that a rotation loses nothing."""

    def __init__(self, live: Path) -> None:
        self._live = live
        self._files: list[BinaryIO] = []
        self._rest = b""

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _open_newer(self) -> None:
        paths = [*rotated(self._live), self._live]
        held = os.fstat(self._files[-1].fileno()).st_ino if self._files else None
        newer: list[BinaryIO] = []
        for path in reversed(paths):
            with suppress(FileNotFoundError):
                if path.stat().st_ino == held:
                    break
                newer.insert(0, path.open("rb"))
        self._files += newer

    def keep_last(self, lines: int) -> None:
        self._open_newer()
        ends = lines + 1  # The line before the first that is wanted ends at this newline from the back.
        for index, file in reversed(list(enumerate(self._files))):
            for start in reversed(range(0, file.seek(0, os.SEEK_END), _BLOCK)):
                block = os.pread(file.fileno(), _BLOCK, start)
                if (count := block.count(b"\n")) >= ends:
                    file.seek(start + len(block.rsplit(b"\n", ends)[0]) + 1)
                    for older in self._files[:index]:
                        older.seek(0, os.SEEK_END)
                    return
                ends -= count
            file.seek(0)

    def read(self) -> list[LogEntry] | None:
        """Read the next entries, or return None at the end of what has been written."""
        if len(self._files) < 2:
            self._open_newer()
        while self._files:
            if block := self._files[0].read(_BLOCK):
                *lines, self._rest = (self._rest + block).split(b"\n")
                return list(filter(None, map(parse, lines)))
            if len(self._files) == 1:
                break
            self._files.pop(0).close()
        return None


def last_lines(live: Path, count: int) -> Iterator[bytes]:
    reader = _LogReader(live)
    try:
        reader.keep_last(count)
        while (entries := reader.read()) is not None:
            yield from (entry.text for entry in entries)
    finally:
        reader.close()


async def read_log(
    live: Path, query: LogQuery, is_running: Callable[[], bool], changed: asyncio.Event
) -> AsyncGenerator[Sequence[LogEntry], None]:
    """Yield a log's entries in batches. The caller sets `changed` when the container exits."""
    since = f"{query.since.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}" if query.since else ""
    reader = _LogReader(live)
    with ExitStack() as stack:
        stack.callback(reader.close)
        if query.follow and is_running():
            stack.enter_context(watching(live.parent, changed.set))
        if query.tail_lines is not None:
            await asyncio.to_thread(reader.keep_last, query.tail_lines)
        left = None if query.follow else query.tail_lines  # Lines may be written while the tail is read.
        while True:
            changed.clear()
            is_last_round = not (query.follow and is_running())
            while left != 0 and (entries := await asyncio.to_thread(reader.read)) is not None:
                if left is not None:
                    del entries[left:]
                    left -= len(entries)
                if wanted := [entry for entry in entries if entry.time >= since]:
                    yield wanted
            if is_last_round:
                return
            await changed.wait()
