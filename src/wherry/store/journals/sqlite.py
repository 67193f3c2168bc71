"""A journal in one SQLite file. Writes that arrive during a commit share the next one, and so one `fsync`."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from wherry.store.journals import Address, JournalError, Record, Stale

R = TypeVar("R")
FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"whry")
_TABLES = f"""
    BEGIN;
    CREATE TABLE objects (
        collection TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
        revision INTEGER NOT NULL, value BLOB NOT NULL,
        UNIQUE (collection, namespace, name)
    );
    CREATE TABLE head (revision INTEGER NOT NULL);
    INSERT INTO head VALUES (1);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_PUT = """
    INSERT INTO objects VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (collection, namespace, name) DO UPDATE SET revision = excluded.revision, value = excluded.value
"""
_DELETE = "DELETE FROM objects WHERE collection = ? AND namespace = ? AND name = ?"


class SqliteJournal:
    """The only writer of its file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")  # The connection is used there alone.
        self._database: sqlite3.Connection | None = None
        self._revision = 0  # The last one given out, also to a write that then failed.
        self._revisions: dict[Address, int] = {}  # Of what is durable.
        self._batch: list[Record] = []
        # At most one write an address is under way, so no write rests on another that may still fail.
        self._under_way: dict[Address, asyncio.Future[JournalError | None]] = {}
        self._writer: asyncio.Task[None] | None = None

    async def open(self, feed: Callable[[Record], None]) -> tuple[int, list[Record]]:
        self._feed = feed
        self._revision, records = await self._in_thread(self._load)
        self._revisions = {record.address: record.revision for record in records}
        return self._revision, records

    async def commit(self, address: Address, expected_revision: int, value: bytes | None) -> int:
        while earlier := self._under_way.get(address):
            await asyncio.shield(earlier)
        if expected_revision != self._revisions.get(address, 0):
            raise Stale
        self._revision += 1
        record = Record(address, self._revision, value)
        self._batch.append(record)
        outcome = self._under_way[address] = asyncio.get_running_loop().create_future()
        self._writer = self._writer or asyncio.create_task(self._write_batches(), name="SQLite journal")
        if error := await asyncio.shield(outcome):
            raise error
        return record.revision

    async def barrier(self) -> None:
        """Nothing to wait for: with one writer, whatever was acknowledged has been fed."""

    async def close(self) -> None:
        if self._writer:
            await self._writer
        if self._database:
            await self._in_thread(self._database.close)
        self._thread.shutdown()

    async def _write_batches(self) -> None:
        while self._batch:
            batch, self._batch = self._batch, []
            failure = None
            try:
                await self._in_thread(self._write, batch)
            except JournalError as error:
                failure = error
            for record in batch:
                if not failure:
                    self._make_visible(record)
                self._under_way.pop(record.address).set_result(failure)
        self._writer = None

    def _make_visible(self, record: Record) -> None:
        if record.value is None:
            self._revisions.pop(record.address, None)
        else:
            self._revisions[record.address] = record.revision
        self._feed(record)

    async def _in_thread(self, work: Callable[..., R], *arguments: object) -> R:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        except (sqlite3.Error, OSError) as error:
            raise JournalError(f"{self._path}: {error}") from error

    def _load(self) -> tuple[int, list[Record]]:
        os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))  # It holds Secrets. SQLite's own files copy this.
        database = self._database = sqlite3.connect(self._path, isolation_level=None)
        application, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise JournalError(f"{self._path} is not a wherry database")
        if version > FORMAT:
            raise JournalError(
                f"{self._path} has format {version}, and this wherry reads up to {FORMAT}. Upgrade wherry"
            )
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")  # A Secret that is deleted or encrypted leaves no copy behind.
        if not tables:
            database.executescript(_TABLES)
        rows = database.execute("SELECT * FROM objects ORDER BY revision")
        records = [Record(Address(*row[:3]), *row[3:]) for row in rows]
        return database.execute("SELECT revision FROM head").fetchone()[0], records

    def _write(self, batch: Iterable[Record]) -> None:
        assert self._database
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")
            for address, revision, value in batch:
                if value is None:
                    database.execute(_DELETE, address)
                else:
                    database.execute(_PUT, (*address, revision, value))
            database.execute("UPDATE head SET revision = ?", (revision,))
