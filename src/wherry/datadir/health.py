"""What `wherry status` says of a cluster's store and its backups."""

import asyncio
from contextlib import closing

from wherry.clock import RealClock
from wherry.config.settings import Settings
from wherry.datadir import storage
from wherry.datadir.directory import DataDirectory
from wherry.store.journals import JournalError


def facts(directory: DataDirectory, settings: Settings) -> dict[str, str]:
    """Return lines for the status, by their labels. The cluster need not be running."""
    found = {}
    if settings.store:
        found["Store"] = asyncio.run(_etcd(settings))
    if backups := settings.backup_schedule():
        from wherry.datadir.backup import schedule

        found["Backups"] = schedule.describe(backups, directory, RealClock().now())
    return found


async def _etcd(settings: Settings) -> str:
    from wherry.store.journals.etcd.members import FULL

    with closing(storage.members_of(settings)) as members:
        try:
            return f"{members} {FULL}" if await members.is_full() else str(members)
        except JournalError as error:
            return str(error)
