"""Finds the store that a server's settings choose: its own SQLite file, or an etcd."""

import asyncio
import shutil
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.pki import tls
from wherry.pki.keyring import SERVING, KeyringError
from wherry.store.journals import Journal, JournalError, Record
from wherry.store.journals.sqlite import database
from wherry.store.journals.sqlite.database import DamagedDatabase
from wherry.store.journals.sqlite.journal import SqliteJournal
from wherry.store.store import Store

if TYPE_CHECKING:
    from wherry.store.journals.etcd.members import Members

SERVER_REGISTRY = "roster"  # The collection in which servers that share an etcd keep track of each other.
ON_SQLITE = dict.fromkeys(("store", "store-ca-file", "store-cert-file", "store-key-file"))
_LEAP = 10**9  # For a machine whose clock is behind.


class Snapshot(NamedTuple):
    """Every object as it is stored, so what is encrypted stays so."""

    revision: int
    records: list[Record]

    @classmethod
    def of(cls, revision: int, records: list[Record]) -> "Snapshot":
        """Return a snapshot without the registry of servers, which holds only for one etcd."""
        return cls(revision, [record for record in records if record.address.collection != SERVER_REGISTRY])


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the failures of a command that works on the store by itself into SetupError."""
    try:
        yield
    except (JournalError, KeyringError) as error:
        raise SetupError(str(error)) from None
    except OSError as error:
        raise SetupError(f"cannot use {error.filename or 'the data directory'}: {error.strerror}") from None


def server_settings(directory: DataDirectory) -> Settings:
    settings = directory.existing_settings()
    if settings.joined:
        raise SetupError(f"{directory} is only a node, and holds no objects. Run this on the server, {settings.joined}")
    return settings


def has_served(directory: DataDirectory) -> bool:
    """Whether the cluster has ever started. If so, a store without objects has lost them."""
    return (directory.keys / SERVING).exists()


def check_choice(directory: DataDirectory, remembered: Settings | None, settings: Settings) -> None:
    """Refuse a change of store that would leave the objects behind. It changes nothing."""
    client_tls(settings)
    has_objects = has_served(directory) or directory.database.exists()
    if remembered and has_objects and bool(remembered.store) != bool(settings.store):
        where = "etcd" if remembered.store else "SQLite"
        raise SetupError(
            f"this cluster's objects are in {where}. Move them with `wherry migrate --to {settings.store or 'sqlite'}`"
        )


def client_tls(settings: Settings) -> ssl.SSLContext | None:
    """Return the TLS context for etcd, if the settings name an authority or a certificate."""
    files = settings.store_ca_file, settings.store_cert_file, settings.store_key_file
    if not any(files):
        return None
    try:
        authority, certificate, key = (Path(file).read_bytes() if file else None for file in files)
    except OSError as error:
        raise SetupError(f"cannot read {error.filename}: {error.strerror}. Check the --store-… flags") from None
    try:
        context = tls.trusting(b"" if authority is None else authority or b"empty")
    except ValueError:
        raise SetupError(f"{settings.store_ca_file} holds no certificate in PEM. Check --store-ca-file") from None
    try:
        if certificate is not None:
            tls.present(context, certificate, key or b"")
    except ssl.SSLError:
        raise SetupError(f"{files[1]} and {files[2]} must be a certificate and its key, in PEM") from None
    context.set_alpn_protocols(["h2"])
    return context


def members_of(settings: Settings) -> "Members":
    from wherry.store.journals.etcd.members import Members

    return Members(settings.store_endpoints(), client_tls(settings))


def _database(directory: DataDirectory) -> Path:
    path = directory.database
    if has_served(directory) and not (path.exists() and path.stat().st_size):
        raise DamagedDatabase(path, "it is missing or empty")
    return path


def journal(directory: DataDirectory, settings: Settings) -> Journal:
    if not settings.store:
        return SqliteJournal(_database(directory))
    from wherry.store.journals.etcd.journal import EtcdJournal

    return EtcdJournal(members_of(settings))


@asynccontextmanager
async def opened(journal: Journal, settings: Settings) -> AsyncIterator[Store]:
    """Yield a store that decrypts with the cluster's keys, and rewrites nothing that it is not asked to."""
    from wherry.server.security import Security

    store = Store(Security.read(settings.server).guarded(journal, rewrites=False))
    try:
        await store.open()
        yield store
    finally:
        await store.close()


def unused_revision(*known: int) -> int:
    """Return a revision beyond any that the cluster may have used.

    Nobody knows how far it went on, here or after another restore. But it cannot have outrun the clock's microseconds.
    """
    microseconds = int(RealClock().now().timestamp() * 10**6)
    return microseconds if microseconds > max(*known, _LEAP) else max(known) + _LEAP


def new_folder(parent: Path, why: str) -> Path:
    parent.mkdir(0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{why}-{RealClock().now():%Y%m%d-%H%M%S}-", dir=parent))


def set_aside(parent: Path, why: str, paths: Iterable[Path]) -> Path | None:
    """Move these into a new folder in `parent` and return it, if any of them exists."""
    present = [path for path in paths if path.exists() or path.is_symlink()]
    if not present:
        return None
    folder = new_folder(parent, why)
    for path in present:
        shutil.move(path, folder / path.name)
    return folder


async def snapshot(directory: DataDirectory, settings: Settings) -> Snapshot:
    """Read every object as of one revision, also while servers write. Raises JournalError."""
    if not settings.store:
        return Snapshot.of(*await asyncio.to_thread(database.read, _database(directory)))
    from wherry.store.journals.etcd import contents

    with closing(members_of(settings)) as members:
        return Snapshot.of(*(await contents.read(members))[:2])
