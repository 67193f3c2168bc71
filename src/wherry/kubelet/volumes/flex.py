"""Attaches and mounts volumes by calling Flexvolume drivers."""

import asyncio
import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from wherry.api.types.core import FlexPersistentVolumeSource, FlexVolumeSource, Pod
from wherry.api.values import Json
from wherry.files import write_private
from wherry.host import mounts
from wherry.host.processes import run
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.volumes import mounter

FlexSource = FlexVolumeSource | FlexPersistentVolumeSource


class _NotSupported(OSError):
    """A driver leaves a step to the node."""


class FlexDrivers:
    """One node's Flexvolume drivers. Each method raises OSError, and is safe to repeat.

    The node attaches a volume itself, as upstream's kubelet does without `enableControllerAttachDetach`.
    """

    def __init__(self, programs: str, kubelet_folder: Path, node: str, disks: mounter.Disks) -> None:
        self._programs = programs
        self._folder = kubelet_folder / "plugins/kubernetes.io/flexvolume"
        self._node = node
        self._disks = disks
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def _call(self, driver: str, *arguments: str | Path) -> Json:
        vendor, _, name = driver.rpartition("/")
        program = Path(self._programs, f"{vendor.replace('/', '~')}~{name}" if vendor else name, name)
        if not os.access(program, os.X_OK) or ".." in driver.split("/"):
            raise OSError(f"the Flexvolume driver {driver} is not installed as {program}")
        outcome = await run(program, *arguments, timeout=120)
        try:
            reply = dict(json.loads(outcome.output))
        except (ValueError, TypeError):
            raise OSError(f"{driver} {arguments[0]} gave no JSON: {outcome.errors}") from None
        if (status := reply.get("status")) != "Success":
            kind = _NotSupported if status == "Not supported" else OSError
            raise kind(f"{driver} {arguments[0]}: {status}: {reply.get('message', outcome.errors)}")
        return reply

    async def _offer(self, driver: str, *arguments: str | Path) -> Json:
        """Make a call that a driver need not support, and return None if it does not."""
        try:
            return await self._call(driver, *arguments)
        except _NotSupported:
            return None

    def _device_mount(self, driver: str, name: str) -> Path:
        return self._folder / driver.lstrip("/") / "mounts" / name

    def _users(self, driver: str, name: str) -> Path:
        """Return the folder that has a file for each pod that uses an attached volume, with the volume's options."""
        return self._folder / driver.lstrip("/") / "users" / name

    async def mount(
        self, source: FlexSource, pod: Pod, target: Path, secret: Mapping[str, bytes], *, read_only: bool
    ) -> bool:
        """Mount a volume, and tell whether the node is to apply `fsGroup`."""
        driver, name = source.driver, target.name
        features = (await self._call(driver, "init")).get("capabilities") or {}
        if not isinstance(features, dict):
            raise OSError(f"{driver} init gave capabilities that are not an object")
        attaches = features.get("attach", True)
        async with self._locks.setdefault((driver, name), asyncio.Lock()):
            if attaches:
                await self._attach(source, name, pod.metadata.uid)
            options = _options(source, name, _of_pod(pod, secret), read_only=read_only)
            if not mounts.is_mounted(target):
                try:
                    await self._call(driver, "mount", target, options)
                except _NotSupported:
                    if not attaches:
                        raise
                    await mounter.bind(self._device_mount(driver, name), target, ("ro",) if read_only else ())
        return bool(features.get("fsGroup", True)) and not read_only

    async def _attach(self, source: FlexSource, name: str, uid: str) -> None:
        """Attach a volume, and mount its device once for all the node's pods."""
        driver = source.driver
        options = _options(source, name, {}, read_only=source.read_only)
        users = self._users(driver, name)
        if any(user.read_text() != options for user in users.glob("[!.]*")):
            raise OSError(f"{driver} knows a volume by its name, and another pod has a different one named {name}")
        users.mkdir(parents=True, exist_ok=True)
        write_private(users / uid, options.encode())
        if mounts.is_mounted(folder := self._device_mount(driver, name)):
            return
        device = _device_in(await self._offer(driver, "attach", options, self._node))
        device = _device_in(await self._offer(driver, "waitforattach", device, options)) or device
        folder.mkdir(parents=True, exist_ok=True)
        if await self._offer(driver, "mountdevice", folder, device, options):
            return
        if not device.startswith("/"):
            raise OSError(f"{driver} neither mounts its device nor gives the path of one")
        await self._disks.mount(Path(device), source.fs_type, folder, ("ro",) if source.read_only else ())

    async def unmount(self, driver: str, uid: str, target: Path) -> None:
        """Unmount a pod's volume, and detach it if no other pod of the node uses it."""
        name = target.name
        async with self._locks.setdefault((driver, name), asyncio.Lock()):
            if mounts.is_mounted(target) or _has_files(target):
                await self._unmount(driver, "unmount", target)
            users = self._users(driver, name)
            if list(users.glob("[!.]*")) != [users / uid]:
                (users / uid).unlink(missing_ok=True)
                return
            if mounts.is_mounted(folder := self._device_mount(driver, name)):
                await self._unmount(driver, "unmountdevice", folder)
            await self._offer(driver, "detach", name, self._node)
            (users / uid).unlink()
            for emptied in (folder, users):
                with suppress(OSError):
                    emptied.rmdir()

    async def _unmount(self, driver: str, step: str, folder: Path) -> None:
        if not await self._offer(driver, step, folder):
            await in_own_thread(partial(mounts.unmount_all, folder))
        if mounts.is_mounted(folder):
            raise OSError(f"{driver} {step} says that it has unmounted {folder}, and has not")


def _has_files(folder: Path) -> bool:
    return any(folder.iterdir())


def _device_in(reply: Json) -> str:
    return str(reply.get("device") or "") if reply else ""


def _of_pod(pod: Pod, secret: Mapping[str, bytes]) -> dict[str, str]:
    group = pod.spec.security_context.fs_group if pod.spec.security_context else None
    return {
        "pod.name": pod.metadata.name,
        "pod.namespace": pod.metadata.namespace,
        "pod.uid": pod.metadata.uid,
        "serviceAccount.name": pod.spec.service_account_name,
        **({} if group is None else {"mounterArgs.FsGroup": str(group)}),
        **{f"secret/{key}": base64.b64encode(value).decode() for key, value in secret.items()},
    }


def _options(source: FlexSource, name: str, more: Mapping[str, str], *, read_only: bool) -> str:
    standard = {"fsType": source.fs_type, "readwrite": "ro" if read_only else "rw", "pvOrVolumeName": name, **more}
    options = {**source.options, **{f"kubernetes.io/{key}": value for key, value in standard.items()}}
    return json.dumps(options, sort_keys=True)
