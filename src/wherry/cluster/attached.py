"""The `Cluster` and `AsyncCluster` that a plugin gets: handles on a control plane that `wherry up` runs."""

import asyncio
import threading

from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.cluster.access import Access
from wherry.cluster.async_cluster import AsyncCluster
from wherry.cluster.cluster import Cluster
from wherry.cluster.network import Network


class AttachedAsyncCluster(AsyncCluster):
    """An `AsyncCluster` on which no test waits. It never settles unasked, and a function's exception is only logged."""

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__()
        self._started = plane
        self._opened = Access(plane, plane.settings.port)

    async def _catch_up(self, is_needed: bool = False) -> None:
        if is_needed:
            await self._settle_briefly()

    def _raise_function_failure(self, *, even_if_known: bool = False) -> None:
        pass

    def _function_failure(self) -> asyncio.Event:
        return asyncio.Event()

    def _new_network(self) -> Network:
        is_real = not isinstance(self._plane.nodes, SimulatedNodes)
        return Network(self._plane, (lambda to: asyncio.open_connection(to.host, to.port)) if is_real else None)

    async def load_image(self, path: object) -> list[str]:
        raise RuntimeError("`load_image` is for a Cluster in memory. Use `wherry image import`")

    def _in_memory(self, method: str) -> ControlPlane:
        raise RuntimeError(f"`{method}` is for a Cluster in memory, not for one that `wherry up` runs")


class AttachedCluster(Cluster):
    """The `Cluster` around an `AttachedAsyncCluster`. It must be made on the loop that runs the control plane."""

    def __init__(self, cluster: AttachedAsyncCluster) -> None:
        self._cluster = cluster
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()
