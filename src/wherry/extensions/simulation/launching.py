"""Starts the process of a simulated container, and runs its program."""

import asyncio
import traceback

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.core import Pod, Service, ServicePort, ServiceSpec
from wherry.api.types.meta import ObjectMeta
from wherry.extensions.kinds import describe
from wherry.extensions.runner import Function, is_async
from wherry.extensions.simulation.containers import AsyncContainer, Container, Exit, exit_code_of
from wherry.extensions.simulation.process import Host, Process
from wherry.kubelet.container.environment import environment, expand, linked_services
from wherry.kubelet.container.host_names import host_name
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.container.sources import Missing
from wherry.kubelet.container.state import AnyContainer, ContainerInstance, SyncError, statuses_of
from wherry.kubelet.runtimes.simulated import empty_log, is_meant_to_finish
from wherry.tasks import Signal


def launch(host: Host, pod: Pod, container: AnyContainer, instance: ContainerInstance, *, is_resumed: bool) -> Process:
    was_ready = is_resumed and any(each.ready for each in statuses_of(pod.status) if each.name == container.name)
    process = host.programs.processes[instance.id] = Process(host, pod, container, instance, was_ready=was_ready)
    process.task = process.tasks.spawn(_live(process), f"the program of {pod.metadata.name}")
    process.task.add_done_callback(lambda _: process.close())  # Also when its node stops.
    if not process.program:
        process.log.write(empty_log(instance.image))
        process.pause()
    process.follow_life_cycle()
    if not process.program and process.life_cycle.runs_for is None and is_meant_to_finish(pod, container):
        process.end(0)
    host.kubelet.pod_changed(instance.sandbox)
    return process


async def _live(process: Process) -> None:
    if process.program and not process.is_over:
        try:
            await _prepare(process)
        except (SyncError, Missing, ApiError, OSError, RuntimeFailure) as error:
            process.log.write(str(error))
            process.end(128, "StartError")
            return
        await _run(process, process.program)
        process.pause()
    await Signal(process.tasks).wait()


async def _prepare(process: Process) -> None:
    """Give a process its variables and its files."""
    host, pod, container = process.host, process.pod, process.container
    services = host.context.informers[Service]
    await services.synced()
    # No packet reaches the address of the API's Service, so its variables name the one on loopback.
    api = host.programs.api()
    spec = ServiceSpec(cluster_ip=api.host, ports=(ServicePort(name="https", port=api.port),))
    linked = [*linked_services(pod, services), Service(metadata=ObjectMeta(name="kubernetes"), spec=spec)]
    linked = [each for each in linked if each.key != ("default", "kubernetes")]
    allocatable, read_file = host.kubelet.allocatable, process.volumes.read_file
    variables = await environment(pod, container, host.sources, allocatable, linked, read_file)
    process.env = {"HOSTNAME": host_name(pod, host.kubelet.settings) or pod.spec.node_name} | variables
    process.files = await process.volumes.mounted(container, variables)


async def _run(process: Process, program: Function) -> None:
    container, runner = process.container, process.host.programs.runner
    args = [expand(word, process.env) for word in (*container.command, *container.args)]
    form = AsyncContainer if is_async(program) else Container
    try:
        code = await runner.call(program, form(process, json.to_plain(process.pod), args))
        if isinstance(code, bool) or not isinstance(code, int | None):
            raise TypeError(f"a program returns None or its exit code, not {code!r}")
    except asyncio.CancelledError:
        raise
    except SystemExit as end:
        process.end(exit_code_of(end, process.log.write), end.reason if isinstance(end, Exit) else "")
    except BaseException as error:  # noqa: BLE001
        process.log.write("".join(traceback.format_exception(error)))
        runner.failed(program, describe("Pod", *process.pod.key), error)
        process.end(1)
    else:
        code = _code_after_return(process) if code is None else code
        if code is not None:
            process.end(code)
        elif process.says_ready is None:
            process.set_ready(True)


def _code_after_return(process: Process) -> int | None:
    """Return the exit code of a container whose program has returned None, or None if it stays up."""
    pod, container, life = process.pod, process.container, process.life_cycle
    if life.runs_for is not None:
        return None
    if life.exits is not None:
        return life.exits
    if container in pod.spec.init_containers:
        return None if container.restart_policy == "Always" else 0
    return None if process.serves or pod.spec.restart_policy == "Always" else 0
