"""Mounts NFS exports, folders and block devices with the machine's own `mount`, which knows every option."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from wherry.api.types.core import NFSVolumeSource
from wherry.host.processes import output_of, run
from wherry.kubelet.container.threads import in_own_thread

_MOUNT_SECONDS = 150  # Longer than `mount.nfs` goes on trying, so that it gets to say what is wrong.
_NOTHING_FOUND = 2  # An exit code of blkid.
_NFS_HINT = "The node needs NFS in its kernel, and `mount.nfs`, which is in the package nfs-common or nfs-utils"


async def _mount(kind: str, source: str | Path, target: Path, options: Sequence[str]) -> None:
    if str(source).startswith("-"):  # A helper of `mount` would read it as a flag.
        raise OSError(f"{str(source)!r} cannot be mounted")
    flags = ("-o", ",".join(options)) if options else ()
    await output_of("mount", "-t", kind, *flags, "--source", source, "--target", target, timeout=_MOUNT_SECONDS)


def nfs_export(source: NFSVolumeSource) -> str:
    is_bare_ipv6 = ":" in source.server and not source.server.startswith("[")
    return f"[{source.server}]:{source.path}" if is_bare_ipv6 else f"{source.server}:{source.path}"


async def mount_nfs(source: NFSVolumeSource, target: Path, options: Sequence[str]) -> None:
    try:
        await _mount("nfs", nfs_export(source), target, options)
    except OSError as error:
        lacks_nfs = re.search("helper program|unknown filesystem|No such device", str(error))
        hint = f" {_NFS_HINT}" if lacks_nfs else ""
        raise OSError(f"cannot mount the NFS export {nfs_export(source)}: {error}{hint}") from None


async def bind(folder: Path, target: Path, options: Sequence[str]) -> None:
    await _mount("none", folder, target, ("bind", *options))


class Disks:
    """Mounts the filesystems of one node's block devices."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def mount(self, device: Path, fs_type: str, target: Path, options: Sequence[str]) -> None:
        """Mount a device, after making a filesystem if it holds nothing that `blkid` knows."""
        if not re.fullmatch("[a-z0-9]*", fs_type):
            raise OSError(f"{fs_type!r} is not a type of filesystem")
        device = await in_own_thread(device.resolve)
        async with self._locks.setdefault(device, asyncio.Lock()):
            if await _is_blank(device):
                if "ro" in options:
                    raise OSError(f"{device} has no filesystem, and is read-only")
                await output_of(f"mkfs.{fs_type or 'ext4'}", device, timeout=None)
            await _mount(fs_type or "auto", device, target, options)


async def _is_blank(device: Path) -> bool:
    await in_own_thread(partial(_read_start, device))  # blkid finds nothing, too, on a device that cannot be read.
    probe = await run("blkid", "--probe", device)
    if probe.code not in (0, _NOTHING_FOUND) or probe.errors:
        raise OSError(f"cannot tell what {device} holds: {probe.errors}")
    return probe.code == _NOTHING_FOUND


def _read_start(device: Path) -> None:
    with device.open("rb") as file:
        file.read(2**20)
