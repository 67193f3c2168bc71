"""`Process`: one instance of a simulated container that has a program or a life cycle, as its node sees it."""

import asyncio
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.core import LifecycleHandler, Pod, Probe
from wherry.client.context import Context
from wherry.clock import Timer
from wherry.extensions.runner import Function
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.extensions.simulation.log import Log
from wherry.extensions.simulation.programs import Programs
from wherry.extensions.simulation.volumes import Volumes
from wherry.frozen import Frozen
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import AnyContainer, ContainerInstance
from wherry.kubelet.container.terminal import Pipe
from wherry.kubelet.container.termination_message import termination_message
from wherry.kubelet.kubelet import Kubelet
from wherry.server.egress.outbound import Target
from wherry.tasks import Signal

if TYPE_CHECKING:
    from wherry.wire.http import Connection

PATIENCE = 1.0  # Real seconds, after which a function that has not come back is taken to block.


class Host(Frozen):
    """What a process has of its node and its pod."""

    context: Context
    kubelet: Kubelet
    programs: "Programs[Process]"
    sources: Sources
    on_end: Callable[[int, str, str], object]  # Of the exit code, the reason and the termination message.


class Process:
    def __init__(
        self, host: Host, pod: Pod, container: AnyContainer, instance: ContainerInstance, *, was_ready: bool
    ) -> None:
        self.host, self.pod, self.container, self.instance = host, pod, container, instance
        self.program = host.programs.program_of(instance.image)
        self.tasks = host.context.tasks.scope()
        self.volumes = Volumes(host.context, host.kubelet, host.programs, host.sources, pod)
        self.env: Mapping[str, str] = {}
        self.files: MutableMapping[str, str] = {}
        self.log = Log(self.tasks)
        self.stdin = Pipe(is_open=container.stdin)
        self.usage: dict[str, Quantity] = {}
        self.ports: dict[int, Target] = {}
        self.exec_handler: Function | None = None
        self.says_ready: bool | None = None  # Until it has said.
        self.exit_code: int | None = None
        self.is_over = False  # It has exited, or its node has stopped.
        self.changed = Signal(self.tasks)
        self.task: asyncio.Task[None] | None = None
        self.execs: set[asyncio.Task[None]] = set()  # Those for which a client waits.
        self._was_ready = was_ready
        self._has_ports = self._has_handler = False  # As of its last pause, so that no probe finds half of it set up.
        self._paused = asyncio.Event()
        self._deadline: Timer | None = None
        self._connections: set[asyncio.StreamWriter] = set()

    @property
    def life_cycle(self) -> LifeCycle:
        return self.host.programs.life_cycle_of(self.instance.image) or LifeCycle()

    @property
    def serves(self) -> bool:
        return bool(self.ports or self.exec_handler)

    @property
    def is_ready(self) -> bool:
        """Whether it is ready, should its probes pass. A readiness probe that is run speaks for a silent program."""
        if self.says_ready is not None:
            return self.says_ready
        probe = self.container.readiness_probe
        return not self.program or self._was_ready or bool(probe and self.answers(probe))

    def answers(self, action: Probe | LifecycleHandler) -> bool:
        if action.exec:
            return self._has_handler
        if isinstance(action, LifecycleHandler) and action.sleep:
            return True
        called = action.http_get or action.tcp_socket
        is_elsewhere = called and called.host not in ("", "localhost", "127.0.0.1", self.pod.status.pod_ip)
        return self._has_ports and not is_elsewhere

    def _notify(self) -> None:
        self.host.kubelet.pod_changed(self.instance.sandbox)

    def set_ready(self, is_ready: bool) -> None:
        self.says_ready = is_ready
        self._notify()

    def use(self, amounts: Mapping[str, Quantity]) -> None:
        self.usage |= amounts
        self.host.programs.on_usage()

    def serve(self, port: int, target: Target) -> None:
        if not (self.ports or self.is_over):
            for each in self.pod.status.pod_ips:
                self.host.programs.servers.setdefault(each.ip, []).append(self)
        self._begin_to_serve()
        self.ports[port] = target

    def handle_execs(self, handler: Function) -> None:
        self._begin_to_serve()
        self.exec_handler = handler

    def _begin_to_serve(self) -> None:
        # From here the program may block for good, as in a server's own loop.
        if self.task and not self.serves:
            self.tasks.excuse_if_stuck(self.task, PATIENCE)
        asyncio.get_running_loop().call_later(PATIENCE / 4, self.pause)

    def pause(self) -> None:
        """Note that the program waits or has returned, so that probes and hooks can have what it serves."""
        self._paused.set()
        if (offered := (bool(self.ports), bool(self.exec_handler))) != (self._has_ports, self._has_handler):
            self._has_ports, self._has_handler = offered
            self._notify()

    async def has_paused(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await self._paused.wait()

    async def set_up(self) -> None:
        """Wait for the program to set itself up, if a probe or a hook is about to call it."""
        container = self.container
        if container.lifecycle or container.startup_probe or container.readiness_probe or container.liveness_probe:
            await self.has_paused()

    async def sleep(self, seconds: float) -> None:
        self.pause()
        with self.host.programs.waiting() if asyncio.current_task() in self.execs else nullcontext():
            await self.tasks.sleep(seconds)
        await self.renew_tokens()

    async def renew_tokens(self) -> None:
        with suppress(Missing, ApiError):  # As on a real node, the files stay as they were.
            await self.volumes.renew_tokens()

    async def refresh_files(self, pod: Pod) -> None:
        with suppress(Missing):  # The pod's own check of its volumes tells of that.
            await self.volumes.refresh(pod.replace(status=self.pod.status))

    async def connect(self, port: int) -> "Connection":
        """Connect to a port that it serves. The connection breaks when the container ends. Raises OSError."""
        reader, writer = await asyncio.open_connection(self.ports[port].host, self.ports[port].port)
        self._connections = {writer, *(each for each in self._connections if not each.is_closing())}
        if self.is_over:
            writer.transport.abort()
        return reader, writer

    def follow_life_cycle(self) -> None:
        """End it when its time is up. Without `runs_for`, a program has all the time that it takes."""
        if self._deadline:
            self._deadline.cancel()
        life, clock = self.life_cycle, self.tasks.clock
        if life.runs_for is None and (self.program or life.exits is None):
            return
        assert self.instance.started_at
        left = (life.runs_for or 0) - (clock.now() - self.instance.started_at).total_seconds()
        if left > 0:
            self._deadline = clock.call_later(left, lambda: self.end(life.exits or 0))
        else:
            self.end(life.exits or 0)

    def end(self, code: int, reason: str = "") -> None:
        if self.is_over:
            return
        self.exit_code = code = code % 256
        written = self.files.get(self.container.termination_message_path, "").encode(errors="surrogateescape")
        policy = self.container.termination_message_policy
        message = termination_message(written, code, policy, lambda count: (each.text for each in self.log.last(count)))
        self.close()
        self.host.on_end(code, reason or ("Error" if code else "Completed"), message)

    def close(self) -> None:
        """Stop all that it does, and report nothing."""
        if self.is_over:
            return
        self.is_over = True
        servers = self.host.programs.servers
        for address in (each.ip for each in self.pod.status.pod_ips if self.ports):
            servers[address].remove(self)
            if not servers[address]:
                del servers[address]
        if self._deadline:
            self._deadline.cancel()
        for writer in self._connections:
            writer.transport.abort()
        self.stdin.close()
        self.log.close()
        self._paused.set()
        self.changed.set()
        if not self.tasks.stopped:
            self.host.context.tasks.spawn(self.tasks.stop(), f"the end of a container of {self.pod.metadata.name}")
