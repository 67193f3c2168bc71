"""`Node`: the handle on one of a cluster's own nodes."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client.base import Client
from wherry.cluster import nodes

Shortage = Literal["memory", "disk", "pid"]
DRAIN_SECONDS = 60.0
_SIGNALS = {"memory": "memory.available", "disk": "nodefs.available", "pid": "pid.available"}
__tracebackhide__ = True  # From the reports of pytest.


class _Cluster(Protocol):
    @property
    def _plane(self) -> ControlPlane: ...

    @property
    def _clock_stands_still(self) -> bool: ...

    def _calling(self) -> AbstractAsyncContextManager[Client]: ...

    def _from_outside(self, method: str) -> ControlPlane: ...

    def _note_step(self, text: str) -> None: ...

    def _about_the_clock(self) -> str: ...

    async def _wait_for(self, work: Coroutine[Any, Any, None]) -> None: ...

    async def settle(self) -> None: ...


class AsyncNode:
    """`Node` for an `AsyncCluster`."""

    def __init__(self, cluster: _Cluster, name: str) -> None:
        self._cluster, self.name = cluster, name

    def _pool(self, step: str) -> SimulatedNodes:
        """Return the simulated nodes, for a step that only one of them can take."""
        pool = nodes.simulated(self._cluster._plane, step)
        nodes.check_own(self._cluster._plane, self.name)
        self._cluster._note_step(f"{step} Node {self.name}")
        return pool

    async def stop(self) -> None:
        async with self._cluster._calling():
            await self._pool("stop").stop_one(self.name)

    async def start(self) -> None:
        async with self._cluster._calling():
            await self._pool("start").start_one(self.name)

    async def pressure(self, *shortages: Shortage) -> None:
        if unknown := [each for each in shortages if each not in _SIGNALS]:
            raise ValueError(f"a node can be short of {', '.join(_SIGNALS)}, not of {unknown[0]!r}")
        async with self._cluster._calling():
            self._pool("pressure").put_under_pressure(self.name, tuple(_SIGNALS[each] for each in shortages))

    async def drain(self, *, timeout: float = DRAIN_SECONDS) -> None:
        from wherry.cluster.draining import drain

        cluster = self._cluster
        server = cluster._from_outside("drain").server
        await cluster.settle()
        async with cluster._calling() as client:
            try:
                until_gone = not cluster._clock_stands_still
                await cluster._wait_for(drain(server, client, self.name, timeout, until_gone=until_gone))
            except TimeoutError as error:
                raise TimeoutError(f"{error}\n\n{cluster._about_the_clock()}".rstrip()) from None
        await cluster.settle()

    async def uncordon(self) -> None:
        from wherry.assembly.draining import cordon

        async with self._cluster._calling() as client:
            await cordon(client, self.name, is_cordoned=False)


class Node:
    """One of a cluster's own nodes."""

    def __init__(self, node: AsyncNode, call: Callable[[Coroutine[Any, Any, None]], None]) -> None:
        self._node, self._call, self.name = node, call, node.name

    def stop(self) -> None:
        """Make a simulated node go silent, as if it had lost its power. The cluster notices in its own time."""
        self._call(self._node.stop())

    def start(self) -> None:
        """Bring a stopped node back."""
        self._call(self._node.start())

    def pressure(self, *shortages: Shortage) -> None:
        """Make a simulated node short of `"memory"`, `"disk"` or `"pid"` or, with no argument, of nothing.

        It gets the condition and the taint, and evicts a pod every ten seconds for as long as the shortage lasts.
        """
        self._call(self._node.pressure(*shortages))

    def drain(self, *, timeout: float = DRAIN_SECONDS) -> None:
        """Cordon the node, and evict its pods as their budgets allow. Those of DaemonSets stay.

        It returns once they are gone or, if the clock stands still, terminating. `timeout` is in real seconds.
        """
        self._call(self._node.drain(timeout=timeout))

    def uncordon(self) -> None:
        """Let pods be scheduled on a drained node again."""
        self._call(self._node.uncordon())
