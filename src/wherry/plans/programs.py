"""Finds the program that makes a request, so that a fault can crash it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from wherry.assembly.control_plane import ControlPlane
from wherry.server.call import Call
from wherry.server.faults import is_named
from wherry.tasks import Signal


class Program(Protocol):
    @property
    def is_running(self) -> bool: ...

    def kill(self) -> None: ...

    async def start(self) -> None: ...


class Process(Program, Protocol):
    """An operator that `Cluster.run` has started."""

    restarts: bool

    @property
    def user(self) -> str: ...


class ControllerManager:
    """The built-in controllers, the scheduler and users' controller functions, which stop and start together."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._stopped = Signal(plane.tasks)
        self._is_stopping = False
        self.is_running = True

    def kill(self) -> None:
        if self.is_running:
            self.is_running, self._is_stopping = False, True
            self._plane.tasks.spawn(self._stop(), "crash of the controllers")

    async def _stop(self) -> None:
        await self._plane.controllers.tasks.stop()
        self._is_stopping = False
        self._stopped.set()

    async def wait_until_stopped(self) -> None:
        await self._stopped.until(lambda: not self._is_stopping)

    async def start(self) -> None:
        await self.wait_until_stopped()
        if not self.is_running:
            self.is_running = True
            self._plane.start_controllers()


class Programs:
    """The operators of a cluster, and its controllers."""

    def __init__(self, plane: ControlPlane, processes: Callable[[], Sequence[Process]]) -> None:
        self._plane, self._processes = plane, processes
        self.controller_manager = ControllerManager(plane)

    @property
    def processes(self) -> Sequence[Process]:
        return self._processes()

    def process_of(self, user: str) -> Process | None:
        matching = [process for process in self.processes if process.user == user]
        return max(matching, key=lambda process: process.is_running, default=None)

    def is_controller_function(self, user: str) -> bool:
        return any(is_named(user, f"function:{name}") for name in self._plane.functions.controllers.names())

    def of(self, call: Call) -> Program | None:
        user = call.user.name
        if call.origin == "outside":
            return self.process_of(user)
        is_built_in = call.request.manager in ("kube-controller-manager", "kube-scheduler")
        return self.controller_manager if is_built_in or self.is_controller_function(user) else None

    def runs(self, call: Call) -> bool:
        return self.of(call) is not None

    async def crash(self, call: Call, *, restarts: bool) -> None:
        if program := self.of(call):
            program.kill()
            if restarts:
                self._plane.tasks.spawn(program.start(), "restart after a crash")
            # A controller is cancelled while it waits here, and so gets no chance to tidy up.
            await self.controller_manager.wait_until_stopped()
