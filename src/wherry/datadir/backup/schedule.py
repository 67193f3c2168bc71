"""Takes backups on a schedule, and keeps the newest of them."""

import asyncio
import logging
import shutil
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wherry.config.errors import SetupError
from wherry.config.settings import Backups, Settings
from wherry.datadir.backup import creating, listing
from wherry.datadir.backup.creating import Choices
from wherry.datadir.directory import DataDirectory
from wherry.datadir.servers import fingerprint
from wherry.metrics import gauge
from wherry.pki.keyring import KeyringError
from wherry.store.journals import JournalError
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_NAME = "scheduled-%Y%m%d-%H%M%S%z.zip"
_LONGEST_WAIT = timedelta(minutes=10)  # Timers stand still while a machine sleeps. Also the wait after a failure.
_FAILURES = (SetupError, JournalError, KeyringError, OSError)
_LAST = gauge("wherry_backup_last_timestamp_seconds", "When the last scheduled backup was taken, or 0.")
_HAS_FAILED = gauge("wherry_backup_failed", "Whether the last attempt at a scheduled backup has failed.")
_PERIOD = gauge("wherry_backup_period_seconds", "The time between scheduled backups.")


class Scheduled(NamedTuple):
    time: datetime
    path: Path
    has_volumes: bool


class ScheduleState(NamedTuple):
    """When the last scheduled backup was taken, and when and why a later one has failed."""

    last: datetime | None
    failed_at: datetime | None = None
    failure: str = ""


class _Cancelled(Exception):
    pass


class _UntilCancelled:
    """Ends a backup when wherry stops, which a thread would otherwise hold up."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()

    def begin(self, step: str, total_bytes: int | None) -> None:
        pass

    def advance(self, count: int) -> None:
        if self.cancelled.is_set():
            raise _Cancelled


async def keep_to(
    schedule: Backups,
    directory: DataDirectory,
    settings: Settings,
    tasks: Tasks,
    in_thread: Callable[[Callable[[], timedelta]], Awaitable[timedelta]] = asyncio.to_thread,
) -> None:
    """Take backups until cancelled.

    It goes by the newest file, so restarts neither put one off nor crowd the older ones out.
    """
    progress = _UntilCancelled()
    tasks.metrics.set(_PERIOD, schedule.every_hours * 3600)
    try:
        while True:
            wait = await in_thread(partial(_take_if_due, schedule, directory, settings, tasks.clock.now(), progress))
            with suppress(*_FAILURES):  # The backup has met the same, and has said so.
                state = await asyncio.to_thread(state_of, schedule, directory, tasks.clock.now())
                tasks.metrics.set(_LAST, state.last.timestamp() if state.last else 0)
                tasks.metrics.set(_HAS_FAILED, int(bool(state.failed_at)))
            await tasks.sleep(min(wait, _LONGEST_WAIT).total_seconds())
    finally:
        progress.cancelled.set()


def _take_if_due(
    schedule: Backups, directory: DataDirectory, settings: Settings, now: datetime, progress: _UntilCancelled
) -> timedelta:
    """Return the time until the next is due."""
    period = timedelta(hours=schedule.every_hours)
    try:
        earlier = taken_so_far(schedule, directory, now)
        if earlier and now < earlier[-1].time + period:
            return earlier[-1].time + period - now
        _take(schedule, directory, settings, now, progress)
    except _FAILURES as error:
        log.error("the scheduled backup failed: %s", error)
        with suppress(OSError):  # On a full disk the file stays empty, and still tells of the failure.
            directory.backup_failure.write_text(str(error))
    return period


def _take(
    schedule: Backups, directory: DataDirectory, settings: Settings, now: datetime, progress: _UntilCancelled
) -> None:
    folder = listing.folder_of(schedule, directory)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for draft in folder.glob(".scheduled-*.zip.*"):  # A wherry that was killed left it.
        draft.unlink()
    path = folder / now.astimezone(UTC).strftime(_NAME)
    choices = Choices(schedule.volumes, schedule.volumes, schedule.recipients, most_bytes=_room_in(folder))
    try:
        creating.create(directory, settings, path, choices, progress)
        directory.backup_failure.unlink(missing_ok=True)
    except SetupError as error:
        if not (schedule.volumes and isinstance(error.__cause__, OSError)):
            raise
        creating.create(directory, settings, path, choices._replace(volumes=False, images=False))
        raise SetupError(f"{error}. It was taken again, without volumes and images") from None
    finally:
        if path.exists():
            _prune(taken_so_far(schedule, directory, now), schedule)


def _room_in(folder: Path) -> int:
    """Leave a tenth of the disk free. Where less is free already, only a small backup may be taken."""
    disk = shutil.disk_usage(folder)
    return max(disk.free - disk.total // 10, disk.free // 100)


def _prune(taken: list[Scheduled], schedule: Backups) -> None:
    """Delete the oldest backups, but spare the newest that has volumes, which later ones may lack room for."""
    spared = [each for each in taken if each.has_volumes and schedule.volumes][-1:]
    for each in taken[: -schedule.keep]:
        if each not in spared:
            each.path.unlink()


def taken_so_far(schedule: Backups, directory: DataDirectory, now: datetime) -> list[Scheduled]:
    """List this cluster's scheduled backups, the oldest first.

    One that is damaged, is another cluster's, or is from a time when the clock was ahead does not count, and stays.
    """
    found, cluster = [], fingerprint(directory)
    for path, label in listing.labels_in(listing.folder_of(schedule, directory)).items():
        if label and label.cluster in (cluster, ""):
            with suppress(ValueError):
                found.append(Scheduled(datetime.strptime(path.name, _NAME), path, bool(label.volumes)))  # noqa: DTZ007
    return sorted(each for each in found if each.time <= now)


def state_of(schedule: Backups, directory: DataDirectory, now: datetime) -> ScheduleState:
    last = next((each.time for each in reversed(taken_so_far(schedule, directory, now))), None)
    try:
        why = directory.backup_failure.read_text() or "see the log"
        return ScheduleState(last, datetime.fromtimestamp(directory.backup_failure.stat().st_mtime, UTC), why)
    except FileNotFoundError:
        return ScheduleState(last)
