"""Takes backups: when asked, and on a schedule."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from wherry.clock import RealClock
from wherry.cluster.data import archive, belongings, storage
from wherry.cluster.data.archive import Backup, Label
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.settings import Backups, Settings
from wherry.pki.keyring import KeyringError
from wherry.store.journals import JournalError
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_SCHEDULED = "scheduled-%Y%m%d-%H%M%S%z.zip"
_LONGEST_WAIT = timedelta(minutes=10)  # Timers stand still while a machine sleeps. Also the wait after a failure.


async def create(directory: DataDirectory, settings: Settings, path: Path) -> int:
    """How many objects it holds. The cluster may be running."""
    snapshot = await storage.snapshot(directory, settings)
    if not snapshot.records:
        raise SetupError(f"the cluster in {directory} has no objects to back up. Has it ever started?")
    backup = Backup(Label(directory.format(), RealClock().now()), belongings.pack(directory, settings), snapshot)
    await asyncio.to_thread(archive.write, path, backup)
    return len(snapshot.records)


async def keep_to(schedule: Backups, directory: DataDirectory, settings: Settings, tasks: Tasks) -> None:
    """It goes by the newest file, so restarts neither put a backup off nor crowd the older ones out."""
    folder, period = Path(schedule.folder or directory.backups), timedelta(hours=schedule.every_hours)
    while True:
        now, wait = tasks.clock.now(), period
        try:
            earlier = _scheduled(folder, now)
            if earlier and now < earlier[-1][0] + period:
                wait = earlier[-1][0] + period - now
            else:
                await create(directory, settings, folder / now.astimezone(UTC).strftime(_SCHEDULED))
                for _, path in _scheduled(folder, now)[: -schedule.keep]:
                    path.unlink()
        except (SetupError, JournalError, KeyringError, OSError) as error:
            log.error("the scheduled backup failed: %s", error)
        await tasks.sleep(min(wait, _LONGEST_WAIT).total_seconds())


def _scheduled(folder: Path, now: datetime) -> list[tuple[datetime, Path]]:
    """The oldest first. One from a time when the clock was ahead does not count, and stays."""
    found = []
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for path in folder.iterdir():
        with suppress(ValueError):
            found.append((datetime.strptime(path.name, _SCHEDULED), path))  # noqa: DTZ007
    return sorted(each for each in found if each[0] <= now)
