"""The simulated runtime of a cluster that can have programs and life cycles."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from wherry.api.types.core import LifecycleHandler, Pod, Probe
from wherry.client.context import Context
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.extensions.simulation.programs import Programs
from wherry.frozen import replace
from wherry.kubelet.container.runtime import (
    Command,
    LogEntry,
    LogQuery,
    MachineInfo,
    PortDialer,
    RuntimeFailure,
    RuntimeHelper,
    RuntimePod,
    note_creation,
)
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import AnyContainer, ContainerInstance, Observed, containers_of, field_path
from wherry.kubelet.container.terminal import StreamOptions
from wherry.kubelet.images.pull_policy import ImageRequest
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.runtimes.simulated import SimulatedPod, SimulatedRuntime
from wherry.kubelet.settings import NodeSettings
from wherry.server.egress.outbound import Target

if TYPE_CHECKING:
    from wherry.extensions.simulation.pressure import Pressure
    from wherry.extensions.simulation.process import Process
    from wherry.wire.http import Connection

_KILLED = 137


class ProgrammedRuntime(SimulatedRuntime):
    def __init__(self, context: Context, settings: NodeSettings, programs: "Programs[Process]") -> None:
        super().__init__(context, settings)
        self.context, self.programs = context, programs
        self._is_attached = False
        self._pressure: Pressure | None = None
        self._kept: set[str] = set()  # The UIDs of the pods that were found running with no program.

    async def attach(self, kubelet: RuntimeHelper) -> Sequence[Pod]:
        assert isinstance(kubelet, Kubelet)
        self.kubelet, self._is_attached = kubelet, True
        if self.programs.pressures.get(self.settings.name):
            self.follow_pressure()
        return await super().attach(kubelet)

    def follow_images(self) -> None:
        """Apply new programs and life cycles to the containers that are already running."""
        for pod in self.kubelet.active_pods() if self._is_attached else ():
            if (worker := self.kubelet.worker(*pod.key)) and isinstance(worker.runtime, _ProgrammedPod):
                worker.runtime.take_up(worker.pod, is_resumed=False)

    def follow_pressure(self) -> None:
        from wherry.extensions.simulation.pressure import Pressure

        self._pressure = self._pressure or Pressure(self.kubelet, self.programs)
        self._pressure.look()

    def machine(self) -> MachineInfo:
        machine = super().machine()
        if not self._pressure:
            return machine
        return replace(machine, conditions=(*machine.conditions, *self._pressure.conditions))

    def keeps_running(self, pod: Pod) -> bool:
        images = [container.image for container in containers_of(pod)]
        if any(map(self.programs.knows, images)) or not super().keeps_running(pod):
            return False
        self.programs.images.update(images)
        self._kept.add(pod.metadata.uid)
        return True

    def pod(self, pod: Pod, sources: Sources) -> RuntimePod:
        is_resumed = pod.metadata.uid not in self._kept
        self._kept.discard(pod.metadata.uid)
        return _ProgrammedPod(self, pod, sources, is_resumed=is_resumed)


class _ProgrammedPod(SimulatedPod):
    """A simulated pod. A container whose image has neither a program nor a life cycle is left to the base class."""

    def __init__(self, runtime: ProgrammedRuntime, pod: Pod, sources: Sources, *, is_resumed: bool) -> None:
        super().__init__(runtime, pod, sources)
        self._node, self._programs, self._uid = runtime, runtime.programs, pod.metadata.uid
        self._to_resume = pod if self._instances and is_resumed else None
        self._programs.images.update(container.image for container in containers_of(pod))

    def _process(self, instance: ContainerInstance) -> "Process | None":
        return self._programs.processes.get(instance.id)

    def _processes(self) -> "list[Process]":
        """Return those of the running containers."""
        newest = (instances[0] for instances in self._instances.values() if instances)
        return [process for each in newest if each.is_running and (process := self._process(each))]

    async def observe(self) -> Observed:
        if pod := self._to_resume:  # A function's state cannot be kept, so after a restart it begins again.
            self._to_resume = None
            self.take_up(pod, is_resumed=True)
        observed = await super().observe()
        if not self._programs.processes:
            return observed
        return replace(observed, unready=frozenset(each.instance.id for each in self._processes() if not each.is_ready))

    def take_up(self, pod: Pod, *, is_resumed: bool) -> None:
        if self._to_resume:
            return
        for container in containers_of(pod):
            for instance in self._instances.get(container.name, ())[:1]:
                process = self._process(instance)
                if process and is_resumed:  # A status does not tell how long a crash loop has lasted.
                    self._put(instance := replace(instance, streak=process.instance.streak))
                if not (instance.is_running and self._programs.knows(instance.image)):
                    continue
                lacks_program = process and not process.program and self._programs.program_of(instance.image)
                if process and not (is_resumed or lacks_program):
                    process.follow_life_cycle()
                else:
                    self._launch(pod, container, instance, is_resumed=is_resumed)

    async def prepare(self, pod: Pod) -> None:
        await super().prepare(pod)
        for process in self._processes() if self._programs.processes else ():
            await process.refresh_files(pod)

    def runs(self, container: AnyContainer) -> bool:
        return self._programs.knows(container.image)

    async def fetch_image(self, pod: Pod, container: AnyContainer) -> None:
        image, node = container.image, self._node
        self._programs.images.add(image)
        await super().fetch_image(pod, container)
        if not self.runs(container):
            return
        life = self._programs.life_cycle_of(image) or LifeCycle()
        info = node.machine().info
        error = life.pull_error_on(f"{info.operating_system}/{info.architecture}")

        async def pull() -> str | None:
            return error

        request = ImageRequest(pod, image, container.image_pull_policy, field_path(pod, container.name))
        await request.fulfil(node.kubelet.events, node.clock, pull, is_present=not error)
        if life.starts_in:
            await node.context.tasks.sleep(life.starts_in)

    async def _begin(self, pod: Pod, container: AnyContainer, instance: ContainerInstance) -> None:
        if not self.runs(container):
            await super()._begin(pod, container, instance)
            return
        note_creation(self._node.kubelet, pod, container)
        await self._launch(pod, container, instance, is_resumed=False).set_up()

    def _launch(self, pod: Pod, container: AnyContainer, instance: ContainerInstance, *, is_resumed: bool) -> "Process":
        from wherry.extensions.simulation.launching import launch
        from wherry.extensions.simulation.process import Host

        if earlier := self._process(instance):
            earlier.close()
        node = self._node
        host = Host(node.context, node.kubelet, self._programs, self._sources, partial(self._ended, instance))
        return launch(host, self._with_addresses(pod), container, instance, is_resumed=is_resumed)

    def _ended(self, instance: ContainerInstance, code: int, reason: str, message: str) -> None:
        for present in self._instances.get(instance.name, ()):
            if present.id == instance.id and present.is_running:
                now = self._node.clock.now()
                self._put(replace(present, finished_at=now, exit_code=code, reason=reason, message=message))
        self._node.kubelet.pod_changed(self._uid)

    async def stop(self, instance: ContainerInstance, grace_seconds: int) -> None:
        if not (process := self._process(instance)):
            await super().stop(instance, grace_seconds)
            return
        seconds = process.life_cycle.stops_in
        if seconds:
            with suppress(TimeoutError):
                async with self._node.context.tasks.timeout(min(seconds, grace_seconds)):
                    await process.changed.until(lambda: process.is_over)
        process.end(_KILLED if seconds > grace_seconds else 0)

    async def discard(self, instance: ContainerInstance) -> None:
        self._programs.processes.pop(instance.id, None)
        await super().discard(instance)

    async def release(self) -> None:
        self._programs.volumes.pop(("Pod", self._uid), None)

    async def remove(self) -> None:
        for instances in self._instances.values():
            for instance in instances:
                self._programs.processes.pop(instance.id, None)
        await super().remove()

    def logs(self, instance: ContainerInstance, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
        process = self._process(instance)
        return process.log.read(query) if process else super().logs(instance, query)

    def answers(self, instance: ContainerInstance, action: Probe | LifecycleHandler) -> bool:
        process = self._process(instance)
        return bool(process and process.answers(action))

    def locate(self, host: str, port: int) -> tuple[str, int]:
        for process in self._processes():
            if target := process.ports.get(port):
                return target.host, target.port
        raise ConnectionRefusedError(f"dial tcp {Target(host or self._node.machine().ip, port)}: connection refused")

    async def execute(self, instance: ContainerInstance, command: Sequence[str], timeout: int) -> tuple[int, bytes]:
        from wherry.extensions.simulation.commands import execute

        if not (process := self._process(instance)) or process.is_over:
            raise RuntimeFailure("the container is not running")
        return await execute(process, command, timeout)

    async def stream(self, instance: ContainerInstance, stream: StreamOptions) -> str | Command:
        from wherry.extensions.simulation import commands

        process = self._process(instance)
        if process and stream.command:
            await process.has_paused()
        if process and not stream.command:
            return partial(commands.attach, process)
        if process and process.exec_handler:
            return partial(commands.start, process)
        return await super().stream(instance, stream)

    async def port_forward(self, ports: Sequence[int]) -> str | PortDialer:
        if any(process.program for process in self._processes()):
            return self._dial
        return await super().port_forward(ports)

    async def _dial(self, port: int) -> "Connection":
        for process in self._processes():
            if port in process.ports:
                return await process.connect(port)
        raise ConnectionRefusedError("connection refused: no container serves it")
