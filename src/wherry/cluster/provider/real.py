"""The local provider's real machines: nodes in namespaces, like those that `--nodes` asks for."""

import asyncio
from collections.abc import Collection, Mapping

from wherry.cluster.real import teardown
from wherry.cluster.real.images import copy_images
from wherry.cluster.real.nodes import RealNodes
from wherry.cluster.real.places import ADDED, Place, added_folders, first_places
from wherry.cluster.real.stopping import pods_stopped
from wherry.cluster.settings import Settings
from wherry.host.mounts import remove_tree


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
            await copy_images(first_places(self._settings, self._directory)[0], place)
            place.record()

    async def remove(self, name: str) -> None:
        place = self._place(name)
        place.forget()
        async with pods_stopped([place.directory]):
            await self._nodes.dismiss(name)
        await teardown.remove_nodes(self._settings, [place.directory])
        await asyncio.to_thread(remove_tree, place.directory)

    def is_shut_down(self, name: str) -> bool:
        return False  # A node's process is started again whenever it stops.
