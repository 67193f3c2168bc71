"""A journal in one SQLite file. Writes that arrive during a commit share the next one, and so one `fsync`."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from wherry.store.journals import Address, JournalError, Record, Stale, sqlitefile

R = TypeVar("R")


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
        revision, records = sqlitefile.read(self._path)
        self._database = sqlitefile.writable(self._path)
        return revision, records

    def _write(self, batch: list[Record]) -> None:
        assert self._database
        sqlitefile.write(self._database, batch[-1].revision, batch)
