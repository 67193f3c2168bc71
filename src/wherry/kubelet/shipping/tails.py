"""Reads log files as they grow, and remembers how far each has been shipped."""

import logging
import os
import threading
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from wherry.files import write_private

log = logging.getLogger(__name__)
BLOCK = 2**18
_HEAD = 256  # An inode can be used again, so a file is also known by this many of its first bytes.


class LogSource(NamedTuple):
    """One log, which rotation may have spread over several files."""

    name: Path
    labels: Mapping[str, str]


class _Position(NamedTuple):
    offset: int = 0
    head: int = 0


@dataclass
class _Tail:
    source: LogSource
    descriptor: int
    position: _Position

    def position_at(self, offset: int) -> _Position:
        return _Position(offset, zlib.crc32(os.pread(self.descriptor, min(offset, _HEAD), 0)))

    def read(self) -> bytes:
        """Read whole lines, unless one fills the block or can no longer be finished."""
        status = os.fstat(self.descriptor)
        if status.st_size < self.position.offset or self.position_at(self.position.offset) != self.position:
            self.position = _Position()
        block = os.pread(self.descriptor, BLOCK, self.position.offset)
        end = block.rfind(b"\n") + 1
        if not end and (len(block) == BLOCK or not status.st_nlink):
            end = len(block)
        self.position = self.position_at(self.position.offset + end)
        return block[:end]


class Tails:
    """Follows many log files.

    Files are held open, so neither rotation nor deletion loses what is still unread. Every method blocks.
    """

    def __init__(self, record: Path) -> None:
        self._record = record
        self._tails: dict[int, _Tail] = {}  # By inode, as are the places. Of one source, the oldest comes first.
        self._remembered: dict[int, _Position] = {}
        self._lock = threading.Lock()  # A thread can outlast the task that waited for it.
        try:
            self._remembered = msgspec.json.decode(record.read_bytes(), type=dict[int, _Position])
        except FileNotFoundError:
            pass
        except msgspec.DecodeError as error:
            log.warning("%s cannot be read, so logs are shipped from their start: %s", record, error)

    def follow(self, files: Iterable[tuple[Path, LogSource]]) -> None:
        with self._lock:
            for path, source in files:
                with suppress(FileNotFoundError):
                    if path.stat().st_ino not in self._tails:
                        self._open(path, source)
            self._remembered = {}

    def _open(self, path: Path, source: LogSource) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        inode = os.fstat(descriptor).st_ino
        if inode in self._tails:
            os.close(descriptor)
            return
        tail = _Tail(source, descriptor, self._remembered.get(inode, _Position()))
        # A log that is rotated by a copy goes on there from where it was.
        for other in [each for each in self._tails.values() if each.source == source and each.position.offset]:
            if tail.position_at(other.position.offset) == other.position:
                tail.position = other.position
        self._tails[inode] = tail

    def read(self) -> list[tuple[LogSource, bytes]]:
        """Read less than two blocks in all. Sources take turns, so that a busy one holds up no other."""
        with self._lock:
            found: dict[Path, tuple[LogSource, bytes]] = {}
            bytes_left = BLOCK
            for inode, tail in list(self._tails.items()):
                if bytes_left <= 0 or tail.source.name in found:
                    continue
                is_deleted = not os.fstat(tail.descriptor).st_nlink
                if block := tail.read():
                    found[tail.source.name] = tail.source, block
                    bytes_left -= len(block)
                elif is_deleted:
                    os.close(self._tails.pop(inode).descriptor)
            self._tails = dict(sorted(self._tails.items(), key=lambda each: each[1].source.name in found))
            return list(found.values())

    def remember(self) -> None:
        """Record that all that was read has been shipped."""
        with self._lock:
            if self._tails:
                write_private(
                    self._record, msgspec.json.encode({key: tail.position for key, tail in self._tails.items()})
                )

    def close(self) -> None:
        with self._lock:
            while self._tails:
                os.close(self._tails.popitem()[1].descriptor)
