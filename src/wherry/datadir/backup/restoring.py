"""Puts a backup in the place of what a data directory holds. That is set aside, and never deleted."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir import bundle, relocating, storage, volumes
from wherry.datadir import directory as directories
from wherry.datadir.backup import archive, records
from wherry.datadir.backup.archive import Reader
from wherry.datadir.backup.progress import Progress
from wherry.datadir.directory import DataDirectory
from wherry.datadir.storage import Snapshot
from wherry.kubelet.layout import Layout
from wherry.store.journals import JournalError
from wherry.store.journals.sqlite import database

_CHUNK_BYTES = 2**20


class Verified(NamedTuple):
    """A backup that has been read to its end, and found whole."""

    path: Path
    reader: Reader
    bundle: bytes
    snapshot: Snapshot
    volumes: list[str]
    volume_bytes: int


class Outcome(NamedTuple):
    earlier_state: Path | None
    earlier_volumes: Path | None
    lacking: list[str]
    changed_settings: list[str]


def check_format(path: Path, reader: Reader) -> None:
    label = reader.label
    if label.format > directories.FORMAT:
        raise SetupError(
            f"{path} has format {label.format}, from wherry {label.wherry}, "
            f"and this wherry reads up to {directories.FORMAT}. Upgrade wherry"
        )


def verified(path: Path, reader: Reader, directory: DataDirectory, progress: Progress) -> Verified:
    """Read the whole backup, and change nothing. Raises what `archive.reading` reports as damage."""
    reader.check_names()
    packed = reader.read(archive.BUNDLE)
    bundle.settings_in(packed, directory)
    snapshot = msgspec.msgpack.decode(reader.read(archive.OBJECTS), type=Snapshot)
    names, size = [], 0
    for number, part in enumerate(reader.parts_in(archive.VOLUMES)):
        if not number:
            progress.begin("Checking volumes", None)
        with reader.part(part) as stream:
            for record in records.read(stream):
                if isinstance(record, records.Block):
                    size += len(record.data)
                    progress.advance(len(record.data))
                elif not record.depth:
                    names.append(os.fsdecode(record.name))
    if not all(map(volumes.is_volume_name, names)) or len(set(names)) < len(names):
        raise ValueError("a volume has a name that none can have")
    for part in reader.parts_in(archive.IMAGES):
        with reader.part(part) as stream:
            while stream.read(_CHUNK_BYTES):
                pass
    return Verified(path, reader, packed, snapshot, names, size)


def restore(directory: DataDirectory, backup: Verified, progress: Progress) -> Outcome:
    """Restore into SQLite. The caller holds the directory's lock, and no container of the cluster runs."""
    record = directory.record.read_bytes() if directory.record.exists() else None
    present = _present_settings(directory)
    if not record:
        directory.remember(None)  # What follows is then known to be wherry's, even if it is interrupted.
    # All that may fill the disk comes before anything is replaced.
    staged_volumes, staged_images = directory.volumes / ".restoring", directory.staged_images
    try:
        _stage_volumes(backup, staged_volumes, progress)
        _stage_images(backup.reader, staged_images)
        remedy = f"a restore into {directory} did not end. Run `wherry backup restore {backup.path}`"
        directory.remember(None, unfinished=remedy)
        earlier_volumes = _replace_volumes(directory, staged_volumes, backup.volumes)
        revision = storage.unused_revision(backup.snapshot.revision, _present_revision(directory))
        earlier_state = _set_state_aside(directory, record)
        settings = bundle.unpack(backup.bundle, directory).overlaid(storage.ON_SQLITE, str(backup.path))
        settings, changed = relocating.for_restore(settings, bundle.origin(backup.bundle), directory, present)
        database.create(directory.database, revision, backup.snapshot.records)
        _hand_out_images(directory, settings, staged_images)
        directory.remember(settings)
    finally:
        for staged in (staged_volumes, staged_images):
            shutil.rmtree(staged, ignore_errors=True)
    lacking = asyncio.run(volumes.lacking(directory, settings, backup.snapshot, set(backup.volumes)))
    return Outcome(earlier_state, earlier_volumes, lacking, changed)


def _present_settings(directory: DataDirectory) -> Settings | None:
    with suppress(SetupError):  # They may be what is damaged.
        return directory.settings()
    return None


def _present_revision(directory: DataDirectory) -> int:
    with suppress(JournalError):
        return database.read(directory.database)[0]
    return 0


def _fresh_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(0o700, exist_ok=True)
    folder.mkdir(0o700)


def _stage_volumes(backup: Verified, staged: Path, progress: Progress) -> None:
    if not backup.volumes:
        return
    from wherry.datadir.backup.extracting import extract
    from wherry.host.mounts import sync_filesystem

    for name in backup.volumes:
        if (present := staged.parent / name).is_mount():
            raise SetupError(f"{present} is a mount point, and cannot be moved aside. Unmount it. Nothing was replaced")
    _fresh_folder(staged)
    progress.begin("Restoring volumes", backup.volume_bytes)
    for part in backup.reader.parts_in(archive.VOLUMES):
        with backup.reader.part(part) as stream:
            extract(records.read(stream), staged, progress)
    sync_filesystem(staged)


def _stage_images(reader: Reader, staged: Path) -> None:
    _fresh_folder(staged)
    for number, part in enumerate(reader.parts_in(archive.IMAGES)):
        with reader.part(part) as stream, (staged / f"{number:04}.tar").open("wb") as file:
            shutil.copyfileobj(stream, file, _CHUNK_BYTES)
            file.flush()
            os.fsync(file.fileno())


def _replace_volumes(directory: DataDirectory, staged: Path, names: list[str]) -> Path | None:
    """Move the restored volumes into place, and return where the earlier ones are.

    Those stay in the volumes' folder, which may be a disk of its own.
    """
    if not names:
        return None
    from wherry.host.mounts import sync_filesystem

    aside = storage.set_aside(directory.volumes, volumes.REPLACED, [directory.volumes / name for name in names])
    for name in names:
        (staged / name).rename(directory.volumes / name)
    sync_filesystem(directory.volumes)
    return aside


def _set_state_aside(directory: DataDirectory, record: bytes | None) -> Path | None:
    state = [directory.keys, directory.files, directory.server_id, directory.kubeconfig, directory.backup_failure]
    state += [directory.history, directory.manifest_record]
    aside = storage.set_aside(directory.backups, "replaced", [*database.files_of(directory.database), *state])
    if aside and record:
        (aside / directory.record.name).write_bytes(record)
    return aside


def _hand_out_images(directory: DataDirectory, settings: Settings, staged: Path) -> None:
    """Give each node the images, which it loads at its next start, before any pod."""
    from wherry.datadir.nodes import node_specs

    for archive_file in sorted(staged.iterdir()):
        for spec in node_specs(settings, directory):
            waiting = Layout(spec.directory).image_inbox / archive_file.name
            waiting.parent.mkdir(0o700, parents=True, exist_ok=True)
            shutil.copyfile(archive_file, waiting)
