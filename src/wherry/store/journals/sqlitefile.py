"""The SQLite file: its tables, and how it is read, written and replaced. All of it blocks."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, groupby, islice
from pathlib import Path

from wherry.pki.files import write_private
from wherry.store.journals import Address, JournalError, Record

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
    INSERT INTO objects VALUES {}
    ON CONFLICT (collection, namespace, name) DO UPDATE SET revision = excluded.revision, value = excluded.value
"""
_DELETE = "DELETE FROM objects WHERE collection = ? AND namespace = ? AND name = ?"
_ROWS_AT_ONCE = 32  # After each statement this thread has to wait its turn at the interpreter.
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")  # The last, for a table that is missing.


def damaged(path: Path, how: object) -> JournalError:
    return JournalError(
        f"{path} is damaged ({how}), and was left as it is. Put a backup in its place with `wherry backup restore FILE`"
    )


def read(path: Path) -> tuple[int, list[Record]]:
    """As of one revision, also while a server writes. It checks the whole file, and changes nothing in it."""
    if not path.exists():
        return 1, []
    mode = "rw" if Path(f"{path}-journal").exists() else "ro"  # A first start was cut short, and has to be undone.
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True)) as database:
            database.execute("BEGIN")
            return _contents(database, path)
    except sqlite3.Error as error:
        is_damage = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE)
        raise damaged(path, error) if is_damage else JournalError(f"{path}: {error}") from None


def _contents(database: sqlite3.Connection, path: Path) -> tuple[int, list[Record]]:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise JournalError(f"{path} is not a wherry database")
    if version > FORMAT:
        raise JournalError(f"{path} has format {version}, and this wherry reads up to {FORMAT}. Upgrade wherry")
    if not tables:
        return 1, []
    if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise damaged(path, verdict.splitlines()[-1])
    records = [Record(Address(*row[:3]), *row[3:]) for row in database.execute("SELECT * FROM objects")]
    return database.execute("SELECT revision FROM head").fetchone()[0], sorted(records, key=lambda each: each.revision)


def writable(path: Path) -> sqlite3.Connection:
    """Of a file that `read` has accepted."""
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # It holds Secrets. SQLite's own files copy this.
    database = sqlite3.connect(path, isolation_level=None)
    try:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")  # A Secret that is deleted or encrypted leaves no copy behind.
        if not database.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
            database.executescript(_TABLES)
    except sqlite3.Error:
        database.close()
        raise
    return database


def write(database: sqlite3.Connection, head: int, records: Iterable[Record]) -> None:
    """All or none."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        for is_deletion, alike in groupby(records, key=lambda record: record.value is None):
            if is_deletion:
                database.executemany(_DELETE, (record.address for record in alike))
            while rows := [(*address, revision, value) for address, revision, value in islice(alike, _ROWS_AT_ONCE)]:
                database.execute(_PUT.format(",".join(["(?, ?, ?, ?, ?)"] * len(rows))), [*chain(*rows)])
        database.execute("UPDATE head SET revision = ?", (head,))


def create(path: Path, head: int, records: Iterable[Record]) -> None:
    """A whole file, which appears at once. Nothing of another database may be left under its name."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.executescript(_TABLES)
        write(database, head, records)
        write_private(path, database.serialize())
