"""Finds the block devices of iSCSI and Fibre Channel volumes, and lets go of them after their last pod."""

import asyncio
import errno
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec

from wherry.api.types.core import FCVolumeSource
from wherry.files import write_private
from wherry.host.processes import output_of
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.volumes import iscsi
from wherry.placement.volumes import LunSource, lun_name
from wherry.tasks import Tasks

_LINKS = Path("/dev/disk")
_BLOCK_DEVICES = Path("/sys/block")
_LOOKS, _LOOK_SECONDS = 50, 0.2  # udev makes a device's links a moment after the kernel has found it.


class _Lun(msgspec.Struct):
    pods: list[str] = []
    sessions: list[iscsi.Session] = []
    devices: list[str] = []  # One for each path.


class _State(msgspec.Struct):
    luns: dict[str, _Lun] = {}  # By unique name.
    own_sessions: list[iscsi.Session] = []  # Any other was there before, and so is someone else's to end.


class Luns:
    """One node's LUNs. It keeps on disk who uses them, and raises OSError."""

    def __init__(self, tasks: Tasks, kubelet: RuntimeHelper, file: Path) -> None:
        self._tasks = tasks
        self._kubelet = kubelet
        self._file = file
        self._state = _State()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # By target, as LUNs share one.
        with suppress(FileNotFoundError):
            self._state = msgspec.json.decode(file.read_bytes(), type=_State)

    def in_use(self) -> tuple[str, ...]:
        return tuple(sorted(self._state.luns))

    def _save(self) -> None:
        write_private(self._file, msgspec.json.encode(self._state))
        self._kubelet.machine_changed()

    def _lock(self, name: str, sessions: Sequence[iscsi.Session]) -> asyncio.Lock:
        return self._locks.setdefault(sessions[0].iqn if sessions else name, asyncio.Lock())

    async def reserve(self, uid: str, source: LunSource) -> None:
        """Count a pod among a LUN's users, so that the Node lists that as in use."""
        name = lun_name(source)
        sessions = [] if isinstance(source, FCVolumeSource) else list(iscsi.sessions_of(source))
        async with self._lock(name, sessions):
            lun = self._state.luns.setdefault(name, _Lun())
            if uid not in lun.pods:
                lun.pods.append(uid)
                lun.sessions = list(dict.fromkeys([*lun.sessions, *sessions]))
                self._save()

    async def device_of(self, source: LunSource, secret: Mapping[str, bytes]) -> Path:
        """Return the device of a LUN that is reserved: that of multipath, if it has taken the paths."""
        name = lun_name(source)
        lun = self._state.luns[name]
        async with self._lock(name, lun.sessions):
            if isinstance(source, FCVolumeSource):
                links = [f"by-path/*-fc-0x{wwn.lower()}-lun-{source.lun}" for wwn in source.target_wwns]
                links += [f"by-id/scsi-{wwid}" for wwid in source.wwids]
                if not _devices_at(links):
                    await in_own_thread(_scan_fibre_channel)
            else:
                links = [
                    f"by-path/*{link}" for each in await self._log_in(source, secret) for link in each.links(source.lun)
                ]
            for _ in range(_LOOKS):
                if devices := _devices_at(links):
                    lun.devices = list(map(str, devices))
                    self._save()
                    return _multipath_of(devices) or devices[0]
                await self._tasks.sleep(_LOOK_SECONDS)
        raise OSError(f"no device has appeared at {_LINKS / links[0]}")

    async def _log_in(self, source: iscsi.IscsiSource, secret: Mapping[str, bytes]) -> list[iscsi.Session]:
        """Log in at every portal that answers, of which there must be one."""
        live, errors = [], []
        for session in iscsi.sessions_of(source):
            try:
                is_new = await session.log_in(source, secret)
            except OSError as error:
                errors.append(str(error))
                continue
            live.append(session)
            if is_new and session not in self._state.own_sessions:
                self._state.own_sessions.append(session)
                self._save()
        if not live:
            raise OSError("; ".join(dict.fromkeys(errors)))
        return live

    async def release(self, uid: str) -> None:
        """Let go of the LUNs of a pod that has unmounted them. It is safe to repeat."""
        for name, lun in [each for each in self._state.luns.items() if uid in each[1].pods]:
            async with self._lock(name, lun.sessions):
                if lun.pods == [uid]:
                    await self._detach(lun)
                    del self._state.luns[name]
                lun.pods.remove(uid)
                self._save()

    async def _detach(self, lun: _Lun) -> None:
        others = [each for each in self._state.luns.values() if each is not lun]
        devices = [Path(each) for each in lun.devices if all(each not in other.devices for other in others)]
        multipath = _multipath_of(devices)
        for device in [multipath] if multipath else devices:
            await in_own_thread(partial(_check_unused, device))
        if multipath:
            await output_of("multipath", "-f", multipath)
        for session in lun.sessions:
            if session in self._state.own_sessions and all(session not in other.sessions for other in others):
                await session.log_out()
                self._state.own_sessions.remove(session)


def _devices_at(patterns: Sequence[str]) -> list[Path]:
    """Return the devices of these links. Only the first star of a pattern is one, as the rest is a user's text."""
    found: dict[Path, None] = {}
    for pattern in patterns:
        folder, _, name = pattern.partition("/")
        for link in sorted((_LINKS / folder).glob("*")):
            if link.name == name or (name.startswith("*") and link.name.endswith(name[1:])):
                found[link.resolve()] = None
    return list(found)


def _multipath_of(devices: Sequence[Path]) -> Path | None:
    holders = (each for device in devices for each in (_BLOCK_DEVICES / device.name).glob("holders/dm-*"))
    maps = (each for each in holders if (each / "dm/uuid").read_text().startswith("mpath-"))
    return next((Path("/dev", each.name) for each in maps), None)


def _scan_fibre_channel() -> None:
    for adapter in Path("/sys/class/fc_host").glob("host*"):
        Path("/sys/class/scsi_host", adapter.name, "scan").write_text("- - -")


def _check_unused(device: Path) -> None:
    """Refuse a device whose filesystem is still mounted somewhere, since the next node would then share it."""
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise OSError(f"{device} is still mounted somewhere on the node") from None
