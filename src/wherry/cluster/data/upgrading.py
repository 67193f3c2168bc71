"""Brings a data directory of an older format up to this wherry's, after a backup that the older wherry can restore."""

from collections.abc import Callable, Mapping

from wherry.cluster import directory as directories
from wherry.cluster.directory import DataDirectory
from wherry.cluster.settings import Settings

STEPS: Mapping[int, Callable[[DataDirectory], object]] = {}  # Each leads from that format to the next.


async def upgrade(directory: DataDirectory, settings: Settings) -> None:
    """The caller holds the directory's lock."""
    found = directory.format()
    if found == directories.FORMAT:
        return
    from wherry.cluster.data import backups

    directory.backups.mkdir(0o700, exist_ok=True)
    backup = directory.backups / f"format-{found}.zip"
    await backups.create(directory, settings, backup)
    remedy = f"the upgrade of {directory} did not end. Roll it back with `wherry backup restore {backup}`"
    directory.remember(settings, format=found, unfinished=remedy)
    for step in range(found, directories.FORMAT):
        STEPS[step](directory)
    directory.remember(settings)
