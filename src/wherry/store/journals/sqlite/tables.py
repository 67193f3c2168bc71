"""The tables of the SQLite file, and the checksums that they hold.

Each row has a checksum of its key, revision and value. The head counts the rows and sums their revisions, so that a
row which has gone, or which has come back in an older state, is noticed too.
"""

import sqlite3
import sys
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import msgspec

from wherry.store.journals import Record, StorageKey

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"whry")
PAGE_BYTES = 4096
SCHEMA = (
    "CREATE TABLE objects (collection TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, "
    "revision INTEGER NOT NULL, value BLOB NOT NULL, checksum INTEGER NOT NULL, UNIQUE (collection, namespace, name))",
    "CREATE TABLE head (revision INTEGER NOT NULL, objects INTEGER NOT NULL, revision_sum INTEGER NOT NULL, "
    "checksum INTEGER NOT NULL)",
)
_PUT = """
    INSERT INTO objects VALUES {} ON CONFLICT (collection, namespace, name)
    DO UPDATE SET revision = excluded.revision, value = excluded.value, checksum = excluded.checksum
"""
_DELETE = "DELETE FROM objects WHERE collection = ? AND namespace = ? AND name = ?"
_ROWS_AT_ONCE = 32  # After each statement this thread has to wait its turn at the interpreter.
_SUM_MODULUS = 2**63
_COLUMN_TYPES = (str, str, str, int, bytes)  # But for the checksum. SQLite itself lets a column hold anything.


class Head(NamedTuple):
    revision: int
    objects: int
    revision_sum: int

    @classmethod
    def of(cls, revision: int, records: Collection[Record]) -> "Head":
        return cls(revision, len(records), sum(record.revision for record in records) % _SUM_MODULUS)

    def after(self, record: Record, replaced_revision: int) -> "Head":
        """Return the head that follows one write. `replaced_revision` is 0 if the object did not exist."""
        exists = record.value is not None
        objects = self.objects + exists - bool(replaced_revision)
        revision_sum = self.revision_sum + (record.revision if exists else 0) - replaced_revision
        return Head(record.revision, objects, revision_sum % _SUM_MODULUS)

    def row(self) -> tuple[int, ...]:
        return (*self, zlib.crc32(repr(tuple(self)).encode()))


def _checksum(address: Sequence[object], revision: object, value: bytes) -> int:
    key = f"{address[0]}\0{address[1]}\0{address[2]}\0{revision}\0"
    return zlib.crc32(value, zlib.crc32(key.encode()))


def record_in(row: Sequence[Any]) -> Record | None:
    """Return the record that a row of `objects` holds, or None if the row is damaged."""
    if tuple(map(type, row[:5])) != _COLUMN_TYPES:
        return None
    collection, namespace, name, revision, value, *checksum = row
    address = StorageKey(sys.intern(collection), sys.intern(namespace), name)
    is_whole = checksum == [_checksum(address, revision, value)] if checksum else _names_itself(address, value)
    return Record(address, revision, value) if is_whole else None


class _Metadata(msgspec.Struct):
    name: str = ""
    namespace: str = ""


class _Named(msgspec.Struct):
    metadata: _Metadata


def _names_itself(address: StorageKey, value: bytes) -> bool:
    """Check a row of format 1, which has no checksum, as far as it can be checked."""
    if value.startswith(b"k8s"):  # It is encrypted, or in protobuf.
        return True
    try:
        metadata = msgspec.json.decode(value, type=_Named).metadata
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return (metadata.namespace, metadata.name) == (address.namespace, address.name)


def write(database: sqlite3.Connection, head: Head, records: Iterable[Record]) -> None:
    """Write all of the records, or none."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        for is_deletion, alike in groupby(records, key=lambda record: record.value is None):
            if is_deletion:
                database.executemany(_DELETE, (record.address for record in alike))
            while rows := [row_of(record) for record in islice(alike, _ROWS_AT_ONCE)]:
                places = ",".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))
                database.execute(_PUT.format(places), [*chain(*rows)])
        database.execute("UPDATE head SET revision = ?, objects = ?, revision_sum = ?, checksum = ?", head.row())


def row_of(record: Record) -> tuple[object, ...]:
    address, revision, value = record
    return (*address, revision, value, _checksum(address, revision, value or b""))


def serialized(revision: int, records: Collection[Record]) -> bytes:
    """Return the bytes of a database that holds just these records."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT}")
        for table in SCHEMA:
            database.execute(table)
        database.execute("INSERT INTO head VALUES (0, 0, 0, 0)")
        write(database, Head.of(revision, records), records)
        return database.serialize()
