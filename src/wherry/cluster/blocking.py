"""`Cluster`: an `AsyncCluster` on a thread of its own, for code that does not await."""

import asyncio
import builtins
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Self, TypeVar

from wherry.cluster.embedded import SETTLE_SECONDS, AsyncCluster, AsyncNode
from wherry.cluster.loop import new_loop
from wherry.cluster.manifests import Source

R = TypeVar("R")


class Cluster:
    """A Kubernetes cluster in memory, with simulated nodes named `node-1` and up. It runs inside a `with` block.

    With `virtual_time`, its clock stands still until `advance` moves it. With a `seed` as well, a run repeats exactly.
    Kinds are named as kubectl names them, objects are plain dicts, and a refusal raises `ApiError`.
    """

    def __init__(
        self, *, nodes: int = 1, virtual_time: bool = False, seed: int | None = None, bare: bool = False
    ) -> None:
        self._cluster = AsyncCluster(nodes=nodes, virtual_time=virtual_time, seed=seed, bare=bare)
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        if self._loop:
            raise RuntimeError("the cluster is already running")
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="wherry", daemon=True)
        self._thread.start()
        try:
            self._call(self._cluster.__aenter__())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        assert self._loop
        try:
            self._call(self._cluster.__aexit__())
            self._call(self._loop.shutdown_asyncgens())
            self._call(self._loop.shutdown_default_executor())
        finally:
            loop, self._loop = self._loop, None
            loop.call_soon_threadsafe(loop.stop)
            self._thread.join()
            loop.close()

    def _call(self, work: Coroutine[Any, Any, R]) -> R:
        if not self._loop:
            work.close()
            raise RuntimeError("the cluster is not running: use it inside a `with` block")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    @property
    def kubeconfig(self) -> Path:
        """For kubectl, Helm or any client library. The API opens a loopback port when this is first asked for."""

        async def ask() -> Path:
            return self._cluster.kubeconfig

        return self._call(ask())

    def apply(self, source: Source) -> builtins.list[dict[str, Any]]:
        """Apply a file, a folder, YAML text, a dict, or a list of these. Returns the objects as stored."""
        return self._call(self._cluster.apply(source))

    def get(self, kind: str, name: str, namespace: str = "default") -> dict[str, Any]:
        return self._call(self._cluster.get(kind, name, namespace))

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[dict[str, Any]]:
        """In one namespace, or in all. `labels` and `fields` are selectors, such as `app=web`."""
        return self._call(self._cluster.list(kind, namespace, labels=labels, fields=fields))

    def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        """As kubectl does, its dependents are then deleted in the background."""
        self._call(self._cluster.delete(kind, name, namespace))

    def node(self, name: str) -> "Node":
        return Node(self, self._cluster.node(name))

    def settle(self, *, timeout: float = SETTLE_SECONDS) -> None:
        """Return once nothing is left to do at the present time. Raises TimeoutError after so many real seconds."""
        self._call(self._cluster.settle(timeout=timeout))

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Move virtual time on. Every timer on the way fires, in order, and the cluster settles after each."""
        self._call(self._cluster.advance(days=days, hours=hours, minutes=minutes, seconds=seconds))


class Node:
    """One of a cluster's simulated nodes."""

    def __init__(self, cluster: Cluster, node: AsyncNode) -> None:
        self._cluster, self._node = cluster, node

    def stop(self) -> None:
        """It goes silent, as if it had lost its power. The cluster notices in its own time."""
        self._cluster._call(self._node.stop())

    def start(self) -> None:
        self._cluster._call(self._node.start())
