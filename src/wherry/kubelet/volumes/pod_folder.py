"""What every kind of volume needs of its node, and of its pod's folder there."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.client.base import Client
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.host import mounts
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.plugins.calls import warning_if_slow
from wherry.kubelet.plugins.csi import CsiDrivers
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.volumes import files
from wherry.kubelet.volumes.container_mounts import ReadyVolume
from wherry.kubelet.volumes.flex import FlexDrivers
from wherry.kubelet.volumes.luns import Luns
from wherry.kubelet.volumes.mounter import Disks
from wherry.kubelet.volumes.reservations import Reservations
from wherry.metrics import Metrics


class VolumeHost(Frozen, kw_only=True):
    kubelet: RuntimeHelper
    client: Client
    clock: Clock
    metrics: Metrics
    settings: NodeSettings
    csi: CsiDrivers
    disks: Disks
    luns: Luns
    flex: FlexDrivers
    reservations: Reservations
    has_selinux: bool
    # Mounts an image by its id, if the runtime cannot be asked to do that itself.
    mount_image: Callable[[str, Path], Awaitable[None]] | None

    def in_use(self) -> tuple[str, ...]:
        return (*self.csi.in_use(), *self.luns.in_use(), *self.reservations.in_use())

    def warning_if_slow(self, pod: Pod, reason: str, awaited: str) -> AbstractContextManager[None]:
        return warning_if_slow(self.kubelet, self.clock, pod, reason, awaited)


class PodFolder:
    def __init__(self, path: Path, *, has_selinux: bool) -> None:
        self.path = path
        self._has_selinux = has_selinux
        self._writing = asyncio.Lock()  # A thread goes on when its task is cancelled, and `clear` must wait for it.

    def place(self, plugin: str, name: str) -> Path:
        return self.path / "volumes" / plugin.replace("/", "~") / name

    async def in_thread(self, work: Callable[[], object]) -> None:
        await self._writing.acquire()
        future = in_own_thread(work)
        future.add_done_callback(lambda _: self._writing.release())
        await asyncio.shield(future)

    async def apply_group(self, pod: Pod, path: Path) -> None:
        if (context := pod.spec.security_context) and context.fs_group is not None:
            lazy = context.fs_group_change_policy == "OnRootMismatch"
            await self.in_thread(partial(files.give_to_group, path, context.fs_group, unless_root_matches=lazy))

    async def mount_once(
        self, pod: Pod, target: Path, mount: Callable[[], Awaitable[bool]], *, read_only: bool
    ) -> ReadyVolume:
        """Mount a volume, and apply `fsGroup` if `mount` says to. Both are done again until both have succeeded."""
        unfinished = self.path / "unfinished-mounts" / "~".join(target.relative_to(self.path).parts[1:3])[-200:]
        if unfinished.exists() or not mounts.is_mounted(target):
            unfinished.parent.mkdir(parents=True, exist_ok=True)
            unfinished.touch()
            if await mount():
                await self.apply_group(pod, target)
            unfinished.unlink()
        if read_only or not self._has_selinux:
            return ReadyVolume(target, read_only)
        holder = mounts.holder_of(target)  # It can be relabelled only if it can be written, and its files have labels.
        return ReadyVolume(target, is_relabelled=holder.is_writable and "seclabel" in holder.options)

    async def unpin_sub_paths(self) -> None:
        await self.in_thread(partial(mounts.unmount_all, self.path / "volume-subpaths"))

    async def clear(self) -> None:
        """Unmount whatever is left, and delete the volumes' folders."""
        await self.in_thread(self._clear)

    def _clear(self) -> None:
        mounts.unmount_all(self.path)
        # A mount that was given up on may still arrive. It cannot once its empty target is gone.
        for target in (*self.path.glob("volumes/kubernetes.io~csi/*/mount"), *self.path.glob("volumes/*/*")):
            with suppress(OSError):
                target.rmdir()
        for name in ("volume-subpaths", "volumes"):
            mounts.remove_tree(self.path / name)
