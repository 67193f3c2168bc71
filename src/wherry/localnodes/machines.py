"""The local provider's real machines: nodes in namespaces, like those that `--nodes` asks for."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping

from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import ADDED, LocalNodeSpec, added_folders, configured_node_specs
from wherry.host.mounts import remove_tree
from wherry.localnodes import teardown
from wherry.localnodes.images import copy_images
from wherry.localnodes.stopping import pods_stopped


class LocalMachines:
    def __init__(
        self,
        settings: Settings,
        directory: DataDirectory,
        add_node: Callable[[LocalNodeSpec, Mapping[str, str]], Awaitable[None]],
        dismiss_node: Callable[[str], Awaitable[None]],
    ) -> None:
        self._settings, self._directory = settings, directory
        self._add_node, self._dismiss_node = add_node, dismiss_node

    def names(self) -> Collection[str]:
        return [folder.name.removeprefix(ADDED) for folder in added_folders(self._directory)]

    def _spec(self, name: str, pods: str = "", address: str = "") -> LocalNodeSpec:
        folder = self._directory.further_nodes / f"{ADDED}{name}"
        return LocalNodeSpec(name, str(folder), pods, address, str(self._directory.volumes))

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None:
        spec = self._spec(name, self._settings.pods_of_node(number), self._settings.addresses_of_node(number))
        spec.directory.mkdir(0o700, parents=True, exist_ok=True)  # First, so that `wherry down` finds what follows.
        await self._add_node(spec, capacity)
        if not spec.is_recorded():
            await copy_images(configured_node_specs(self._settings, self._directory)[0], spec)
            spec.record()

    async def remove(self, name: str) -> None:
        spec = self._spec(name)
        spec.forget()
        async with pods_stopped([spec.directory]):
            await self._dismiss_node(name)
        await teardown.remove_nodes(self._settings, [spec.directory])
        await asyncio.to_thread(remove_tree, spec.directory)

    def is_shut_down(self, name: str) -> bool:
        return False  # A node's process is started again whenever it stops.
