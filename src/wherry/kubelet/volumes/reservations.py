"""Reserves for this node the volumes that are for one node at a time, and that nothing attaches."""

from pathlib import Path

from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.placement.volumes import reservation_name

_FOLDER = "reserved-volumes"  # In a pod's folder, with an empty file for each PersistentVolume.


class Reservations:
    """A node asks for a volume by listing it in `volumesInUse`, and has it once `volumesAttached` lists it too.

    It goes on listing the volume until its last pod has unmounted that, whatever the API still knows of the pod.
    """

    def __init__(self, kubelet: RuntimeHelper, pods: Path) -> None:
        self._kubelet = kubelet
        self._files = set(pods.glob(f"*/{_FOLDER}/*"))

    def in_use(self) -> tuple[str, ...]:
        return tuple(sorted({reservation_name(file.name) for file in self._files}))

    async def acquire(self, pod_folder: Path, volume: str) -> None:
        """Return once no other node can have the volume."""
        file = pod_folder / _FOLDER / volume
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        self._files.add(file)
        await self._kubelet.volume_reported(reservation_name(volume), is_attached=True)

    def release(self, pod_folder: Path) -> None:
        for file in [each for each in self._files if each.is_relative_to(pod_folder)]:
            file.unlink(missing_ok=True)
            self._files.remove(file)
            self._kubelet.machine_changed()
