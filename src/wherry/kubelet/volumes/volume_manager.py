"""Sets up, mounts and takes down one pod's volumes, as upstream's volume manager does."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    EmptyDirVolumeSource,
    FlexPersistentVolumeSource,
    FlexVolumeSource,
    HostPathVolumeSource,
    NFSVolumeSource,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    ProjectedVolumeSource,
    Secret,
    Volume,
)
from wherry.client.base import Client
from wherry.clock import Clock, stopwatch
from wherry.frozen import Frozen
from wherry.host import mounts
from wherry.kubelet.container.projection import as_projected, project
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import AnyContainer, PodFailure, SyncError, containers_of
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.container_manager import pod_limit
from wherry.kubelet.cri import messages as m
from wherry.kubelet.plugins.calls import warning_if_slow
from wherry.kubelet.plugins.csi import CsiDrivers, CsiUse, CsiVolume, VolumeUse
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.volumes import files, flex, mounter
from wherry.kubelet.volumes.container_mounts import ContainerMounts, ReadyVolume, check_present, failed_mount
from wherry.kubelet.volumes.expansion import Expander
from wherry.metrics import SLOW, Metrics, histogram
from wherry.placement import localpath
from wherry.placement.affinity import selector_matches
from wherry.placement.resources import requests

_REPUBLISH_PERIOD = timedelta(minutes=1)
# The folders under `volumes`, by the names that drivers and backup tools know.
_PROJECTED = {"config_map": "configmap", "secret": "secret", "downward_api": "downward-api", "projected": "projected"}
_KNOWN: tuple[str, ...] = (
    "empty_dir",
    "host_path",
    "persistent_volume_claim",
    "ephemeral",
    "csi",
    "flex_volume",
    "nfs",
    "image",
)
_KNOWN += tuple(_PROJECTED)
_DURATION = histogram(
    "storage_operation_duration_seconds",
    "Time to set up a volume.",
    "operation_name",
    "status",
    "volume_plugin",
    bounds=SLOW,
)


class VolumeHost(Frozen):
    """What volumes need of their node."""

    kubelet: RuntimeHelper
    client: Client
    clock: Clock
    metrics: Metrics
    settings: NodeSettings
    csi: CsiDrivers
    disks: mounter.Disks
    has_selinux: bool
    # Mounts an image by its id, if the runtime cannot be asked to do that itself.
    mount_image: Callable[[str, Path], Awaitable[None]] | None


def plugin_of(volume: Volume) -> str:
    """Return the kind of a pod's volume, as metrics name it. All claims are of one kind."""
    field = next((field for field in _KNOWN if getattr(volume, field)), "empty_dir")
    return f"kubernetes.io/{_PROJECTED.get(field, field.replace('_', '-'))}"


def unknown_volumes(pod: Pod) -> Iterator[PodFailure]:
    for volume in pod.spec.volumes:
        for field, spelled in zip(volume.__struct_fields__, volume.__struct_encode_fields__, strict=True):
            if field not in ("name", *_KNOWN) and getattr(volume, field):
                message = f'volume "{volume.name}" is of the type {spelled}, which wherry lacks: use a CSI driver'
                yield PodFailure("VolumeNotSupported", message)


class VolumeManager:
    def __init__(self, host: VolumeHost, folder: Path, sources: Sources) -> None:
        self._host = host
        self._folder = folder
        self._sources = sources
        self._tokens = Tokens(host.client, host.clock)
        self._driver_tokens = Tokens(host.client, host.clock)  # These are renewed only as a volume is published.
        self._ready: dict[str, ReadyVolume] = {}
        self._csi_uses: dict[str, CsiUse] = {}  # By the pod's name for the volume, as are the next two.
        self._republished: dict[str, CsiUse] = {}  # Those whose drivers have `requiresRepublish`.
        self._expanders: dict[str, Expander] = {}
        self._writing = asyncio.Lock()  # A thread goes on when its task is cancelled, and `release` must wait for it.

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
        target = self._place("kubernetes.io/image", volume)
        if not mounts.is_mounted(target):
            target.mkdir(parents=True, exist_ok=True)
            await self._host.mount_image(image.image, target)
        self._ready[volume] = ReadyVolume(target, is_read_only=True, image=image)

    async def prepare(self, pod: Pod) -> datetime | None:
        """Set up the volumes, and return when one is next due to be brought up to date.

        One volume that fails keeps no other from being brought up to date.
        """
        await self._republish()
        sync_errors = []
        for volume in pod.spec.volumes:
            is_external = volume.persistent_volume_claim or volume.ephemeral or volume.csi or volume.nfs
            if is_external and not _is_used(pod, volume):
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
        if sync_errors:
            raise min(sync_errors, key=lambda sync_error: sync_error.awaits_change)
        republish_at = self._host.clock.now() + _REPUBLISH_PERIOD if self._republished else None
        retries = [await expander.sync() for expander in self._expanders.values()]
        return min(filter(None, (self._tokens.next_renewal(), republish_at, *retries)), default=None)

    async def _republish(self) -> None:
        """Publish again where a driver asks for that. A failure does not hold the pod up, as the volume is there."""
        for name, use in self._republished.items():
            try:
                await self._host.csi.publish(use, stages=False)
            except (Missing, OSError, ApiError) as error:
                self._host.kubelet.events.warn(use.pod, "FailedMount", failed_mount(name, error))

    async def _in_thread(self, work: Callable[[], object]) -> None:
        await self._writing.acquire()
        future = in_own_thread(work)
        future.add_done_callback(lambda _: self._writing.release())
        await asyncio.shield(future)

    def _warning_if_slow(self, pod: Pod, reason: str, awaited: str) -> AbstractContextManager[None]:
        return warning_if_slow(self._host.kubelet, self._host.clock, pod, reason, awaited)

    def _place(self, plugin: str, name: str) -> Path:
        return self._folder / "volumes" / plugin.replace("/", "~") / name

    async def _project(self, pod: Pod, volume: Volume, projected: ProjectedVolumeSource) -> ReadyVolume:
        kind = next(plugin for field, plugin in _PROJECTED.items() if getattr(volume, field))
        path = self._place(f"kubernetes.io/{kind}", volume.name)
        allocatable = self._host.kubelet.allocatable
        content = await project(pod, projected, self._sources, allocatable, self._tokens.get)
        if volume.name not in self._ready:
            mount = None if volume.config_map else partial(mounts.mount_memory, size=allocatable["memory"].value)
            await self._in_thread(partial(_make_folder, path, mount, _group(pod)))
        await self._in_thread(partial(files.publish, path, content, _group(pod)))
        return ReadyVolume(path, is_read_only=True, is_relabelled=True)

    async def _set_up(self, pod: Pod, volume: Volume) -> ReadyVolume:
        if volume.host_path:
            return await self._host_path(volume.host_path)
        if volume.flex_volume:
            return await self._flex(pod, volume.name, volume.flex_volume)
        if volume.csi:
            return await self._csi(pod, volume.name, CsiVolume.inline(pod, volume.name, volume.csi), volume.name)
        if volume.nfs:
            return await self._nfs(pod, volume.name, volume.nfs, (), volume.nfs.read_only)
        if source := volume.persistent_volume_claim:
            claim = await self._sources.get(PersistentVolumeClaim, source.claim_name)
            ready = await self._claimed(pod, volume.name, claim, source.read_only)
            return ready._replace(is_read_only=ready.is_read_only or source.read_only)
        if volume.ephemeral:
            own = await self._sources.get(PersistentVolumeClaim, f"{pod.metadata.name}-{volume.name}")
            if not own.controlled_by or own.controlled_by.uid != pod.metadata.uid:
                raise Missing(f"the claim {own.metadata.name} was not made for this pod")
            return await self._claimed(pod, volume.name, own, read_only=False)
        return await self._empty_dir(pod, volume.name, volume.empty_dir or EmptyDirVolumeSource())

    async def _empty_dir(self, pod: Pod, name: str, source: EmptyDirVolumeSource) -> ReadyVolume:
        path = self._place("kubernetes.io/empty-dir", name)
        mount = None
        if source.medium == "Memory":
            bounds = source.size_limit, pod_limit(pod, "memory"), self._host.kubelet.allocatable["memory"]
            mount = partial(mounts.mount_memory, size=min(filter(None, bounds)).value)
        elif source.medium.partition("-")[0] == "HugePages":
            page_size, size = _huge_pages(pod, source.medium)
            mount = partial(mounts.mount_huge_pages, page_size=page_size, size=size)
        elif source.medium:
            raise OSError(f"an emptyDir has no medium {source.medium}")
        await self._in_thread(partial(_make_folder, path, mount, _group(pod)))
        return ReadyVolume(path, is_relabelled=True)

    async def _host_path(self, source: HostPathVolumeSource) -> ReadyVolume:
        await self._in_thread(partial(files.check_host_path, Path(source.path), source.type))
        return ReadyVolume(Path(source.path))

    async def _claimed(self, pod: Pod, own_name: str, claim: PersistentVolumeClaim, read_only: bool) -> ReadyVolume:
        if claim.status.phase != "Bound" or not claim.spec.volume_name:
            raise Missing(f"the claim {claim.metadata.name} is not bound")
        volume = await self._sources.get(PersistentVolume, claim.spec.volume_name)
        spec = volume.spec
        name = volume.metadata.name
        if not spec.claim_ref or spec.claim_ref.uid != claim.metadata.uid:
            raise Missing(f"the volume {name} is not bound to the claim {claim.metadata.name}")
        if spec.node_affinity:
            own = await self._host.client.get(Node, self._host.settings.name)
            if not selector_matches(spec.node_affinity.required, own):
                raise OSError(f"the nodeAffinity of the volume {name} does not match this node")
        _check_mode(pod, own_name, is_block=spec.volume_mode == "Block")
        if spec.csi:
            ready = await self._csi(pod, own_name, CsiVolume.persistent(spec, spec.csi, read_only), name)
            if not ready.is_read_only:
                host, use = self._host, self._csi_uses[own_name]
                self._expanders[own_name] = Expander(host.client, host.clock, host.kubelet.events, host.csi, use, claim)
            return ready
        if spec.nfs:
            return await self._nfs(pod, name, spec.nfs, spec.mount_options, read_only or spec.nfs.read_only)
        if spec.local:
            return await self._local(pod, volume, Path(spec.local.path), read_only)
        if not (spec.host_path or spec.flex_volume):
            raise OSError(f"the volume {name} is of a type that wherry lacks: use a CSI driver")
        if spec.mount_options:
            raise OSError(f"Kubernetes has no mountOptions for hostPath or Flexvolume, and {name} is such a volume")
        if spec.flex_volume:
            return await self._flex(pod, name, spec.flex_volume)
        assert spec.host_path
        return await self._host_path(spec.host_path)

    async def _nfs(
        self, pod: Pod, name: str, source: NFSVolumeSource, options: tuple[str, ...], read_only: bool
    ) -> ReadyVolume:
        target = self._place("kubernetes.io/nfs", name)
        if not mounts.is_mounted(target):
            target.mkdir(parents=True, exist_ok=True)
            with self._warning_if_slow(pod, "FailedMount", f"the NFS export {mounter.nfs_export(source)}"):
                await mounter.mount_nfs(source, target, (*options, "ro") if read_only else options)
        return ReadyVolume(target, read_only)

    async def _local(self, pod: Pod, volume: PersistentVolume, path: Path, read_only: bool) -> ReadyVolume:
        name = volume.metadata.name
        is_block = volume.spec.volume_mode == "Block"
        if localpath.is_pending(volume):
            raise Missing(f"the folder of the volume {name} is still being made")
        if localpath.is_provisioned(volume) and self._host.settings.local_path_root:
            # The volume may name the data directory of the cluster from which this one was copied.
            path = Path(self._host.settings.local_path_root, path.name)
        await self._in_thread(partial(check_present, path, name))
        is_device = await in_own_thread(path.is_block_device)
        kind = "BlockDevice" if is_block or is_device else "Directory"
        await self._in_thread(partial(files.check_host_path, path, kind))
        if not is_block and (is_device or volume.spec.mount_options):
            return await self._mount_local(pod, volume, path, is_device=is_device, read_only=read_only)
        if not is_block and not read_only:
            await self._apply_group(pod, path)
        return ReadyVolume(path, local_volume=name, is_relabelled=not read_only)

    async def _mount_local(
        self, pod: Pod, volume: PersistentVolume, path: Path, *, is_device: bool, read_only: bool
    ) -> ReadyVolume:
        target = self._place("kubernetes.io/local-volume", volume.metadata.name)
        options = (*volume.spec.mount_options, *(["ro"] if read_only else []))
        fs_type = (volume.spec.local and volume.spec.local.fs_type) or ""

        async def mount() -> bool:
            if not mounts.is_mounted(target):
                target.mkdir(parents=True, exist_ok=True)
                if is_device:
                    await self._host.disks.mount(path, fs_type, target, options)
                else:
                    await mounter.bind(path, target, options)
            return "ro" not in options

        await self._mount_once(pod, target, mount)
        return self._from_driver(target, "ro" in options)

    async def _apply_group(self, pod: Pod, path: Path) -> None:
        if (context := pod.spec.security_context) and context.fs_group is not None:
            lazy = context.fs_group_change_policy == "OnRootMismatch"
            await self._in_thread(partial(files.give_to_group, path, context.fs_group, unless_root_matches=lazy))

    async def _mount_once(self, pod: Pod, target: Path, mount: Callable[[], Awaitable[bool]]) -> None:
        """Mount a volume, and apply `fsGroup` if `mount` says to. Both are done again until both have succeeded."""
        unfinished = self._folder / "unfinished-mounts" / "~".join(target.relative_to(self._folder).parts[1:3])[-200:]
        if mounts.is_mounted(target) and not unfinished.exists():
            return
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        if await mount():
            await self._apply_group(pod, target)
        unfinished.unlink()

    async def _csi(self, pod: Pod, own_name: str, volume: CsiVolume, name: str) -> ReadyVolume:
        target = self._place("kubernetes.io/csi", name) / "mount"
        use = CsiUse(pod, volume, target, self._sources, self._driver_tokens)

        async def publish() -> bool:
            with self._warning_if_slow(pod, "FailedMount", f"the CSI driver {volume.driver} to mount {own_name}"):
                return await self._host.csi.publish(use)

        await self._mount_once(pod, target, publish)
        self._csi_uses[own_name] = use
        if (await use.driver_spec()).requires_republish:
            self._republished[own_name] = use
        return self._from_driver(target, volume.read_only)

    async def _flex(self, pod: Pod, name: str, source: FlexVolumeSource | FlexPersistentVolumeSource) -> ReadyVolume:
        target = self._place(f"flexvolume-{source.driver}", name)
        secret = None
        if source.secret_ref:
            secret = await self._sources.get(
                Secret, source.secret_ref.name, getattr(source.secret_ref, "namespace", "")
            )
            if secret.type != source.driver:
                raise Missing(f"a Flexvolume's Secret must have the type {source.driver}")
        await self._in_thread(partial(target.mkdir, parents=True, exist_ok=True))
        folder = self._host.settings.volume_plugin_dir
        data = secret.data if secret else {}
        await self._mount_once(pod, target, partial(flex.mount, folder, source, pod, target, data))
        return self._from_driver(target, source.read_only)

    def _from_driver(self, target: Path, read_only: bool) -> ReadyVolume:
        """Describe a driver's mount. It can be relabelled only if it can be written, and its files have labels."""
        if read_only or not self._host.has_selinux:
            return ReadyVolume(target, read_only)
        mount = mounts.holder_of(target)
        return ReadyVolume(target, is_relabelled=mount.is_writable and "seclabel" in mount.options)

    def of_container(self, container: AnyContainer) -> ContainerMounts:
        return ContainerMounts(container, self._ready, self._folder, self._host.has_selinux)

    async def measure(self, name: str) -> VolumeUse:
        """Measure a volume that is set up, through its driver if that can. Raises OSError."""
        use = self._csi_uses.get(name)
        if use and self._host.csi.can_measure(use.volume.driver):
            return await self._host.csi.measure(use)
        if name not in self._ready:
            raise OSError("the volume has been taken down")
        return await in_own_thread(partial(_measure, self._ready[name].path))

    async def release(self, pod: Pod) -> None:
        """Take the volumes down.

        It goes by what is on disk, so it also serves for a pod that was deleted while no kubelet ran.
        """
        for kept in (self._csi_uses, self._republished, self._expanders):
            kept.clear()
        volumes = self._folder / "volumes"
        await self._in_thread(partial(mounts.unmount_all, self._folder / "volume-subpaths"))
        for folder in volumes.glob("kubernetes.io~csi/*"):
            awaited = f"the CSI driver {self._host.csi.driver_of(folder / 'mount')} to unmount {folder.name}"
            with self._warning_if_slow(pod, "FailedUnmount", awaited):
                await self._host.csi.unpublish(folder / "mount")
        for target in volumes.glob("flexvolume-*/*"):
            driver = target.parent.name.removeprefix("flexvolume-").replace("~", "/")
            if mounts.is_mounted(target) or any(target.iterdir()):
                await flex.unmount(self._host.settings.volume_plugin_dir, driver, target)
        await self._in_thread(self._clear)
        self._ready.clear()

    def _clear(self) -> None:
        mounts.unmount_all(self._folder)
        # A mount that was given up on may still arrive. It cannot once its empty target is gone.
        for target in (*self._folder.glob("volumes/kubernetes.io~csi/*/mount"), *self._folder.glob("volumes/*/*")):
            with suppress(OSError):
                target.rmdir()
        for name in ("volume-subpaths", "volumes"):
            mounts.remove_tree(self._folder / name)


def _is_used(pod: Pod, volume: Volume) -> bool:
    mounted = (mount.name for each in containers_of(pod) for mount in each.volume_mounts)
    mapped = (device.name for each in containers_of(pod) for device in each.volume_devices)
    return volume.name in mounted or volume.name in mapped


def _check_mode(pod: Pod, name: str, *, is_block: bool) -> None:
    for container in containers_of(pod):
        if name in (use.name for use in (container.volume_mounts if is_block else container.volume_devices)):
            mode, place = ("Block", "volumeMounts") if is_block else ("Filesystem", "volumeDevices")
            raise Missing(f"volume {name} has volumeMode {mode}, but is specified in {place}")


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
