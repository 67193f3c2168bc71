"""A second record of the latest writes, by which the loss of SQLite's write-ahead log is noticed.

SQLite takes a damaged log for one that a power cut tore, and silently goes back to an earlier state. So each write is
also noted here, after its commit and before its reply. The file is therefore never ahead of a sound database. It holds
keys and no values, and a line that cannot be read is passed over.
"""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from wherry.files import write_private
from wherry.store.journals import NOWHERE, Record, StorageKey

_Writes = list[tuple[StorageKey, int]]


def path_beside(database: Path) -> Path:
    return Path(f"{database}-acknowledged")


def _line(writes: _Writes) -> bytes:
    text = msgspec.json.encode(writes)
    return b"\n%08x%b" % (zlib.crc32(text), text)


def create(database: Path, revision: int) -> None:
    write_private(path_beside(database), _line([(NOWHERE, revision)]))


def read(database: Path) -> dict[StorageKey, int] | None:
    """Return the last revision noted for each address, or None if the file is missing."""
    try:
        lines = path_beside(database).read_bytes().split(b"\n")
    except FileNotFoundError:
        return None
    whole = [line[8:] for line in lines if line[8:] and line[:8] == b"%08x" % zlib.crc32(line[8:])]
    return {address: revision for text in whole for address, revision in msgspec.json.decode(text, type=_Writes)}


class AcknowledgedWrites:
    """Appends to the record of writes. A failure, as on a full disk, fails no write, which is already durable."""

    def __init__(self, database: Path) -> None:
        self._file = path_beside(database).open("ab", buffering=0)

    def note(self, records: Iterable[Record]) -> None:
        with suppress(OSError):
            self._file.write(_line([(record.address, record.revision) for record in records]))
            os.fsync(self._file)  # Or a power cut, and then damage to the log, would lose writes unnoticed.

    def clear(self, revision: int) -> None:
        """Forget the writes up to this revision, which are now in the database's own file."""
        with suppress(OSError):
            self._file.truncate(0)
            self._file.write(_line([(NOWHERE, revision)]))

    def close(self) -> None:
        self._file.close()
