"""`Volumes`: the volumes of one simulated container."""

from collections.abc import Mapping
from typing import Any

from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, Pod, ProjectedVolumeSource, Volume
from wherry.client.context import Context
from wherry.extensions.simulation.files import Files, Mount, absolute
from wherry.extensions.simulation.programs import Programs, VolumeKey
from wherry.kubelet.container.environment import sub_path_of
from wherry.kubelet.container.projection import as_projected, project
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import AnyContainer
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.kubelet import Kubelet


class Volumes:
    def __init__(self, context: Context, kubelet: Kubelet, programs: Programs[Any], sources: Sources, pod: Pod) -> None:
        self._context, self._kubelet, self._programs, self._sources = context, kubelet, programs, sources
        self._pod = pod
        self._volumes = {volume.name: volume for volume in pod.spec.volumes}
        self._tokens = Tokens(context.client, context.clock)
        self._projected: dict[str, tuple[ProjectedVolumeSource, dict[str, str]]] = {}  # By the volume's name.

    async def mounted(self, container: AnyContainer, variables: Mapping[str, str]) -> Files:
        """Return a container's files. Raises Missing, OSError or ApiError."""
        context = container.security_context
        mounts = [Mount("/", {}, is_read_only=bool(context and context.read_only_root_filesystem))]
        if container.termination_message_path:
            mounts.append(Mount(absolute(container.termination_message_path), {}))
        for mount in container.volume_mounts:
            volume = self._volumes[mount.name]
            claim = volume.persistent_volume_claim
            is_read_only = bool(mount.read_only or as_projected(volume) or volume.image or (claim and claim.read_only))
            files, folder = await self._open(volume)
            sub_path = absolute(folder, sub_path_of(mount, variables))
            mounts.append(Mount(absolute(mount.mount_path), files, sub_path, is_read_only))
        await self.refresh(self._pod)
        return Files(mounts[::-1], container.working_dir)

    async def read_file(self, name: str, path: str) -> bytes | None:
        files, folder = await self._open(self._volumes[name])
        text = files.get(absolute(folder, path))
        return None if text is None else text.encode(errors="surrogateescape")

    async def _open(self, volume: Volume) -> tuple[dict[str, str], str]:
        """Return the files among which a volume's are, and the folder that is the volume."""
        if projected := as_projected(volume):
            if volume.name.startswith("kube-api-access-"):
                projected = _with_optional_authority(projected)
            return self._projected.setdefault(volume.name, (projected, {}))[1], "/"
        key: VolumeKey = "Pod", self._pod.metadata.uid
        folder = f"/{volume.name}"
        if volume.host_path:
            key, folder = ("Node", self._kubelet.settings.name), absolute(volume.host_path.path)
        elif volume.nfs:
            key, folder = ("NFS", volume.nfs.server), absolute(volume.nfs.path)
        elif volume.persistent_volume_claim:
            key, folder = await self._key_of_claim(volume.persistent_volume_claim.claim_name), "/"
        return self._programs.volumes.setdefault(key, {}), folder

    async def _key_of_claim(self, name: str) -> VolumeKey:
        claim = await self._sources.get(PersistentVolumeClaim, name)
        bound = await self._sources.find(PersistentVolume, claim.spec.volume_name) if claim.spec.volume_name else None
        key = ("PersistentVolume", bound.metadata.uid) if bound else ("PersistentVolumeClaim", claim.metadata.uid)
        if bound and key not in self._programs.volumes:
            self._forget_deleted_volumes()
        return key

    def _forget_deleted_volumes(self) -> None:
        present = {volume.metadata.uid for volume in self._context.informers[PersistentVolume]}
        for key in [key for key in self._programs.volumes if key[0] == "PersistentVolume" and key[1] not in present]:
            del self._programs.volumes[key]

    async def refresh(self, pod: Pod) -> None:
        """Bring the files from ConfigMaps, Secrets, the downward API and tokens up to date."""
        self._pod = pod
        for source, files in list(self._projected.values()):
            found = await project(pod, source, self._sources, self._kubelet.allocatable, self._tokens.get)
            texts = {absolute(path): file.content.decode(errors="surrogateescape") for path, file in found.items()}
            files.update(texts)  # In place and never empty, since a program's thread may be reading.
            for path in files.keys() - texts.keys():
                del files[path]

    async def renew_tokens(self) -> None:
        """Renew what is due. Timers for this would wake every pod each hour of a long `advance`."""
        if (due := self._tokens.next_renewal()) and due <= self._context.clock.now():
            await self.refresh(self._pod)


def _with_optional_authority(volume: ProjectedVolumeSource) -> ProjectedVolumeSource:
    """Let a pod start before its namespace has `kube-root-ca.crt`, as one without a program does."""
    sources = (
        source.replace(config_map=source.config_map.replace(optional=True)) if source.config_map else source
        for source in volume.sources
    )
    return volume.replace(sources=tuple(sources))
