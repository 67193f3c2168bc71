"""Turns the volumes that a pod has into the mounts and devices of one of its containers."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from wherry.api.types.core import VolumeMount
from wherry.kubelet.container.environment import sub_path_failure, sub_path_of
from wherry.kubelet.container.state import AnyContainer, SyncError
from wherry.kubelet.cri import messages as m
from wherry.kubelet.volumes import files

_PROPAGATIONS = {None: 0, "None": 0, "HostToContainer": 1, "Bidirectional": 2}


class ReadyVolume(NamedTuple):
    path: Path
    is_read_only: bool = False
    local_volume: str = ""  # The PersistentVolume whose folder it is.
    is_relabelled: bool = False  # Whether it gets the pod's SELinux label.
    image: m.ImageSpec | None = None  # If it is an image's. It has no path if the runtime is to mount that.


def failed_mount(volume: str, error: object) -> str:
    return f'MountVolume.SetUp failed for volume "{volume}" : {error}'


def check_present(path: Path, volume: str) -> None:
    if not path.exists():
        raise OSError(
            f"{path}, which holds the volume {volume}, is missing. Mount its disk, or bring it back with "
            f"`wherry backup restore`. To go on with an empty volume, run `mkdir -p -m 777 {shlex.quote(str(path))}`"
        )


class ContainerMounts(NamedTuple):
    container: AnyContainer
    ready: Mapping[str, ReadyVolume]
    pod_folder: Path
    has_selinux: bool

    def _volume(self, name: str) -> ReadyVolume:
        try:
            if name not in self.ready:  # An ephemeral container can be the first to use it.
                raise OSError("it is not set up yet")
            if self.ready[name].local_volume:  # The runtime would make a missing folder anew.
                check_present(self.ready[name].path, self.ready[name].local_volume)
        except OSError as error:
            raise SyncError("FailedMount", failed_mount(name, error), "CreateContainerConfigError") from None
        return self.ready[name]

    def mounts(
        self, variables: Mapping[str, str], may_recurse: bool, ids: tuple[m.IDMapping, ...]
    ) -> Iterator[m.Mount]:
        """Yield the mounts. It blocks. `may_recurse` says whether one can be recursively read-only."""
        for index, mount in enumerate(self.container.volume_mounts):
            volume = self._volume(mount.name)
            if volume.image and volume.path == Path():
                yield _image_mount(mount, volume.image, variables)
                continue
            path = volume.path
            if mount.sub_path or mount.sub_path_expr:
                path = self.pod_folder / "volume-subpaths" / mount.name / self.container.name / str(index)
                try:
                    files.pin_sub_path(volume.path, sub_path_of(mount, variables), path)
                except OSError as error:
                    raise sub_path_failure(mount, error) from None
            yield m.Mount(
                container_path=str(Path("/", mount.mount_path)),
                host_path=str(path),
                readonly=volume.is_read_only or mount.read_only,
                recursive_read_only=may_recurse and mount.recursive_read_only in ("Enabled", "IfPossible"),
                # An overlay cannot be mounted with mapped ids.
                uid_mappings=() if volume.image else ids,
                gid_mappings=() if volume.image else ids,
                propagation=_PROPAGATIONS[mount.mount_propagation],
                selinux_relabel=self.has_selinux and volume.is_relabelled,
            )

    def devices(self) -> Iterator[m.Device]:
        for device in self.container.volume_devices:
            volume = self._volume(device.name)
            permissions = "r" if volume.is_read_only else "mrw"
            yield m.Device(container_path=device.device_path, host_path=str(volume.path), permissions=permissions)


def _image_mount(mount: VolumeMount, image: m.ImageSpec, variables: Mapping[str, str]) -> m.Mount:
    target = str(Path("/", mount.mount_path))
    return m.Mount(container_path=target, readonly=True, image=image, image_sub_path=sub_path_of(mount, variables))
