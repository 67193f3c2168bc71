"""Keeps people's changes to objects in a file of their own, so that `wherry history` has them after a restart.

The file is no part of the store: it is written a moment later and never synced, and it is begun afresh if damaged.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

from wherry.api.codecs import json
from wherry.api.requests import is_built_in_user
from wherry.api.types.core import Secret
from wherry.api.types.objects import Object
from wherry.clock import Clock, RealClock, Timer
from wherry.server.rest.redaction import SecretRedactor
from wherry.store.entry import Author, Transition

R = TypeVar("R")
log = logging.getLogger(__name__)

MOST_OF_AN_OBJECT = 20
MOST_BYTES = 64 * 2**20
OLDEST = timedelta(days=30)
_DELAY_SECONDS = 1
_MOST_WAITING = 10_000
_BATCH = 32  # The thread holds Python's lock as it encodes, and requests wait meanwhile.
_UNKEPT = ("events", "leases.coordination.k8s.io", "endpoints", "endpointslices.discovery.k8s.io")
_SET_UP = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS changes (
        id INTEGER PRIMARY KEY, namespace, collection, name, revision, user, manager, subresource, time, old, new
    );
    CREATE INDEX IF NOT EXISTS by_object ON changes (namespace, collection, name);
    CREATE INDEX IF NOT EXISTS by_time ON changes (time);
"""
_OF_ONE_OBJECT = "FROM changes WHERE namespace = ? AND collection = ? AND name = ?"


class ArchivedChange(NamedTuple):
    """A change, with the object's JSON before and after it. A Secret's values are already hidden."""

    revision: int
    author: Author
    old: bytes | None
    new: bytes | None


class _Waiting(NamedTuple):
    key: tuple[str, str, str]  # The namespace, the collection and the name.
    revision: int
    author: Author
    old: Object | None
    new: Object | None


class Archive:
    def __init__(self, path: Path, clock: Clock, is_encrypted: Callable[[str], bool]) -> None:
        """Prepare the file, which is opened at its first use. Collections that are encrypted stay out of it."""
        self._path, self._clock, self._is_encrypted = path, clock, is_encrypted
        self._waiting: deque[_Waiting] = deque(maxlen=_MOST_WAITING)
        self._timer: Timer | None = None
        self._writing: asyncio.Future[None] | None = None
        self._thread = ThreadPoolExecutor(1, "archive")
        self._database: sqlite3.Connection | None = None

    def note(self, collection: str, change: Transition) -> None:
        author, entry = change.author, change.new or change.old
        assert author
        assert entry
        ends_a_namespace = collection == "namespaces" and not change.new
        is_a_persons = author.subresource != "status" and not is_built_in_user(author.user)
        if ends_a_namespace or (is_a_persons and collection not in _UNKEPT):
            namespace, name = entry.object.key
            old, new = (each.object if each else None for each in (change.old, change.new))
            self._waiting.append(_Waiting((namespace, collection, name), change.revision, author, old, new))
            if len(self._waiting) == _BATCH:
                self._write_when_free()
            self._timer = self._timer or RealClock().call_later(_DELAY_SECONDS, self._write_when_free)

    async def of(self, namespace: str, collection: str, name: str) -> list[ArchivedChange]:
        """Return an object's changes, the oldest first."""
        self._write_waiting()
        return await self._in_thread(lambda database: self._read(database, (namespace, collection, name))) or []

    async def close(self) -> None:
        self._write_waiting()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    def _write_when_free(self) -> None:
        if self._writing and not self._writing.done():
            self._writing.add_done_callback(lambda _: self._write_when_free())
        else:
            self._write_waiting()

    def _write_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if batch := list(self._waiting):
            self._waiting.clear()
            self._writing = self._in_thread(lambda database: self._write(database, batch))

    def _in_thread(self, work: Callable[[sqlite3.Connection], R]) -> "asyncio.Future[R | None]":
        return asyncio.get_running_loop().run_in_executor(self._thread, self._attempt, work)

    def _attempt(self, work: Callable[[sqlite3.Connection], R]) -> R | None:
        try:
            if not self._database:
                self._path.touch(0o600)
                self._database = sqlite3.connect(self._path)
                self._database.executescript(_SET_UP)
            with self._database:
                return work(self._database)
        except (sqlite3.Error, OSError) as error:
            log.warning("the history in %s cannot be used: %s", self._path, error)
            self._disconnect()
            if type(error) is sqlite3.DatabaseError:  # It is damaged. A full disk raises a subclass.
                self._path.unlink()
            return None

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _read(self, database: sqlite3.Connection, key: tuple[str, str, str]) -> list[ArchivedChange]:
        rows = database.execute(
            f"SELECT revision, user, manager, subresource, time, old, new {_OF_ONE_OBJECT} AND time > ? ORDER BY id",
            (*key, (self._clock.now() - OLDEST).timestamp()),
        )
        return [
            ArchivedChange(revision, Author(user, manager, subresource, datetime.fromtimestamp(time, UTC)), old, new)
            for revision, user, manager, subresource, time, old, new in rows
        ]

    def _write(self, database: sqlite3.Connection, batch: Sequence[_Waiting]) -> None:
        now = self._clock.now()
        for key, revision, author, old, new in batch:
            if key[1] == "namespaces" and not new:  # Whoever makes one of that name next must not read what it held.
                database.execute("DELETE FROM changes WHERE namespace = ?", key[2:])
            if not self._is_encrypted(key[1]):
                who = author.user, author.manager, author.subresource
                row = (*key, revision, *who, (author.time or now).timestamp(), *_encoded(old, new))
                database.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        database.executemany(
            f"DELETE FROM changes WHERE id IN (SELECT id {_OF_ONE_OBJECT} ORDER BY id DESC LIMIT -1 OFFSET ?)",
            [(*key, MOST_OF_AN_OBJECT) for key in {each.key for each in batch if each.old}],
        )
        database.execute("DELETE FROM changes WHERE time <= ?", [(now - OLDEST).timestamp()])
        oldest_tenth = "SELECT id FROM changes ORDER BY id LIMIT (SELECT count(*) / 10 + 1 FROM changes)"
        while _size(database) > MOST_BYTES:
            if not database.execute(f"DELETE FROM changes WHERE id IN ({oldest_tenth})").rowcount:
                break


def _size(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _encoded(*versions: Object | None) -> list[bytes | None]:
    bare = [each and each.with_metadata(managed_fields=(), resource_version="") for each in versions]
    if not any(isinstance(each, Secret) for each in bare):
        return [json.encode(each) if each else None for each in bare]
    redactor = SecretRedactor(filter(None, bare))
    return [json.encode(redactor.apply(json.to_plain(each))) if each else None for each in bare]
