"""Reads what is still whole in a damaged database, and works out what is not."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from wherry.store.journals import NOWHERE, Record, StorageKey
from wherry.store.journals.sqlite import acknowledged, tables
from wherry.store.journals.sqlite.tables import PAGE_BYTES, Head

_PAGE_COUNT = slice(28, 32)  # In SQLite's header. With 0 there, it goes by the size of the file.
_KEYS = "SELECT rowid, collection, namespace, name FROM objects INDEXED BY sqlite_autoindex_objects_1"


class Salvage(NamedTuple):
    revision: int  # The highest that is known to have been used.
    records: list[Record]
    damaged: list[StorageKey]  # The objects whose rows cannot be read.
    unnamed: int | None  # How many more have gone along with their names. None if that cannot be told.
    rolled_back: list[StorageKey]  # The objects whose last creation, change or deletion has gone with the log.
    knows_every_write: bool  # Whether `rolled_back` is known to be complete.


def salvage(path: Path) -> Salvage:
    """Recover what can be read. It works on a copy, so that the damaged files stay as they are."""
    attempts = [_attempt(path, renews_first_page=renews) for renews in (False, True)]
    return max(attempts, key=lambda found: (len(found.records), found.unnamed is not None))


def _attempt(path: Path, *, renews_first_page: bool) -> Salvage:
    with TemporaryDirectory(prefix=".salvage-", dir=path.parent) as folder:
        copy = Path(folder, path.name)
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        copy.touch()
        if renews_first_page:  # It holds only the header and the schema, which are the same in every database.
            page = bytearray(tables.serialized(1, [])[:PAGE_BYTES])
            page[_PAGE_COUNT] = bytes(4)
            with copy.open("r+b") as file:
                file.write(page)
        with closing(sqlite3.connect(copy)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            return _read(database, acknowledged.read(path))


def _rows(database: sqlite3.Connection, query: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
    """Yield a query's rows up to the first that SQLite cannot read."""
    with suppress(sqlite3.Error, UnicodeDecodeError):
        yield from database.execute(query, parameters)


def _read(database: sqlite3.Connection, writes: dict[StorageKey, int] | None) -> Salvage:
    list(_rows(database, "PRAGMA writable_schema = ON"))  # SQLite then also reads a file that was cut short.
    keys: dict[int, StorageKey] = {}  # The index holds a second copy of each.
    rows: dict[int, tuple[Any, ...]] = {}
    for way in ("ASC", "DESC"):
        for rowid, *key in _rows(database, f"{_KEYS} ORDER BY collection {way}, namespace {way}, name {way}"):
            keys[rowid] = StorageKey(*map(str, key))
        rows |= {row[0]: row[1:] for row in _rows(database, f"SELECT rowid, * FROM objects ORDER BY rowid {way}")}
    for rowid in keys.keys() - rows.keys():
        for row in _rows(database, "SELECT * FROM objects WHERE rowid = ?", rowid):
            rows[rowid] = row

    found = {rowid: record for rowid, row in rows.items() if (record := tables.record_in(row))}
    records = {record.address: record for record in sorted(found.values(), key=lambda record: record.revision)}
    unread = (keys.keys() | rows.keys()) - found.keys()
    damaged = {keys.get(rowid) or StorageKey(*map(str, rows[rowid][:3])) for rowid in unread} - records.keys()

    head = _head(database)
    reached = max([head.revision if head else 1, *(record.revision for record in records.values())])
    rolled_back = {address for address, revision in (writes or {}).items() if revision > reached}
    return Salvage(
        revision=max([reached, *(writes or {}).values()]),
        records=list(records.values()),
        damaged=sorted(damaged),
        unnamed=max(head.objects - len(records) - len(damaged), 0) if head else None,
        rolled_back=sorted(rolled_back - {NOWHERE}),
        knows_every_write=writes is not None and NOWHERE not in rolled_back,
    )


def _head(database: sqlite3.Connection) -> Head | None:
    for row in _rows(database, "SELECT * FROM head"):
        if len(row) == len(Head._fields) + 1 and Head(*row[:-1]).row() == row:
            return Head(*row[:-1])
    return None
