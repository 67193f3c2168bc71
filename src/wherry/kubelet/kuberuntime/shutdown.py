"""Stops all of a node's containers gracefully through the runtime alone, without the API or a kubelet."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from wherry.api.types.core import Container, Pod
from wherry.api.types.meta import ObjectMeta
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import CONTAINER_NAME, OWNER, RUNNING, Cri, NotFound
from wherry.kubelet.kuberuntime import termination
from wherry.kubelet.layout import Layout
from wherry.kubelet.pods.handlers import HandlerRunner
from wherry.kubelet.pods.sync_pod import SHORTEST_GRACE, grace_of, is_critical
from wherry.tasks import Tasks

_REMINDER_SECONDS = 10
_MOST_NAMED = 5

Report = Callable[[str], object]


async def stop_pods(cri: Cri, layout: Layout, tasks: Tasks, report: Report) -> None:
    """Stop all pods side by side, and then the critical ones, on which others may rely. Raises RuntimeFailure."""
    running: dict[str, dict[str, str]] = {}  # By sandbox, the ID of each container by its name.
    for container in await cri.containers({OWNER: layout.name}):
        if container.state == RUNNING:
            running.setdefault(container.pod_sandbox_id, {})[container.labels[CONTAINER_NAME]] = container.id
    stops = []
    for sandbox in await cri.sandboxes({OWNER: layout.name}):
        if sandbox.id in running and (known := sandbox.metadata):
            pod = termination.recorded(layout, ObjectMeta(name=known.name, namespace=known.namespace, uid=known.uid))
            stops.append(_PodStop(cri, tasks, report, pod, sandbox.id, running[sandbox.id]))
    for are_critical in (False, True):
        if group := [stop for stop in stops if is_critical(stop.pod) == are_critical]:
            await _stop_group(group, tasks, report)


async def _stop_group(group: Sequence["_PodStop"], tasks: Tasks, report: Report) -> None:
    left = {stop.name: stop for stop in group}

    def say_who_is_left() -> None:
        names = sorted(left)
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        seconds = max(stop.seconds_left() for stop in left.values())
        report(f"Waiting up to {seconds} s for {', '.join(names[:_MOST_NAMED])}{more} to stop.")

    async def remind() -> None:
        while left:
            say_who_is_left()
            await tasks.sleep(_REMINDER_SECONDS)

    async def stop_one(stop: _PodStop) -> None:
        try:
            await stop.run()
        finally:
            left.pop(stop.name, None)

    for stop in group:
        stop.begin()
    reminders = tasks.spawn(remind(), "progress of stopping pods")
    try:
        await tasks.gather(map(stop_one, group))
    finally:
        reminders.cancel()


class _PodStop:
    def __init__(self, cri: Cri, tasks: Tasks, report: Report, pod: Pod, sandbox: str, running: dict[str, str]) -> None:
        self.pod = pod
        self.name = "/".join(pod.key)
        self._cri = cri
        self._tasks = tasks
        self._report = report
        self._sandbox = sandbox
        self._running = running
        self._deadline: datetime = tasks.clock.now()
        self._was_killed = False

    def begin(self) -> None:
        """Start the pod's grace period."""
        self._deadline = self._tasks.clock.now() + timedelta(seconds=min(grace_of(self.pod), 2**31))

    def seconds_left(self) -> int:
        return max(math.ceil((self._deadline - self._tasks.clock.now()).total_seconds()), 0)

    async def run(self) -> None:
        """Stop the sidecars after the other containers, in the reverse order of their start."""
        spec = self.pod.spec
        containers = {each.name: each for each in (*spec.init_containers, *spec.containers)}
        sidecars = [each.name for each in spec.init_containers if each.restart_policy == "Always"]
        others = [name for name in self._running if name not in sidecars]
        for names in (others, *([name] for name in reversed(sidecars) if name in self._running)):
            await self._tasks.gather(self._stop(containers.get(name) or Container(name=name)) for name in names)
        if self._was_killed:
            self._report(f"Killed {self.name}, which outlasted its grace period of {grace_of(self.pod)} s.")
        else:
            self._report(f"Stopped {self.name}.")

    async def _stop(self, container: Container) -> None:
        key = self._running[container.name]
        await self._pre_stop(container, key)
        grace = max(self.seconds_left(), SHORTEST_GRACE)
        began = self._tasks.clock.now()
        await self._cri.stop_container(key, grace)
        self._was_killed |= self._tasks.clock.now() - began >= timedelta(seconds=grace)
        # A kubelet that saw this exit could take it for the end of the pod's work, and report a Job as done.
        with suppress(NotFound):
            await self._cri.call(m.RemoveContainerRequest(container_id=key), m.RemoveContainerResponse)

    async def _pre_stop(self, container: Container, key: str) -> None:
        hook = container.lifecycle.pre_stop if container.lifecycle else None
        if not hook or not self.seconds_left():
            return
        try:
            async with asyncio.timeout(self.seconds_left()):
                execute = partial(self._cri.execute, key)
                target = HandlerRunner(execute, self._tasks, container, await self._address(), lambda *_: None)
                problem = await target.hook(hook)
        except TimeoutError:
            problem = "it outlasted the grace period"
        except RuntimeFailure as failure:
            problem = str(failure)
        if problem:
            self._report(f"The preStop hook of {container.name} in {self.name} failed: {problem!r}.")

    async def _address(self) -> str:
        request = m.PodSandboxStatusRequest(pod_sandbox_id=self._sandbox)
        status = (await self._cri.call(request, m.PodSandboxStatusResponse)).status
        own = status.network.ip if status and status.network else ""
        return own or self.pod.status.host_ip  # A pod on the host's network has no address of its own.
