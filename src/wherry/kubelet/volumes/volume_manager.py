"""Sets up, mounts and takes down one pod's volumes, as upstream's volume manager does."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.core import (
    EmptyDirVolumeSource,
    FlexPersistentVolumeSource,
    FlexVolumeSource,
    HostPathVolumeSource,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    ProjectedVolumeSource,
    Secret,
    Volume,
    VolumeMount,
)
from wherry.client.base import Client
from wherry.clock import Clock, stopwatch
from wherry.frozen import Frozen
from wherry.host import mounts
from wherry.kubelet.container.environment import sub_path_failure, sub_path_of
from wherry.kubelet.container.projection import as_projected, project
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import AnyContainer, PodFailure, SyncError
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.container_manager import pod_limit
from wherry.kubelet.cri import messages as m
from wherry.kubelet.plugins.csi import CsiDrivers, CsiUse, CsiVolume
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.volumes import files, flex
from wherry.metrics import SLOW, Metrics, histogram
from wherry.placement import localpath
from wherry.placement.affinity import selector_matches

_REPUBLISH_PERIOD = timedelta(minutes=1)
_PROPAGATIONS = {None: 0, "None": 0, "HostToContainer": 1, "Bidirectional": 2}
# The folders under `volumes`, by the names that drivers and backup tools know.
_PROJECTED = {"config_map": "configmap", "secret": "secret", "downward_api": "downward-api", "projected": "projected"}
_KNOWN = ("empty_dir", "host_path", "persistent_volume_claim", "ephemeral", "csi", "flex_volume", "image", *_PROJECTED)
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
    has_selinux: bool
    # Mounts an image by its id, if the runtime cannot be asked to do that itself.
    mount_image: Callable[[str, Path], Awaitable[None]] | None


class _Ready(NamedTuple):
    path: Path
    is_read_only: bool = False
    local_volume: str = ""  # The PersistentVolume whose folder it is.
    is_relabelled: bool = False  # Whether it gets the pod's SELinux label.
    image: m.ImageSpec | None = None  # If it is an image's. Without `mount_image`, it has no path.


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
        self._ready: dict[str, _Ready] = {}
        self._republished: dict[str, CsiUse] = {}  # The volumes whose drivers have `requiresRepublish`.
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
            self._ready[volume] = _Ready(Path(), is_read_only=True, image=image)
            return
        target = self._place("kubernetes.io/image", volume)
        if not mounts.is_mounted(target):
            target.mkdir(parents=True, exist_ok=True)
            await self._host.mount_image(image.image, target)
        self._ready[volume] = _Ready(target, is_read_only=True, image=image)

    async def prepare(self, pod: Pod) -> datetime | None:
        """Set up the volumes, and return when one is next due to be brought up to date.

        One volume that fails keeps no other from being brought up to date.
        """
        await self._republish()
        sync_errors = []
        for volume in pod.spec.volumes:
            is_new, began = not (volume.name in self._ready or volume.image), stopwatch()
            try:
                if projected := as_projected(volume):
                    self._ready[volume.name] = await self._project(pod, volume, projected)
                elif volume.name not in self._ready and not volume.image:  # An image comes with its container's.
                    self._ready[volume.name] = await self._set_up(pod, volume)
            except (Missing, OSError, ApiError) as error:
                only_waits = isinstance(error, Missing) and volume.name not in self._ready
                sync_errors.append(
                    SyncError("FailedMount", _failed_mount(volume.name, error), awaits_change=only_waits)
                )
            if is_new:
                status = "success" if volume.name in self._ready else "fail-unknown"
                self._host.metrics.observe(_DURATION, stopwatch() - began, "volume_mount", status, plugin_of(volume))
        if sync_errors:
            raise min(sync_errors, key=lambda sync_error: sync_error.awaits_change)
        republish_at = self._host.clock.now() + _REPUBLISH_PERIOD if self._republished else None
        return min(filter(None, (self._tokens.next_renewal(), republish_at)), default=None)

    async def _republish(self) -> None:
        """Publish again where a driver asks for that. A failure does not hold the pod up, as the volume is there."""
        for name, use in self._republished.items():
            try:
                await self._host.csi.publish(use, stages=False)
            except (Missing, OSError, ApiError) as error:
                self._host.kubelet.events.warn(use.pod, "FailedMount", _failed_mount(name, error))

    async def _in_thread(self, work: Callable[[], object]) -> None:
        await self._writing.acquire()
        future = asyncio.get_running_loop().run_in_executor(None, work)
        future.add_done_callback(lambda _: self._writing.release())
        await asyncio.shield(future)

    def _place(self, plugin: str, name: str) -> Path:
        return self._folder / "volumes" / plugin.replace("/", "~") / name

    async def _project(self, pod: Pod, volume: Volume, projected: ProjectedVolumeSource) -> _Ready:
        kind = next(plugin for field, plugin in _PROJECTED.items() if getattr(volume, field))
        path = self._place(f"kubernetes.io/{kind}", volume.name)
        allocatable = self._host.kubelet.allocatable
        content = await project(pod, projected, self._sources, allocatable, self._tokens.get)
        if volume.name not in self._ready:
            size = 0 if volume.config_map else allocatable["memory"].value
            await self._in_thread(partial(_make_folder, path, size, _group(pod)))
        await self._in_thread(partial(files.publish, path, content, _group(pod)))
        return _Ready(path, is_read_only=True, is_relabelled=True)

    async def _set_up(self, pod: Pod, volume: Volume) -> _Ready:
        if volume.host_path:
            return await self._host_path(volume.host_path)
        if volume.flex_volume:
            return await self._flex(pod, volume.name, volume.flex_volume)
        if volume.csi:
            return await self._csi(pod, CsiVolume.inline(pod, volume.name, volume.csi), volume.name)
        if claim := volume.persistent_volume_claim:
            ready = await self._claimed(
                pod, await self._sources.get(PersistentVolumeClaim, claim.claim_name), claim.read_only
            )
            return ready._replace(is_read_only=ready.is_read_only or claim.read_only)
        if volume.ephemeral:
            own = await self._sources.get(PersistentVolumeClaim, f"{pod.metadata.name}-{volume.name}")
            if not own.controlled_by or own.controlled_by.uid != pod.metadata.uid:
                raise Missing(f"the claim {own.metadata.name} was not made for this pod")
            return await self._claimed(pod, own, read_only=False)
        return await self._empty_dir(pod, volume.name, volume.empty_dir or EmptyDirVolumeSource())

    async def _empty_dir(self, pod: Pod, name: str, source: EmptyDirVolumeSource) -> _Ready:
        if source.medium not in ("", "Memory"):
            raise OSError(f"wherry has no emptyDir with the medium {source.medium}")
        bounds = source.size_limit, pod_limit(pod, "memory"), self._host.kubelet.allocatable["memory"]
        size = min(filter(None, bounds)).value if source.medium else 0
        path = self._place("kubernetes.io/empty-dir", name)
        await self._in_thread(partial(_make_folder, path, size, _group(pod)))
        return _Ready(path, is_relabelled=True)

    async def _host_path(self, source: HostPathVolumeSource) -> _Ready:
        await self._in_thread(partial(files.check_host_path, Path(source.path), source.type))
        return _Ready(Path(source.path))

    async def _claimed(self, pod: Pod, claim: PersistentVolumeClaim, read_only: bool) -> _Ready:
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
        if spec.csi:
            return await self._csi(pod, CsiVolume.persistent(spec, spec.csi, read_only), name)
        if spec.mount_options:
            raise OSError(f"wherry applies mountOptions only to CSI volumes, and {name} is not one")
        if spec.host_path:
            return await self._host_path(spec.host_path)
        if spec.flex_volume:
            return await self._flex(pod, name, spec.flex_volume)
        if not spec.local:
            raise OSError(f"wherry can mount local, hostPath, CSI and Flexvolume volumes, and {name} is none of these")
        return await self._local(pod, volume, Path(spec.local.path), read_only)

    async def _local(self, pod: Pod, volume: PersistentVolume, path: Path, read_only: bool) -> _Ready:
        name = volume.metadata.name
        is_block = volume.spec.volume_mode == "Block"
        if localpath.is_pending(volume):
            raise Missing(f"the folder of the volume {name} is still being made")
        if localpath.is_provisioned(volume) and self._host.settings.local_path_root:
            # The volume may name the data directory of the cluster from which this one was copied.
            path = Path(self._host.settings.local_path_root, path.name)
        await self._in_thread(partial(_check_present, path, name))
        await self._in_thread(partial(files.check_host_path, path, "BlockDevice" if is_block else "Directory"))
        if not is_block and not read_only:
            await self._apply_group(pod, path)
        return _Ready(path, local_volume=name, is_relabelled=not read_only)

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

    async def _csi(self, pod: Pod, volume: CsiVolume, name: str) -> _Ready:
        target = self._place("kubernetes.io/csi", name) / "mount"
        use = CsiUse(pod, volume, target, self._sources, self._driver_tokens)
        await self._mount_once(pod, target, partial(self._host.csi.publish, use))
        if (await use.driver_spec()).requires_republish:
            self._republished[name] = use
        return self._from_driver(target, volume.read_only)

    async def _flex(self, pod: Pod, name: str, source: FlexVolumeSource | FlexPersistentVolumeSource) -> _Ready:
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

    def _from_driver(self, target: Path, read_only: bool) -> _Ready:
        """Describe a driver's mount. It can be relabelled only if it can be written, and its files have labels."""
        if read_only or not self._host.has_selinux:
            return _Ready(target, read_only)
        mount = mounts.holder_of(target)
        return _Ready(target, is_relabelled=mount.is_writable and "seclabel" in mount.options)

    def mounts(
        self, container: AnyContainer, variables: Mapping[str, str], may_recurse: bool, ids: tuple[m.IDMapping, ...]
    ) -> Iterator[m.Mount]:
        """Yield a container's mounts. It blocks. `may_recurse` says whether one can be recursively read-only."""
        for index, mount in enumerate(container.volume_mounts):
            path, is_read_only, local_volume, is_relabelled, image = self._ready[mount.name]
            if image and not self._host.mount_image:
                yield _image_mount(mount, image, variables)
                continue
            try:
                if local_volume:  # The runtime would make a missing folder anew.
                    _check_present(path, local_volume)
            except OSError as error:
                raise SyncError("FailedMount", _failed_mount(mount.name, error), "CreateContainerConfigError") from None
            if mount.sub_path or mount.sub_path_expr:
                pinned = self._folder / "volume-subpaths" / mount.name / container.name / str(index)
                try:
                    files.pin_sub_path(path, sub_path_of(mount, variables), pinned)
                except OSError as error:
                    raise sub_path_failure(mount, error) from None
                path = pinned
            yield m.Mount(
                container_path=str(Path("/", mount.mount_path)),
                host_path=str(path),
                readonly=is_read_only or mount.read_only,
                recursive_read_only=may_recurse and mount.recursive_read_only in ("Enabled", "IfPossible"),
                # An overlay cannot be mounted with mapped ids.
                uid_mappings=() if image else ids,
                gid_mappings=() if image else ids,
                propagation=_PROPAGATIONS[mount.mount_propagation],
                selinux_relabel=self._host.has_selinux and is_relabelled,
            )

    def devices(self, container: AnyContainer) -> Iterator[m.Device]:
        for device in container.volume_devices:
            path, is_read_only, *_ = self._ready[device.name]
            yield m.Device(
                container_path=device.device_path, host_path=str(path), permissions="r" if is_read_only else "mrw"
            )

    async def release(self) -> None:
        """Take the volumes down.

        It goes by what is on disk, so it also serves for a pod that was deleted while no kubelet ran.
        """
        self._republished.clear()
        volumes = self._folder / "volumes"
        await self._in_thread(partial(mounts.unmount_all, self._folder / "volume-subpaths"))
        for folder in volumes.glob("kubernetes.io~csi/*"):
            await self._host.csi.unpublish(folder / "mount")
        for target in volumes.glob("flexvolume-*/*"):
            driver = target.parent.name.removeprefix("flexvolume-").replace("~", "/")
            if mounts.is_mounted(target) or any(target.iterdir()):
                await flex.unmount(self._host.settings.volume_plugin_dir, driver, target)
        await self._in_thread(self._clear)
        self._ready.clear()

    def _clear(self) -> None:
        mounts.unmount_all(self._folder)
        for name in ("volume-subpaths", "volumes"):
            mounts.remove_tree(self._folder / name)


def _image_mount(mount: VolumeMount, image: m.ImageSpec, variables: Mapping[str, str]) -> m.Mount:
    target = str(Path("/", mount.mount_path))
    return m.Mount(container_path=target, readonly=True, image=image, image_sub_path=sub_path_of(mount, variables))


def _failed_mount(volume: str, error: Exception) -> str:
    return f'MountVolume.SetUp failed for volume "{volume}" : {error}'


def _check_present(path: Path, volume: str) -> None:
    if not path.exists():
        raise OSError(
            f"{path}, which holds the volume {volume}, is missing. Mount its disk, or bring it back with "
            f"`wherry backup restore`. To go on with an empty volume, run `mkdir -p -m 777 {shlex.quote(str(path))}`"
        )


def _group(pod: Pod) -> int | None:
    return pod.spec.security_context.fs_group if pod.spec.security_context else None


def _make_folder(path: Path, memory_bytes: int, group: int | None) -> None:
    """Make a volume's folder, on disk if `memory_bytes` is 0. One that is there keeps its content."""
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    if memory_bytes and not path.is_mount():
        mounts.mount_memory(path, memory_bytes)
    elif not is_new and any(path.iterdir()):
        return
    path.chmod(0o1777 if memory_bytes else 0o777)
    if group is not None:
        files.give_to_group(path, group)
