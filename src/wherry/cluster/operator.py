"""`Operator`: the handle on a program that `Cluster.run` has started."""

import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol, cast

from wherry.assembly.control_plane import ControlPlane
from wherry.cluster.network import Network
from wherry.cluster.rights import Rights, rights

if TYPE_CHECKING:
    from wherry.operators.process import OperatorProcess
    from wherry.operators.supervisor import Supervisor

Word = str | os.PathLike[str]
_START_SECONDS = 60
__tracebackhide__ = True  # From the reports of pytest.


class _Cluster(Protocol):
    def _calling(self) -> AbstractAsyncContextManager[object]: ...

    def _from_outside(self, method: str) -> ControlPlane: ...

    def _note_step(self, text: str) -> None: ...

    async def settle(self, *, timeout: float) -> None: ...


def supervise(plane: ControlPlane, seed: int | None, network: Network) -> "Supervisor":
    """Start what a cluster needs for its first operator."""
    if sys.platform != "linux":
        raise NotImplementedError(
            "`run` needs Linux, as in WSL or a container. Elsewhere, start the operator yourself with "
            "`cluster.kubeconfig`, and use `wait`"
        )
    from wherry.operators.supervisor import Supervisor

    supervisor = Supervisor(
        plane.server, plane.tasks.scope(), plane.handler, seed, plane.functions.runner.report, network
    )
    plane.stack.push_async_callback(supervisor.close)
    supervisor.start()
    return supervisor


class AsyncOperator:
    """`Operator` for an `AsyncCluster`."""

    def __init__(self, cluster: _Cluster, process: "OperatorProcess") -> None:
        self._cluster, self._process = cluster, process

    @property
    def name(self) -> str:
        return self._process.name

    @property
    def user(self) -> str:
        return self._process.user

    @property
    def output(self) -> str:
        return self._process.output

    async def crash(self) -> None:
        async with self._cluster._calling():
            self._cluster._note_step(f"crash {self.name}")
            self._process.kill()

    async def stop(self) -> None:
        self._cluster._from_outside("stop")
        async with self._cluster._calling():
            self._cluster._note_step(f"stop {self.name}")
            await self._process.stop()

    async def start(self) -> None:
        self._cluster._from_outside("start")
        async with self._cluster._calling():
            self._cluster._note_step(f"start {self.name}")
            await self._process.start()
        try:
            await self._cluster.settle(timeout=_START_SECONDS)
        except BaseException:
            self._process.kill()  # After a failed `run`, the caller has no handle with which to do so.
            raise

    async def rights(self) -> Rights:
        async with self._cluster._calling():
            return rights(self._cluster._from_outside("rights").server, self.user)


class Operator:
    """A program that runs against a cluster. It ends with the cluster."""

    def __init__(self, operator: AsyncOperator, call: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
        self._operator, self._call = operator, call

    @property
    def name(self) -> str:
        """What errors and reports call it."""
        return self._operator.name

    @property
    def user(self) -> str:
        """The user name that its requests carry."""
        return self._operator.user

    @property
    def output(self) -> str:
        """What it has printed to either stream, over all its starts. The last mebibyte is kept."""
        return self._operator.output

    def crash(self) -> None:
        """Kill it and its children with SIGKILL, if it runs."""
        self._call(self._operator.crash())

    def stop(self) -> None:
        """Send it SIGTERM, and return once it has exited. It is killed if it outlasts its grace period."""
        self._call(self._operator.stop())

    def start(self) -> None:
        """Start it again, unless it runs, and return once it is idle."""
        self._call(self._operator.start())

    def rights(self) -> Rights:
        """Return the RBAC rules that it has needed so far, those of them that were refused, and those unused."""
        return cast(Rights, self._call(self._operator.rights()))
