"""Finds the backups that a cluster has."""

from pathlib import Path

from wherry.config.errors import SetupError
from wherry.config.settings import Backups
from wherry.datadir.backup import archive
from wherry.datadir.backup.archive import Label
from wherry.datadir.directory import DataDirectory


def folder_of(schedule: Backups, directory: DataDirectory) -> Path:
    return Path(schedule.folder or directory.backups)


def labels_in(folder: Path) -> dict[Path, Label | None]:
    """Return the label of each zip file in the folder, or None for one that cannot be read as a backup."""
    return {path: _label(path) for path in sorted(folder.glob("*.zip"))}


def _label(path: Path) -> Label | None:
    try:
        with archive.reading(path) as reader:
            return reader.label
    except SetupError:
        return None
