"""Brings a data directory of an older format up to this wherry's, after a backup that the older wherry can restore."""

import asyncio

from wherry.config.settings import Settings
from wherry.datadir import directory as directories
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory


async def upgrade(directory: DataDirectory, settings: Settings) -> None:
    """Back up a directory of an older format, and mark it as of the present one. The caller holds its lock, and an
    interrupted upgrade is done again.

    Format 2 differs from format 1 in the database alone, which the journal writes anew when it next opens it.
    """
    found = directory.format()
    if found == directories.FORMAT:
        return
    if storage.has_served(directory) or directory.database.exists():
        await _back_up(directory, settings, found)
    directory.remember(settings)


async def _back_up(directory: DataDirectory, settings: Settings, format: int) -> None:
    from wherry.datadir.backup import creating

    if not (await storage.snapshot(directory, settings)).records:
        return
    directory.backups.mkdir(0o700, exist_ok=True)
    backup = directory.backups / f"format-{format}.zip"
    storage.set_aside(directory.backups, "replaced", [backup])
    await asyncio.to_thread(creating.create, directory, settings, backup, creating.Choices(format=format))
