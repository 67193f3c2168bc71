"""Mounts and unmounts those of a pod's volumes whose data lies outside its folder, and outlasts it."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.api.types.core import (
    HostPathVolumeSource,
    NFSVolumeSource,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Secret,
    Volume,
)
from wherry.api.types.storage import CSIDriver
from wherry.frozen import Frozen
from wherry.host import mounts
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import containers_of
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.plugins.csi import CsiUse, CsiVolume
from wherry.kubelet.volumes import files, mounter
from wherry.kubelet.volumes.container_mounts import ReadyVolume, check_present, failed_mount
from wherry.kubelet.volumes.expansion import Expander
from wherry.kubelet.volumes.flex import FlexSource
from wherry.kubelet.volumes.pod_folder import PodFolder, VolumeHost
from wherry.placement import localpath
from wherry.placement.affinity import selector_matches
from wherry.placement.volumes import LunSource, lun_name, needs_reservation

KINDS = ("persistent_volume_claim", "ephemeral", "csi", "azure_file", "nfs", "iscsi", "fc", "flex_volume", "host_path")
_REPUBLISH_PERIOD = timedelta(minutes=1)


class _Wish(Frozen):
    """How a pod wants a volume, whether it has that inline or through a claim."""

    pod: Pod
    own_name: str  # The pod's name for it.
    name: str  # That of its PersistentVolume, if it has one.
    read_only: bool = False
    mount_options: tuple[str, ...] = ()
    is_block: bool = False

    def options(self, *, read_only: bool = False) -> tuple[str, ...]:
        return (*self.mount_options, "ro") if read_only or self.read_only else self.mount_options


class ExternalVolumes:
    def __init__(self, host: VolumeHost, folder: PodFolder, sources: Sources) -> None:
        self._host = host
        self._folder = folder
        self._sources = sources
        self._tokens = Tokens(host.client, host.clock)  # For drivers. These are renewed only as a volume is published.
        self.csi_uses: dict[str, CsiUse] = {}  # By the pod's name for the volume, as are the next two.
        self._republished: dict[str, CsiUse] = {}  # Those whose drivers have `requiresRepublish`.
        self._expanders: dict[str, Expander] = {}

    async def set_up(self, pod: Pod, volume: Volume) -> ReadyVolume:
        """Mount a volume of one of `KINDS`. Raises Missing, OSError or ApiError."""
        wish = _Wish(pod, volume.name, volume.name)
        if volume.host_path:
            return await self._host_path(volume.host_path)
        if volume.flex_volume:
            return await self._flex(wish, volume.flex_volume)
        if volume.csi:
            return await self._csi(wish, CsiVolume.inline(pod, volume.name, volume.csi))
        if volume.azure_file:
            return await self._csi(wish, CsiVolume.azure_file(volume.name, pod.metadata.namespace, volume.azure_file))
        if volume.nfs:
            return await self._nfs(wish, volume.nfs)
        if lun := volume.iscsi or volume.fc:
            await self._host.luns.reserve(pod.metadata.uid, lun)
            return await self._lun(wish, lun)
        if source := volume.persistent_volume_claim:
            claim = await self._sources.get(PersistentVolumeClaim, source.claim_name)
            ready = await self._claimed(pod, volume.name, claim, read_only=source.read_only)
            return ready._replace(is_read_only=ready.is_read_only or source.read_only)
        own = await self._sources.get(PersistentVolumeClaim, f"{pod.metadata.name}-{volume.name}")
        if not own.controlled_by or own.controlled_by.uid != pod.metadata.uid:
            raise Missing(f"the claim {own.metadata.name} was not made for this pod")
        return await self._claimed(pod, volume.name, own, read_only=False)

    async def _volume_of(self, claim: PersistentVolumeClaim) -> PersistentVolume:
        if claim.status.phase != "Bound" or not claim.spec.volume_name:
            raise Missing(f"the claim {claim.metadata.name} is not bound")
        volume = await self._sources.get(PersistentVolume, claim.spec.volume_name)
        spec, name = volume.spec, volume.metadata.name
        if not spec.claim_ref or spec.claim_ref.uid != claim.metadata.uid:
            raise Missing(f"the volume {name} is not bound to the claim {claim.metadata.name}")
        if spec.node_affinity:
            own = await self._host.client.get(Node, self._host.settings.name)
            if not selector_matches(spec.node_affinity.required, own):
                raise OSError(f"the nodeAffinity of the volume {name} does not match this node")
        return volume

    async def _claimed(self, pod: Pod, own_name: str, claim: PersistentVolumeClaim, *, read_only: bool) -> ReadyVolume:
        volume = await self._volume_of(claim)
        spec, name = volume.spec, volume.metadata.name
        wish = _Wish(pod, own_name, name, read_only, spec.mount_options, spec.volume_mode == "Block")
        _check_mode(wish)
        await self._reserve(pod, volume)
        if by_driver := CsiVolume.persistent(volume, read_only):
            return await self._csi(wish, by_driver, claim)
        if spec.nfs:
            return await self._nfs(wish, spec.nfs)
        if lun := spec.iscsi or spec.fc:
            await self._await_turn(pod, lun)
            return await self._lun(wish, lun)
        if spec.local:
            return await self._local(wish, volume, Path(spec.local.path), spec.local.fs_type or "")
        if spec.mount_options and (spec.host_path or spec.flex_volume):
            raise OSError(f"Kubernetes has no mountOptions for hostPath or Flexvolume, and {name} is such a volume")
        if spec.flex_volume:
            return await self._flex(wish, spec.flex_volume)
        if spec.host_path:
            return await self._host_path(spec.host_path)
        raise OSError(f"the volume {name} is of a type whose driver Kubernetes has removed: use a CSI volume")

    async def _reserve(self, pod: Pod, volume: PersistentVolume) -> None:
        """Wait until no other node has a volume that is for one node, unless attaching sees to that."""
        driver = await self._sources.find(CSIDriver, volume.spec.csi.driver) if volume.spec.csi else None
        if self._host.settings.reserves_volumes and needs_reservation(volume, driver):
            name = volume.metadata.name
            awaited = f"other nodes to release the volume {name}, whose access modes allow one node at a time"
            with self._host.warning_if_slow(pod, "FailedMount", awaited):
                await self._host.reservations.acquire(self._folder.path, name)

    async def _host_path(self, source: HostPathVolumeSource) -> ReadyVolume:
        await self._folder.in_thread(partial(files.check_host_path, Path(source.path), source.type))
        return ReadyVolume(Path(source.path))

    async def _nfs(self, wish: _Wish, source: NFSVolumeSource) -> ReadyVolume:
        target = self._folder.place("kubernetes.io/nfs", wish.name)
        options = wish.options(read_only=source.read_only)
        if not mounts.is_mounted(target):
            target.mkdir(parents=True, exist_ok=True)
            with self._host.warning_if_slow(wish.pod, "FailedMount", f"the NFS export {mounter.nfs_export(source)}"):
                await mounter.mount_nfs(source, target, options)
        return ReadyVolume(target, "ro" in options)

    async def _await_turn(self, pod: Pod, source: LunSource) -> None:
        """Raise Missing until the attach controller has given a LUN to this node, and can see that it is in use."""
        await self._host.luns.reserve(pod.metadata.uid, source)
        await self._host.kubelet.volume_reported(name := lun_name(source))
        status = (await self._sources.get(Node, self._host.settings.name)).status
        if name not in status.volumes_in_use or all(each.name != name for each in status.volumes_attached):
            raise Missing("the volume is not yet attached to the node")

    async def _lun(self, wish: _Wish, source: LunSource) -> ReadyVolume:
        reference = getattr(source, "secret_ref", None)
        namespace = getattr(reference, "namespace", "")
        secret = (await self._sources.get(Secret, reference.name, namespace)).data if reference else {}
        with self._host.warning_if_slow(wish.pod, "FailedMount", f"the LUN {lun_name(source)}"):
            device = await self._host.luns.device_of(source, secret)
        options = wish.options(read_only=source.read_only)
        if wish.is_block:
            return ReadyVolume(device, "ro" in options)
        plugin = "/".join(lun_name(source).split("/")[:2])
        return await self._mount(wish.pod, self._folder.place(plugin, wish.name), device, source.fs_type, options)

    async def _local(self, wish: _Wish, volume: PersistentVolume, path: Path, fs_type: str) -> ReadyVolume:
        if localpath.is_pending(volume):
            raise Missing(f"the folder of the volume {wish.name} is still being made")
        if localpath.is_provisioned(volume) and self._host.settings.local_path_root:
            # The volume may name the data directory of the cluster from which this one was copied.
            path = Path(self._host.settings.local_path_root, path.name)
        await self._folder.in_thread(partial(check_present, path, wish.name))
        is_device = await in_own_thread(path.is_block_device)
        kind = "BlockDevice" if wish.is_block or is_device else "Directory"
        await self._folder.in_thread(partial(files.check_host_path, path, kind))
        if not wish.is_block and (is_device or wish.mount_options):
            target = self._folder.place("kubernetes.io/local-volume", wish.name)
            return await self._mount(wish.pod, target, path, fs_type if is_device else None, wish.options())
        if not (wish.is_block or wish.read_only):
            await self._folder.apply_group(wish.pod, path)
        return ReadyVolume(path, local_volume=wish.name, is_relabelled=not wish.read_only)

    async def _mount(
        self, pod: Pod, target: Path, source: Path, fs_type: str | None, options: tuple[str, ...]
    ) -> ReadyVolume:
        """Mount the filesystem of a device or, with None for its type, a folder."""

        async def mount() -> bool:
            if not mounts.is_mounted(target):
                await self._folder.in_thread(partial(target.mkdir, parents=True, exist_ok=True))
                if fs_type is None:
                    await mounter.bind(source, target, options)
                else:
                    await self._host.disks.mount(source, fs_type, target, options)
            return "ro" not in options

        return await self._folder.mount_once(pod, target, mount, read_only="ro" in options)

    async def _csi(self, wish: _Wish, volume: CsiVolume, claim: PersistentVolumeClaim | None = None) -> ReadyVolume:
        host, name = self._host, wish.own_name
        target = self._folder.place("kubernetes.io/csi", wish.name) / "mount"
        use = CsiUse(wish.pod, volume, target, self._sources, self._tokens)

        async def publish() -> bool:
            with host.warning_if_slow(wish.pod, "FailedMount", f"the CSI driver {volume.driver} to mount {name}"):
                return await host.csi.publish(use)

        ready = await self._folder.mount_once(wish.pod, target, publish, read_only=volume.read_only)
        self.csi_uses[name] = use
        if (await use.driver_spec()).requires_republish:
            self._republished[name] = use
        if claim and not volume.read_only:
            self._expanders[name] = Expander(host.client, host.clock, host.kubelet.events, host.csi, use, claim)
        return ready

    async def _flex(self, wish: _Wish, source: FlexSource) -> ReadyVolume:
        target = self._folder.place(f"flexvolume-{source.driver}", wish.name)
        secret = None
        if reference := source.secret_ref:
            secret = await self._sources.get(Secret, reference.name, getattr(reference, "namespace", ""))
            if secret.type != source.driver:
                raise Missing(f"a Flexvolume's Secret must have the type {source.driver}")
        await self._folder.in_thread(partial(target.mkdir, parents=True, exist_ok=True))
        read_only = source.read_only or wish.read_only

        async def mount() -> bool:
            with self._host.warning_if_slow(wish.pod, "FailedMount", f"the Flexvolume driver {source.driver}"):
                data = secret.data if secret else {}
                return await self._host.flex.mount(source, wish.pod, target, data, read_only=read_only)

        return await self._folder.mount_once(wish.pod, target, mount, read_only=read_only)

    async def republish(self) -> None:
        """Publish again where a driver asks for that. A failure does not hold the pod up, as the volume is there."""
        for name, use in self._republished.items():
            try:
                await self._host.csi.publish(use, stages=False)
            except (Missing, OSError, ApiError) as error:
                self._host.kubelet.events.warn(use.pod, "FailedMount", failed_mount(name, error))

    async def expand(self) -> datetime | None:
        """Expand the volumes whose claims wait for that, and return when a driver is next due to be called."""
        times = [await expander.sync() for expander in self._expanders.values()]
        times.append(self._host.clock.now() + _REPUBLISH_PERIOD if self._republished else None)
        return min(filter(None, times), default=None)

    async def unmount(self, pod: Pod) -> None:
        """Have the drivers unmount their volumes."""
        for kept in (self.csi_uses, self._republished, self._expanders):
            kept.clear()
        volumes = self._folder.path / "volumes"
        for folder in volumes.glob("kubernetes.io~csi/*"):
            awaited = f"the CSI driver {self._host.csi.driver_of(folder / 'mount')} to unmount {folder.name}"
            with self._host.warning_if_slow(pod, "FailedUnmount", awaited):
                await self._host.csi.unpublish(folder / "mount")
        for target in volumes.glob("flexvolume-*/*"):
            driver = target.parent.name.removeprefix("flexvolume-").replace("~", "/")
            with self._host.warning_if_slow(pod, "FailedUnmount", f"the Flexvolume driver {driver}"):
                await self._host.flex.unmount(driver, pod.metadata.uid, target)


def _check_mode(wish: _Wish) -> None:
    for container in containers_of(wish.pod):
        if wish.own_name in (
            use.name for use in (container.volume_mounts if wish.is_block else container.volume_devices)
        ):
            mode, place = ("Block", "volumeMounts") if wish.is_block else ("Filesystem", "volumeDevices")
            raise Missing(f"volume {wish.own_name} has volumeMode {mode}, but is specified in {place}")
