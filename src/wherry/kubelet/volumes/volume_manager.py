"""Sets up, mounts and takes down one pod's volumes, as upstream's volume manager does."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    EmptyDirVolumeSource,
    Pod,
    ProjectedVolumeSource,
    Volume,
)
from wherry.clock import stopwatch
from wherry.host import mounts
from wherry.kubelet.container.projection import as_projected, project
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import AnyContainer, PodFailure, SyncError, containers_of
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.container_manager import pod_limit
from wherry.kubelet.cri import messages as m
from wherry.kubelet.plugins.csi import VolumeUse
from wherry.kubelet.volumes import external, files
from wherry.kubelet.volumes.container_mounts import ContainerMounts, ReadyVolume, failed_mount
from wherry.kubelet.volumes.pod_folder import PodFolder, VolumeHost
from wherry.metrics import SLOW, counter, histogram
from wherry.placement.resources import requests

# The folders under `volumes`, by the names that drivers and backup tools know.
_PROJECTED = {"config_map": "configmap", "secret": "secret", "downward_api": "downward-api", "projected": "projected"}
_KNOWN = ("empty_dir", "image", *_PROJECTED, *external.KINDS)
_ERRORS = counter("storage_operation_errors_total", "Failures to set up a volume.", "operation_name", "volume_plugin")
_DURATION = histogram(
    "storage_operation_duration_seconds",
    "Time to set up a volume.",
    "operation_name",
    "status",
    "volume_plugin",
    bounds=SLOW,
)


def plugin_of(volume: Volume) -> str:
    """Return the kind of a pod's volume, as metrics name it. All claims are of one kind."""
    field = next((field for field in _KNOWN if getattr(volume, field)), "empty_dir")
    return f"kubernetes.io/{_PROJECTED.get(field, field.replace('_', '-'))}"


def unknown_volumes(pod: Pod) -> Iterator[PodFailure]:
    for volume in pod.spec.volumes:
        for field, spelled in zip(volume.__struct_fields__, volume.__struct_encode_fields__, strict=True):
            if field not in ("name", *_KNOWN) and getattr(volume, field):
                message = f'volume "{volume.name}" is of the type {spelled}, whose driver Kubernetes has removed'
                yield PodFailure("VolumeNotSupported", f"{message}: use a CSI volume")


class VolumeManager:
    def __init__(self, host: VolumeHost, folder: Path, sources: Sources) -> None:
        self._host = host
        self._folder = PodFolder(folder, has_selinux=host.has_selinux)
        self._sources = sources
        self._tokens = Tokens(host.client, host.clock)
        self._external = external.ExternalVolumes(host, self._folder, sources)
        self._ready: dict[str, ReadyVolume] = {}

    def path_of(self, name: str) -> Path | None:
        ready = self._ready.get(name)
        return ready.path if ready and not ready.image else None

    def has(self, name: str) -> bool:
        return name in self._ready

    async def read_file(self, volume: str, path: str) -> bytes:
        if volume not in self._ready:
            raise OSError("the pod has no such volume")
        return await asyncio.to_thread(files.read_beneath, self._ready[volume].path, path)

    async def use_image(self, volume: str, image: m.ImageSpec) -> None:
        """Make an image that the node has into a volume. One that is already mounted stays for the pod's life."""
        if not self._host.mount_image:
            self._ready[volume] = ReadyVolume(Path(), is_read_only=True, image=image)
            return
        target = self._folder.place("kubernetes.io/image", volume)
        if not mounts.is_mounted(target):
            target.mkdir(parents=True, exist_ok=True)
            await self._host.mount_image(image.image, target)
        self._ready[volume] = ReadyVolume(target, is_read_only=True, image=image)

    async def prepare(self, pod: Pod) -> datetime | None:
        """Set up the volumes, and return when one is next due to be brought up to date.

        One volume that fails keeps no other from being brought up to date.
        """
        await self._external.republish()
        sync_errors = []
        for volume in pod.spec.volumes:
            if not _is_needed(pod, volume):
                continue
            is_new, began = not (volume.name in self._ready or volume.image), stopwatch()
            try:
                if projected := as_projected(volume):
                    self._ready[volume.name] = await self._project(pod, volume, projected)
                elif volume.name not in self._ready and not volume.image:  # An image comes with its container's.
                    self._ready[volume.name] = await self._set_up(pod, volume)
            except (Missing, OSError, ApiError) as error:
                only_waits = isinstance(error, Missing) and volume.name not in self._ready
                sync_errors.append(SyncError("FailedMount", failed_mount(volume.name, error), awaits_change=only_waits))
            if is_new:
                status = "success" if volume.name in self._ready else "fail-unknown"
                self._host.metrics.observe(_DURATION, stopwatch() - began, "volume_mount", status, plugin_of(volume))
                self._host.metrics.add(_ERRORS, "volume_mount", plugin_of(volume), amount=int(status != "success"))
        drivers_due = await self._external.expand()
        if sync_errors:
            raise min(sync_errors, key=lambda sync_error: sync_error.awaits_change)
        return min(filter(None, (self._tokens.next_renewal(), drivers_due)), default=None)

    async def _project(self, pod: Pod, volume: Volume, projected: ProjectedVolumeSource) -> ReadyVolume:
        kind = next(plugin for field, plugin in _PROJECTED.items() if getattr(volume, field))
        path = self._folder.place(f"kubernetes.io/{kind}", volume.name)
        allocatable = self._host.kubelet.allocatable
        content = await project(pod, projected, self._sources, allocatable, self._tokens.get)
        if volume.name not in self._ready:
            mount = None if volume.config_map else partial(mounts.mount_memory, size=allocatable["memory"].value)
            await self._folder.in_thread(partial(_make_folder, path, mount, _group(pod)))
        await self._folder.in_thread(partial(files.publish, path, content, _group(pod)))
        return ReadyVolume(path, is_read_only=True, is_relabelled=True)

    async def _set_up(self, pod: Pod, volume: Volume) -> ReadyVolume:
        if _is_external(volume):
            return await self._external.set_up(pod, volume)
        return await self._empty_dir(pod, volume.name, volume.empty_dir or EmptyDirVolumeSource())

    async def _empty_dir(self, pod: Pod, name: str, source: EmptyDirVolumeSource) -> ReadyVolume:
        path = self._folder.place("kubernetes.io/empty-dir", name)
        mount = None
        if source.medium == "Memory":
            bounds = source.size_limit, pod_limit(pod, "memory"), self._host.kubelet.allocatable["memory"]
            mount = partial(mounts.mount_memory, size=min(filter(None, bounds)).value)
        elif source.medium.partition("-")[0] == "HugePages":
            page_size, size = _huge_pages(pod, source.medium)
            mount = partial(mounts.mount_huge_pages, page_size=page_size, size=size)
        elif source.medium:
            raise OSError(f"an emptyDir has no medium {source.medium}")
        await self._folder.in_thread(partial(_make_folder, path, mount, _group(pod)))
        return ReadyVolume(path, is_relabelled=True)

    async def check_answering(self, pod: Pod, container: AnyContainer) -> None:
        """Wait until a container's outside filesystems answer. One that hangs would hold the runtime up, unnamed."""
        mounted = {mount.name for mount in container.volume_mounts}
        for volume in pod.spec.volumes:
            ready = self._ready.get(volume.name) if volume.name in mounted and _is_external(volume) else None
            if not ready or not ready.path.is_relative_to(self._folder.path):
                continue
            use = self._external.csi_uses.get(volume.name)
            awaited = f"the filesystem of {volume.name}" + (f", from the CSI driver {use.volume.driver}" if use else "")
            try:
                with self._host.warning_if_slow(pod, "FailedMount", awaited), suppress(PermissionError):
                    await in_own_thread(partial(os.statvfs, ready.path))
            except OSError as error:
                raise SyncError("FailedMount", f"Cannot use {awaited}: {error.strerror}") from None

    def of_container(self, container: AnyContainer) -> ContainerMounts:
        return ContainerMounts(container, self._ready, self._folder.path, self._host.has_selinux)

    async def measure(self, name: str) -> VolumeUse:
        """Measure a volume that is set up, through its driver if that can. Raises OSError."""
        use = self._external.csi_uses.get(name)
        if use and self._host.csi.can_measure(use.volume.driver):
            return await self._host.csi.measure(use)
        if name not in self._ready:
            raise OSError("the volume has been taken down")
        return await in_own_thread(partial(_measure, self._ready[name].path))

    async def release(self, pod: Pod) -> None:
        """Take the volumes down.

        It goes by what is on disk, so it also serves for a pod that was deleted while no kubelet ran.
        """
        await self._folder.unpin_sub_paths()
        await self._external.unmount(pod)
        await self._folder.clear()
        await self._host.luns.release(pod.metadata.uid)
        self._host.reservations.release(self._folder.path)
        self._ready.clear()


def _is_external(volume: Volume) -> bool:
    return any(getattr(volume, kind) for kind in external.KINDS)


def _is_needed(pod: Pod, volume: Volume) -> bool:
    """Tell whether to set a volume up. Outside storage that no container uses is left to others."""
    if volume.host_path or not _is_external(volume):
        return True
    mounted = (mount.name for each in containers_of(pod) for mount in each.volume_mounts)
    mapped = (device.name for each in containers_of(pod) for device in each.volume_devices)
    return volume.name in mounted or volume.name in mapped


def _measure(path: Path) -> VolumeUse:
    if not path.is_dir():
        raise OSError("a block device has no filesystem of ours")
    found = os.statvfs(path)
    blocks = found.f_blocks, found.f_bavail, found.f_blocks - found.f_bfree
    sizes = (count * found.f_frsize for count in blocks)
    return VolumeUse._make((*sizes, found.f_files, found.f_ffree, found.f_files - found.f_ffree))


def _huge_pages(pod: Pod, medium: str) -> tuple[int, int]:
    """Return the size of a page, and how many bytes of them the pod has, for an emptyDir of that medium."""
    named = ((name.partition("-"), milli // 1000) for name, milli in requests(pod).items())
    held = {Quantity.parse(size).value: amount for (kind, _, size), amount in named if kind == "hugepages" and amount}
    if size := medium.partition("-")[2]:
        try:
            held = {page: amount for page, amount in held.items() if page == Quantity.parse(size).value}
        except ValueError:
            held = {}
    if len(held) != 1:
        raise Missing(f"an emptyDir with the medium {medium} needs a pod that requests one such size of huge pages")
    return held.popitem()


def _group(pod: Pod) -> int | None:
    return pod.spec.security_context.fs_group if pod.spec.security_context else None


def _make_folder(path: Path, mount: Callable[[Path], None] | None, group: int | None) -> None:
    """Make a volume's folder, on disk unless there is a `mount`. One that is there keeps its content."""
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    if mount and not path.is_mount():
        mount(path)
    elif not is_new and any(path.iterdir()):
        return
    path.chmod(0o1777 if mount else 0o777)
    if group is not None:
        files.give_to_group(path, group)
