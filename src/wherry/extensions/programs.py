"""Functions as the programs of simulated containers."""

import asyncio
import traceback
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath

from wherry.api.codecs import json
from wherry.api.types.core import HostIP, Pod, PodIP
from wherry.client.context import Context
from wherry.extensions.containers import AsyncContainer, Container, Exit, Process
from wherry.extensions.kinds import describe
from wherry.extensions.runner import Function, FunctionRunner, is_async, optional_arguments
from wherry.frozen import replace
from wherry.kubelet.container.environment import environment, expand
from wherry.kubelet.container.projection import File, as_projected, project
from wherry.kubelet.container.runtime import LogEntry, LogQuery, RuntimeHelper, RuntimePod
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import (
    AnyContainer,
    ContainerInstance,
    Health,
    Observed,
    SyncError,
    containers_of,
    statuses_of,
)
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.runtimes.simulated import SimulatedPod, SimulatedRuntime
from wherry.kubelet.settings import NodeSettings


class Programs:
    """The programs of a cluster's simulated containers, which all its nodes share."""

    def __init__(self, runner: FunctionRunner, on_usage: Callable[[], object]) -> None:
        self.runner, self.on_usage = runner, on_usage
        self._by_image: list[tuple[str, Function]] = []
        self.processes: dict[str, Process] = {}  # By run. They outlast their kubelet, for their logs.

    def add(self, function: Function, image: str) -> None:
        optional_arguments(function, "container")
        self._by_image.insert(0, (image, function))

    def of(self, container: AnyContainer) -> Function | None:
        """Return the newest program whose pattern matches the image."""
        return next((function for pattern, function in self._by_image if fnmatchcase(container.image, pattern)), None)


class ProgrammedRuntime(SimulatedRuntime):
    def __init__(self, context: Context, settings: NodeSettings, programs: Programs) -> None:
        super().__init__(context, settings)
        self.context, self.programs = context, programs
        self._is_attached = False

    async def attach(self, kubelet: RuntimeHelper) -> Sequence[Pod]:
        assert isinstance(kubelet, Kubelet)
        self.kubelet, self._is_attached = kubelet, True
        return await super().attach(kubelet)

    def launch_new_programs(self) -> None:
        """Start programs in the containers that were already running, and had none."""
        for pod in self.kubelet.active_pods() if self._is_attached else ():
            if (worker := self.kubelet.worker(*pod.key)) and isinstance(worker.runtime, _ProgrammedPod):
                worker.runtime.take_up(worker.pod, is_resumed=False)

    def pod(self, pod: Pod, sources: Sources) -> RuntimePod:
        return _ProgrammedPod(self, pod, sources)


class _ProgrammedPod(SimulatedPod):
    """A simulated pod that runs programs. A container whose image has none is left to the base class."""

    def __init__(self, runtime: ProgrammedRuntime, pod: Pod, sources: Sources) -> None:
        super().__init__(runtime, pod, sources)
        self._node, self._programs, self._key = runtime, runtime.programs, pod.key
        self._to_resume = pod if self._instances else None

    async def observe(self) -> Observed:
        if pod := self._to_resume:  # A function's state cannot be kept, so after a restart it begins again.
            self._to_resume = None
            self.take_up(pod, is_resumed=True)
        return await super().observe()

    def take_up(self, pod: Pod, *, is_resumed: bool) -> None:
        if self._to_resume:
            return
        ready = {status.name for status in statuses_of(pod.status) if status.ready and is_resumed}
        for container in containers_of(pod):
            for run in self._instances.get(container.name, ()):
                is_vacant = run.is_running and (is_resumed or run.id not in self._programs.processes)
                if is_vacant and (function := self._programs.of(container)):
                    self._launch(function, pod, container, run, is_ready=run.name in ready)

    async def prepare(self, pod: Pod) -> None:
        await super().prepare(pod)
        for container in containers_of(pod) if self._programs.processes else ():
            for run in self._instances.get(container.name, ()):
                if run.is_running and (process := self._programs.processes.get(run.id)):
                    process.files = await self._files(pod, container)

    async def _begin(self, pod: Pod, container: AnyContainer, run: ContainerInstance) -> None:
        if function := self._programs.of(container):
            self._launch(function, pod, container, run, is_ready=False)
        else:
            await super()._begin(pod, container, run)

    def _launch(
        self, function: Function, pod: Pod, container: AnyContainer, run: ContainerInstance, *, is_ready: bool
    ) -> None:
        tasks = self._node.context.tasks
        process = Process(tasks, partial(self._show_readiness, run), self._programs.on_usage)
        self._programs.processes[run.id] = process
        self._show_readiness(run, is_ready)
        life = self._live(function, process, self._with_addresses(pod), container, run)
        process.task = tasks.spawn(life, f"the program of {pod.metadata.name}")

    def _show_readiness(self, run: ContainerInstance, is_ready: bool) -> None:
        if (worker := self._node.kubelet.worker(*self._key)) and worker.runtime is self:
            worker.health_changed(run, Health(started=True, ready=is_ready))

    def _with_addresses(self, pod: Pod) -> Pod:
        """Return the pod with its addresses, which its status may not show yet."""
        host = self._node.machine().ip
        own = self._sandbox.ips[0] if self._sandbox and self._sandbox.ips else host
        return pod.replace(
            status=pod.status.replace(host_ip=host, host_ips=(HostIP(ip=host),), pod_ip=own, pod_ips=(PodIP(ip=own),))
        )

    async def _files(self, pod: Pod, container: AnyContainer) -> dict[str, str]:
        volumes, context = {volume.name: volume for volume in pod.spec.volumes}, self._node.context
        files: dict[str, str] = {}
        for mount in container.volume_mounts:
            # No program could use the usual token, and a run with it would not repeat.
            if not mount.name.startswith("kube-api-access-") and (projected := as_projected(volumes[mount.name])):
                tokens = Tokens(context.client, context.clock).get
                found = await project(pod, projected, self._sources, self._node.kubelet.allocatable, tokens)
                files |= _mounted(found, mount.mount_path, mount.sub_path)
        return files

    async def _live(
        self, function: Function, process: Process, pod: Pod, container: AnyContainer, run: ContainerInstance
    ) -> None:
        try:
            process.env = await environment(pod, container, self._sources, self._node.kubelet.allocatable, ())
            process.files = await self._files(pod, container)
        except (SyncError, Missing) as missing:
            process.write(str(missing))
            self._end(run, 128, "StartError")
            return
        args = [expand(word, process.env) for word in (*container.command, *container.args)]
        form = AsyncContainer if is_async(function) else Container
        try:
            code = await self._programs.runner.call(
                function, form(process, json.to_plain(pod), container.name, container.image, args, run.attempt)
            )
            if isinstance(code, bool) or not isinstance(code, int | None):
                raise TypeError(f"a program returns None or its exit code, not {code!r}")
        except asyncio.CancelledError:
            raise
        except SystemExit as end:
            if not isinstance(end.code, int | None):
                process.write(str(end.code))
            code = end.code if isinstance(end.code, int) else int(end.code is not None)
            self._end(run, code, end.reason if isinstance(end, Exit) else "")
        except BaseException as error:  # noqa: BLE001
            process.write("".join(traceback.format_exception(error)))
            self._programs.runner.failed(function, describe("Pod", *pod.key), error)
            self._end(run, 1)
        else:
            if code is not None or _is_meant_to_end(pod, container):
                self._end(run, code or 0)
            elif process.is_ready is None:
                process.set_ready(True)

    def _end(self, run: ContainerInstance, code: int, reason: str = "") -> None:
        code %= 256
        reason = reason or ("Error" if code else "Completed")
        for present in self._instances.get(run.name, ()):
            if present.id == run.id and present.is_running:
                self._put(replace(present, finished_at=self._node.clock.now(), exit_code=code, reason=reason))
        if process := self._programs.processes.get(run.id):
            process.is_over = True
            process.changed.set()
        self._node.kubelet.pod_changed(run.sandbox)

    async def stop(self, run: ContainerInstance, grace_seconds: int) -> None:
        if (process := self._programs.processes.get(run.id)) and process.task:
            process.task.cancel()
            self._end(run, 0)
        else:
            await super().stop(run, grace_seconds)

    async def discard(self, run: ContainerInstance) -> None:
        self._programs.processes.pop(run.id, None)
        await super().discard(run)

    async def remove(self) -> None:
        for instances in self._instances.values():
            for run in instances:
                self._programs.processes.pop(run.id, None)
        await super().remove()

    def logs(self, run: ContainerInstance, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
        process = self._programs.processes.get(run.id)
        return _lines(process, query) if process else super().logs(run, query)


def _is_meant_to_end(pod: Pod, container: AnyContainer) -> bool:
    if container in pod.spec.init_containers:
        return container.restart_policy != "Always"
    return pod.spec.restart_policy != "Always"


def _mounted(files: Mapping[str, File], mount_path: str, sub_path: str) -> Iterator[tuple[str, str]]:
    for name, file in files.items():
        if (path := PurePosixPath(name)).is_relative_to(sub_path):
            yield str(mount_path / path.relative_to(sub_path)), file.content.decode(errors="surrogateescape")


async def _lines(process: Process, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
    lines = [line for line in process.lines if not query.since or datetime.fromisoformat(line.time) >= query.since]
    read = process.lines_written
    yield lines if query.tail_lines is None else lines[max(len(lines) - query.tail_lines, 0) :]
    while query.follow and (read < process.lines_written or not process.is_over):
        if read == process.lines_written:
            await process.changed.wait()
            continue
        unread, read = process.lines_written - read, process.lines_written
        yield list(process.lines)[-unread:]
