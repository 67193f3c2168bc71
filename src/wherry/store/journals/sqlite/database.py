"""Reads, checks and replaces the SQLite file as a whole. All of it blocks."""

import sqlite3
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from wherry.files import write_private
from wherry.store.journals import JournalError, Record, Takes
from wherry.store.journals.sqlite import acknowledged, tables
from wherry.store.journals.sqlite.tables import FORMAT, Head

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_TOOBIG")  # The third, for a missing table.
_HEADER_BYTES = 100
_FILE_VERSIONS = slice(18, 20)  # With any but 1 or 2 there, SQLite reads the file and writes nothing.
_USER_VERSION = slice(60, 64)


class DamagedDatabase(JournalError):
    def __init__(self, path: Path, how: object) -> None:
        super().__init__(
            f"{path} is damaged ({how}), and was left as it is. Put a backup in its place with "
            "`wherry backup restore FILE`, or accept the loss with `wherry repair`, which lists what is gone"
        )


def files_of(path: Path) -> list[Path]:
    """List the database and the files beside it.

    The database comes first, so that an interrupted move never leaves it behind without its log.
    """
    return sorted(path.parent.glob(f"{path.name}*"))


def read(path: Path, takes: Takes | None = None) -> tuple[int, list[Record]]:
    """Return the revision and the records, as of one moment even while a server writes.

    It checks the whole file, and changes nothing in it. A record that `takes` has taken comes without its value.
    """
    if not path.exists():
        return 1, []
    writes = acknowledged.read(path)  # Before the database, which a running server keeps ahead of it.
    mode = "rw" if Path(f"{path}-journal").exists() else "ro"  # A first start was cut short, and has to be undone.
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True)) as database:
            database.execute("BEGIN")
            version = _format(database, path, is_ours=writes is not None)
            revision, records = _contents(database, path, version, takes) if version else (1, [])
    except UnicodeDecodeError:  # SQLite quotes the damaged text in its message.
        raise DamagedDatabase(path, "its schema cannot be read") from None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE):
            raise DamagedDatabase(path, str(error).partition(" with text ")[0]) from None  # The text may be a Secret's.
        raise JournalError(f"{path}: {error}") from None
    if version == FORMAT and writes is None:
        raise DamagedDatabase(path, f"{acknowledged.path_beside(path).name} is missing, so writes may be too")
    if version != 1 and (last := max((writes or {}).values(), default=0)) > revision:
        raise DamagedDatabase(path, f"it ends at revision {revision}, and writes up to {last} were acknowledged")
    return revision, records


def _format(database: sqlite3.Connection, path: Path, *, is_ours: bool) -> int:
    """Return the file's format, or 0 if it has no tables yet."""
    application, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    schema = tuple(sql for (sql,) in database.execute("SELECT sql FROM sqlite_schema WHERE type = 'table'"))
    is_as_made = (application, version, schema) == (tables.APPLICATION_ID, FORMAT, tables.SCHEMA)
    if is_as_made or (application, version) == (tables.APPLICATION_ID, 1):
        return int(version)
    if is_ours or schema == tables.SCHEMA:
        raise DamagedDatabase(path, "its header or its schema has changed")
    if schema and application != tables.APPLICATION_ID:
        raise JournalError(f"{path} is not a wherry database")
    if version > FORMAT:
        raise JournalError(f"{path} has format {version}, and this wherry reads up to {FORMAT}. Upgrade wherry")
    if schema:
        raise DamagedDatabase(path, "its header or its schema has changed")
    return 0


def _contents(database: sqlite3.Connection, path: Path, version: int, takes: Takes | None) -> tuple[int, list[Record]]:
    with ThreadPoolExecutor(1, "integrity check") as thread:  # SQLite does it without the interpreter, on another core.
        checking = thread.submit(_check_integrity, path)
        try:
            # An older file is written anew, from all its values.
            records = _records(database, path, takes if version == FORMAT else None)
        finally:
            checking.result()  # Its finding comes first, since it explains any other.
    match database.execute("SELECT * FROM head").fetchall():
        case [(int(revision),)] if version == 1:
            return revision, records
        case [(int(revision), *_) as head] if head == Head.of(revision, records).row():
            return revision, records
    raise DamagedDatabase(path, "its rows are not those that were last written")


def _check_integrity(path: Path) -> None:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise DamagedDatabase(path, verdict.splitlines()[-1])


def _records(database: sqlite3.Connection, path: Path, takes: Takes | None) -> list[Record]:
    """Return the records that were taken, and then the others in the order of their revisions."""
    taken, others = [], []
    # In this order replicas follow each other, and so compress well.
    for row in database.execute("SELECT * FROM objects ORDER BY collection, namespace, name"):
        if not (record := tables.record_in(row)):
            raise DamagedDatabase(path, f"the row of {'/'.join(map(str, filter(None, row[:3])))!r} has changed")
        if takes and takes(record):
            taken.append(Record(record.address, record.revision, None))
        else:
            others.append(record)
    return taken + sorted(others, key=lambda record: record.revision)


def checked_header(path: Path) -> bytes:
    """Check what only a writer would notice. Closing the file drops this process's locks, so none may have it open."""
    header = b""
    with suppress(FileNotFoundError), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if not set(header[_FILE_VERSIONS]) <= {1, 2}:
        raise DamagedDatabase(path, "its header has changed")
    return header


def read_ahead(path: Path) -> None:
    """Bring the file into the kernel's cache. SQLite's own scattered reads of a cold file take forty times as long.

    Closing the file drops this process's locks, so none may have it open.
    """
    buffer = bytearray(2**18)
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def writable(path: Path, revision: int, records: Collection[Record]) -> sqlite3.Connection:
    """Open a file that `read` has accepted, given what it read. A new or older file is first written anew."""
    if int.from_bytes(checked_header(path)[_USER_VERSION]) != FORMAT:
        _remove_log(path)
        create(path, revision, records)
    database = sqlite3.connect(path, isolation_level=None)
    try:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")  # A Secret that is deleted or encrypted leaves no copy behind.
    except sqlite3.Error:
        database.close()
        raise
    return database


def checkpoint(database: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the database and empty it. Returns False if a reader is in the way."""
    (patience,) = database.execute("PRAGMA busy_timeout").fetchone()
    database.execute("PRAGMA busy_timeout = 0")  # Writes would wait as long as a backup reads.
    try:
        is_blocked, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    finally:
        database.execute(f"PRAGMA busy_timeout = {patience}")
    return not is_blocked


def create(path: Path, revision: int, records: Collection[Record]) -> None:
    """Write a whole database, which appears at once. No log of another may be left under its name."""
    acknowledged.create(path, revision)
    write_private(path, tables.serialized(revision, records))  # It holds Secrets. SQLite's own files copy the mode.


def _remove_log(path: Path) -> None:
    if path.exists():
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA journal_mode = DELETE")  # This first moves what the log holds into the file.
