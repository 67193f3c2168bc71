"""The local provider's real machines: nodes in namespaces, like those that `--nodes` asks for."""

import asyncio
import logging
from collections.abc import Collection, Mapping

from wherry.cluster.real import teardown
from wherry.cluster.real.nodes import RealNodes
from wherry.cluster.real.places import ADDED, Place, added_folders, first_places
from wherry.cluster.settings import Settings
from wherry.host import processes
from wherry.host.mounts import remove_tree
from wherry.node.runtimes.containerd import socket_of
from wherry.node.runtimes.daemon import import_archive
from wherry.wire.grpc import short_path

log = logging.getLogger(__name__)


async def _images(place: Place, *arguments: str) -> str:
    with short_path(socket_of(place.directory, None)) as address:
        command = ("ctr", "--address", address, "--namespace", "k8s.io", "images")
        return await processes.output_of(*command, *arguments, timeout=600)


async def _copy_images(source: Place, target: Place) -> None:
    """One that was loaded with `wherry image` is in no registry."""
    had, archive = set((await _images(target, "list", "--quiet")).split()), target.directory / "image.tar"
    for name in (await _images(source, "list", "--quiet")).split():
        if name not in had and "sha256:" not in name:
            try:
                await _images(source, "export", str(archive), name)
                await import_archive(socket_of(target.directory, None), archive)
            except OSError as error:
                log.warning("%s will have to pull %s, which could not be copied: %s", target.name, name, error)
    archive.unlink(missing_ok=True)


class RealMachines:
    def __init__(self, settings: Settings, nodes: RealNodes) -> None:
        self._settings, self._nodes, self._directory = settings, nodes, nodes.directory

    def names(self) -> Collection[str]:
        return [folder.name.removeprefix(ADDED) for folder in added_folders(self._directory)]

    def _place(self, name: str, pods: str = "", address: str = "") -> Place:
        folder = self._directory.further_nodes / f"{ADDED}{name}"
        return Place(name, str(folder), pods, address, str(self._directory.volumes))

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None:
        place = self._place(name, str(self._settings.pods_of_node(number)), str(self._settings.node_address(number)))
        place.directory.mkdir(0o700, parents=True, exist_ok=True)  # First, so that `wherry down` finds what follows.
        await self._nodes.add(place, capacity)
        if not place.is_recorded():
            await _copy_images(first_places(self._settings, self._directory)[0], place)
            place.record()

    async def remove(self, name: str) -> None:
        place = self._place(name)
        place.forget()
        await self._nodes.dismiss(name)
        await teardown.remove_node(self._settings, place.directory)
        await asyncio.to_thread(remove_tree, place.directory)

    def is_shut_down(self, name: str) -> bool:
        return False  # A node's process is started again whenever it stops.
