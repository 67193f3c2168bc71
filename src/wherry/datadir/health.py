"""What `wherry status` says of a data directory. The cluster need not be running."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

from wherry.api.values import Time
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir import manifest_record, storage
from wherry.datadir.certificates import certificates_in
from wherry.datadir.directory import DataDirectory
from wherry.store.journals import JournalError

_LOW_SHARE = 0.1  # Pods are evicted at half of this.
_FEW_DAYS = 30


class Fact(NamedTuple):
    """One entry of the status: its label, its lines for people, and its value for programs."""

    label: str
    text: str
    value: object = None  # None if the text is the value.


def facts(directory: DataDirectory, settings: Settings) -> Iterator[Fact]:
    now = RealClock().now()
    if settings.manifests:
        yield _manifests(directory, settings.manifests)
    if settings.store:
        yield Fact("Store", asyncio.run(_etcd(settings)))
    yield _disk(directory)
    if not settings.joined:
        yield _backups(directory, settings, now)
    yield from _certificate(directory, now)


def _manifests(directory: DataDirectory, folder: str) -> Fact:
    record = manifest_record.read(directory, folder)
    if not record:
        return Fact("Manifests", f"{folder} is yet to be read", {"folder": folder, "files": None, "problems": []})
    state = "NOT ALL APPLIED" if record.problems else "all applied"
    text = "\n".join([f"{folder}: {record.files} file{'s' * (record.files != 1)}, {state}", *record.problems])
    return Fact("Manifests", text, {"folder": folder, "files": record.files, "problems": record.problems})


async def _etcd(settings: Settings) -> str:
    from wherry.store.journals.etcd.members import FULL

    with closing(storage.members_of(settings)) as members:
        try:
            return f"{members} {FULL}" if await members.is_full() else str(members)
        except JournalError as error:
            return str(error)


def _disk(directory: DataDirectory) -> Fact:
    disk = shutil.disk_usage(directory.path)
    share = disk.free / (disk.total or 1)
    text = f"{disk.free / 10**9:.1f} GB free of {disk.total / 10**9:.1f} GB ({share:.0%})"
    value = {"availableBytes": disk.free, "capacityBytes": disk.total}
    return Fact("Disk", f"LOW: {text}" if share < _LOW_SHARE else text, value)


def _backups(directory: DataDirectory, settings: Settings, now: datetime) -> Fact:
    if not (backups := settings.backup_schedule()):
        return Fact("Backups", "none are scheduled", {"everyHours": None, "last": None, "failure": None})
    from wherry.datadir.backup import schedule

    state = schedule.state_of(backups, directory, now)
    last = f"the last was taken at {state.last:%Y-%m-%d %H:%M} UTC" if state.last else "none has been taken"
    opening = f"every {backups.every_hours:g} hours"
    if state.failed_at:
        opening = f"FAILED at {state.failed_at:%Y-%m-%d %H:%M} UTC ({state.failure})"
    time = str(Time.of(state.last)) if state.last else None
    value = {"everyHours": backups.every_hours, "last": time, "failure": state.failure or None}
    return Fact("Backups", f"{opening}; {last}", value)


def _certificate(directory: DataDirectory, now: datetime) -> Iterator[Fact]:
    """Yield the certificate that expires next, if there is any."""
    try:
        first = min(certificates_in(directory), key=lambda each: each.expiry, default=None)
    except SetupError as error:
        yield Fact("Certificate", str(error), {"file": None, "expires": None})
        return
    if first:
        days = (first.expiry - now).days
        when = f"expires in {days} day{'s' * (days != 1)}, on" if days >= 0 else "has EXPIRED, on"
        warning = "SOON: " if 0 <= days < _FEW_DAYS else ""
        value = {"file": first.file, "expires": str(Time.of(first.expiry))}
        yield Fact("Certificate", f"{warning}{first.file} {when} {first.expiry:%Y-%m-%d}", value)
