"""Moves a cluster's objects between SQLite and etcd.

The source stays whole, and the one step that counts is the last: the directory remembers the other store. Until then a
fence keeps servers from using the etcd. The fence names its cluster, so only that cluster's own copy is overwritten.
"""

from collections.abc import Sequence
from contextlib import closing

from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory
from wherry.datadir.servers import fingerprint
from wherry.datadir.storage import Snapshot
from wherry.store.journals import Record
from wherry.store.journals.etcd import contents
from wherry.store.journals.sqlite import database


async def migrate(directory: DataDirectory, present: Settings, wanted: Settings) -> int:
    """Move the objects to the wanted store, and return their number. The caller holds the directory's lock."""
    keys = fingerprint(directory).encode()
    partial, whole = b"partial " + keys, b"whole " + keys
    if present.store and wanted.store:
        return await _reopen(directory, present, wanted, whole)
    if wanted.store:
        return await _to_etcd(directory, present, wanted, partial, whole)
    if present.store:
        return await _to_sqlite(directory, present, wanted, whole)
    return len((await storage.snapshot(directory, present)).records)


async def _to_etcd(directory: DataDirectory, present: Settings, wanted: Settings, partial: bytes, whole: bytes) -> int:
    source = _not_empty(await storage.snapshot(directory, present))
    with closing(storage.members_of(wanted)) as members:
        found = await contents.read(members)
        if (found.records or found.fence) and found.fence not in (partial, whole):
            raise SetupError(f"{wanted.store} already holds a cluster, and was left as it is. Name an empty etcd")
        await contents.set_fence(members, partial)
        await contents.replace(members, max(source.revision, found.offset), source.records)
        _verify(source.records, (await contents.read(members)).records)
        await contents.set_fence(members, whole)
    directory.remember(wanted)
    return await _reopen(directory, wanted, wanted, whole)


async def _reopen(directory: DataDirectory, present: Settings, wanted: Settings, whole: bytes) -> int:
    """Ends a move to etcd, or takes back a move out of it that was interrupted."""
    if set(present.store_endpoints()).isdisjoint(wanted.store_endpoints()):
        raise SetupError(f"this cluster is in {present.store}. To move it to another etcd, migrate to sqlite first")
    with closing(storage.members_of(wanted)) as members:
        found = await contents.read(members)
        if found.fence not in (b"", whole):
            raise SetupError(f"another migration into {wanted.store} has not ended. Run it again where it began")
        if wanted != present:
            directory.remember(wanted)
        storage.set_aside(directory.backups, "migrated", database.files_of(directory.database))
        if found.fence:
            await contents.set_fence(members, b"")
    return len(Snapshot.of(found.revision, found.records).records)


async def _to_sqlite(directory: DataDirectory, present: Settings, wanted: Settings, whole: bytes) -> int:
    with closing(storage.members_of(present)) as members:
        found = await contents.read(members)
        _not_empty(Snapshot.of(found.revision, found.records))
        if found.fence not in (b"", whole):
            raise SetupError(f"another migration into {present.store} has not ended. Run it again where it began")
        await contents.set_fence(members, whole)  # Another server that still runs can acknowledge nothing after this.
    source = await storage.snapshot(directory, present)
    storage.set_aside(directory.backups, "migrated", database.files_of(directory.database))
    database.create(directory.database, *source)
    _verify(source.records, database.read(directory.database)[1])
    directory.remember(wanted)
    return len(source.records)


def _not_empty(source: Snapshot) -> Snapshot:
    if not source.records:
        raise SetupError("the cluster has no objects to move. Choose its store with `wherry up --store`")
    return source


def _verify(source: Sequence[Record], copy: Sequence[Record]) -> None:
    ours, theirs = ({(address, value) for address, _, value in records} for records in (source, copy))
    if differing := sorted(address for address, _ in ours ^ theirs):
        raise SetupError(f"the copy differs at {differing[0]}, so the cluster has not moved")
