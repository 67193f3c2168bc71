"""Puts a backup in the place of what a data directory holds. That is set aside, and never deleted."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wherry.clock import RealClock
from wherry.cluster import directory as directories
from wherry.cluster.data import archive, belongings
from wherry.cluster.data.archive import Backup
from wherry.cluster.directory import DataDirectory
from wherry.store.journals import JournalError, sqlitefile

ON_SQLITE = dict.fromkeys(("store", "store-ca-file", "store-cert-file", "store-key-file"))
_LEAP = 10**9  # For a machine whose clock is behind.


def verified(path: Path, directory: DataDirectory) -> Backup:
    """Raises SetupError, and changes nothing."""
    backup = archive.read(path, directories.FORMAT)
    belongings.settings_in(backup.belongings, directory)
    return backup


def set_aside(directory: DataDirectory, why: str, paths: Iterable[Path]) -> Path | None:
    """The new folder that they are in, if any of them exists."""
    if not (present := [path for path in paths if path.exists()]):
        return None
    directory.backups.mkdir(0o700, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{why}-{RealClock().now():%Y%m%d-%H%M%S}-", dir=directory.backups))
    for path in present:
        shutil.move(path, folder)
    return folder


def database_files(directory: DataDirectory) -> list[Path]:
    """The database itself comes first, so that an interrupted move never leaves it behind without its log."""
    return sorted(directory.path.glob(f"{directory.database.name}*"))


def restore(directory: DataDirectory, backup: Backup, path: Path) -> Path | None:
    """Into SQLite. The caller holds the directory's lock. Returns where the earlier state now is."""
    record = directory.record.read_bytes() if directory.record.exists() else None
    revision = _unused_revision(directory, backup)
    directory.remember(None, unfinished=f"a restore into {directory} did not end. Run `wherry backup restore {path}`")
    replaced = [*database_files(directory), directory.keys, directory.files, directory.server_id, directory.kubeconfig]
    if (aside := set_aside(directory, "replaced", replaced)) and record:
        (aside / directory.record.name).write_bytes(record)
    settings = belongings.unpack(backup.belongings, directory).overlaid(ON_SQLITE, str(path))
    sqlitefile.create(directory.database, revision, backup.snapshot.records)
    directory.remember(settings, format=backup.label.format)
    return aside


def _unused_revision(directory: DataDirectory, backup: Backup) -> int:
    """Nobody knows how far the cluster went on, here or after another restore. But it cannot have outrun the clock."""
    known = backup.snapshot.revision
    with suppress(JournalError):
        known = max(known, sqlitefile.read(directory.database)[0])
    microseconds = int(RealClock().now().timestamp() * 10**6)
    return microseconds if microseconds > max(known, _LEAP) else known + _LEAP
