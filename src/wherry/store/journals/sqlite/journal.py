"""`SqliteJournal`: writes that arrive during a commit share the next one, and so one `fsync`."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from wherry.store.journals import JournalError, Record, RevisionConflict, StorageKey, Takes
from wherry.store.journals.sqlite import database, tables
from wherry.store.journals.sqlite.acknowledged import AcknowledgedWrites
from wherry.store.journals.sqlite.tables import Head

R = TypeVar("R")
log = logging.getLogger(__name__)
# The write-ahead log keeps the values of deleted objects, so it is emptied once writes pause, or else after a while.
_QUIET_SECONDS, _LONGEST_LOG_SECONDS = 1, 10


class SqliteJournal:
    """A journal in a SQLite file, of which it is the only writer."""

    waits = True

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")  # The connection is used there alone.
        self._database: sqlite3.Connection | None = None
        self._revision = 0  # The last one given out, also to a write that then failed.
        self._revisions: dict[StorageKey, int] = {}  # Of what is durable.
        self._batch: list[Record] = []
        # At most one write an address is under way, so no write rests on another that may still fail.
        self._under_way: dict[StorageKey, asyncio.Future[JournalError | None]] = {}
        self._writer: asyncio.Task[None] | None = None
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        self._checkpoint_deadline = 0.0  # On the loop's clock. 0 while the log is empty.

    async def open(self, feed: Callable[[Record], None], takes: Takes | None = None) -> tuple[int, list[Record]]:
        self._feed = feed
        self._revision, records = await self._in_thread(self._load, takes)
        self._revisions = {record.address: record.revision for record in records}
        self._head = Head.of(self._revision, records)
        self._schedule_checkpoint()  # A server that was killed has left its log.
        return self._revision, [record for record in records if record.value is not None]

    async def commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        while earlier := self._under_way.get(address):
            await asyncio.shield(earlier)
        if expected_revision != self._revisions.get(address, 0):
            raise RevisionConflict
        self._revision += 1
        record = Record(address, self._revision, value)
        self._batch.append(record)
        outcome = self._under_way[address] = asyncio.get_running_loop().create_future()
        self._writer = self._writer or asyncio.create_task(self._write_batches(), name="SQLite journal")
        if error := await asyncio.shield(outcome):
            raise error
        return record.revision

    async def barrier(self) -> None:
        """Return at once, since with one writer every acknowledged write has already been fed."""

    async def flush(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)

    async def close(self) -> None:
        if self._writer:
            await self._writer
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        if self._database:
            await self._in_thread(self._close)
        self._thread.shutdown()

    async def _write_batches(self) -> None:
        while self._batch:
            batch, self._batch = self._batch, []
            failure, head = None, self._head
            for record in batch:
                head = head.after(record, self._revisions.get(record.address, 0))
            try:
                await self._in_thread(self._write, head, batch)
                self._head = head
            except JournalError as error:
                failure = error
            for record in batch:
                if not failure:
                    self._make_visible(record)
                self._under_way.pop(record.address).set_result(failure)
            self._schedule_checkpoint()
        self._writer = None

    def _schedule_checkpoint(self) -> None:
        loop = asyncio.get_running_loop()
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        self._checkpoint_deadline = self._checkpoint_deadline or loop.time() + _LONGEST_LOG_SECONDS
        if loop.time() < self._checkpoint_deadline:
            self._checkpoint_timer = loop.call_later(_QUIET_SECONDS, self._start_checkpoint)
        else:
            self._start_checkpoint()

    def _start_checkpoint(self) -> None:
        """Queue a checkpoint behind the present write. If it fails, it is tried again after the next."""
        self._checkpoint_deadline = 0
        self._thread.submit(self._checkpoint)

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

    def _load(self, takes: Takes | None) -> tuple[int, list[Record]]:
        database.read_ahead(self._path)
        revision, records = database.read(self._path, takes)
        connection = database.writable(self._path, revision, records)
        self._acknowledged = AcknowledgedWrites(self._path)
        self._database = connection
        return revision, records

    def _write(self, head: Head, batch: list[Record]) -> None:
        assert self._database
        tables.write(self._database, head, batch)
        self._acknowledged.note(batch)

    def _checkpoint(self) -> None:
        assert self._database
        try:
            if database.checkpoint(self._database):
                (revision,) = self._database.execute("SELECT revision FROM head").fetchone()
                self._acknowledged.clear(revision)
        except sqlite3.Error as error:
            log.warning("cannot empty the write-ahead log of %s: %s", self._path, error)

    def _close(self) -> None:
        assert self._database
        self._checkpoint()
        self._acknowledged.close()
        self._database.close()
