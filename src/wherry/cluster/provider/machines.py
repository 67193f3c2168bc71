"""The two sorts of machine that the local provider makes."""

from collections.abc import Collection, Mapping
from typing import Protocol

from wherry.cluster.nodes import Nodes


class Machines(Protocol):
    """Each method is safe to repeat. A machine's address and range follow from its number."""

    def names(self) -> Collection[str]:
        """Of those that an earlier process has left."""

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None: ...

    async def remove(self, name: str) -> None: ...

    def is_shut_down(self, name: str) -> bool: ...


class SimulatedMachines:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def names(self) -> Collection[str]:
        return ()

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None:
        if name not in self._nodes:
            self._nodes.machines[name] = self._nodes.machine(name, number, capacity)
            await self._nodes.start_one(name)

    async def remove(self, name: str) -> None:
        await self._nodes.remove_one(name)

    def is_shut_down(self, name: str) -> bool:
        return name in self._nodes.stopped
