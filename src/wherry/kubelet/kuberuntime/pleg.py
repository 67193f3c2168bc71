"""Keeps track of one pod's sandboxes and containers, as upstream's pod lifecycle event generator (PLEG) does.

It does not relist on a timer: it hears of exits from the kernel.
"""

import asyncio
import json as plain_json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wherry.api.codecs import json
from wherry.api.types.core import ContainerUser, LinuxContainerUser, ResourceRequirements
from wherry.api.values import Json
from wherry.backoff import back_off
from wherry.clock import stopwatch
from wherry.files import write_private
from wherry.frozen import replace
from wherry.host.processes import exit_of
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeUnavailable
from wherry.kubelet.container.state import ContainerInstance, Observed, Sandbox, lost
from wherry.kubelet.container.termination_message import LONGEST_MESSAGE, termination_message
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import CREATED, EXITED, OWNER, POD_UID, READY, RUNNING, NotFound, moment
from wherry.kubelet.cri.logs import last_lines
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.metrics import SLOW, histogram

# A container's annotations: with them, a kubelet that starts again knows all that the last one did.
IMAGE = "wherry.dev/image"
STREAK = "wherry.dev/streak"
ROUND = "wherry.dev/round"
RESOURCES = "wherry.dev/resources"
POD_RESOURCES = "wherry.dev/pod-resources"
MESSAGE_POLICY = "wherry.dev/termination-message-policy"
_RELIST_DURATION = histogram("kubelet_pleg_relist_duration_seconds", "Time to list one pod's containers.", bounds=SLOW)
_RELIST_INTERVAL = histogram("kubelet_pleg_relist_interval_seconds", "Time between two such lists.", bounds=SLOW)


class SandboxProcess(NamedTuple):
    id: str
    pid: int
    image: str


def bare_id(instance: ContainerInstance) -> str:
    return instance.id.partition("://")[2]


class Pleg:
    def __init__(self, node: Dependencies, uid: str, logs: Path) -> None:
        self._node = node
        self._cri = node.cri
        self._uid = uid
        self._logs = logs
        self.labels = {OWNER: node.layout.name, POD_UID: uid}
        self.sandboxes: dict[str, Sandbox] = {}
        self.instances: dict[str, ContainerInstance] = {}  # By bare ID.
        self.sandbox_process: SandboxProcess | None = None  # Of the last sandbox that was ready.
        self.listeners: set[asyncio.Event] = set()  # Set when an instance changes.
        self._states: dict[str, int] = {}
        self._last_relist = 0.0
        self._is_in_doubt = True  # Whether anything may have changed since the last relist began, but what is noted.
        self._spares_relist = False
        self._watches = node.tasks.scope()
        self._one_at_a_time = asyncio.Lock()

    @property
    def sandbox(self) -> Sandbox | None:
        return max(self.sandboxes.values(), key=lambda sandbox: sandbox.attempt, default=None)

    def log_of(self, name: str, attempt: int) -> Path:
        return self._logs / name / f"{attempt}.log"

    def file_of(self, name: str, attempt: int, what: str) -> Path:
        """Return the path of one of a container instance's files.

        `what` is `message` (on termination), `resources` or `pod-resources` (after a resize), or `starting`.
        """
        return self._node.layout.pods / self._uid / "containers" / name / f"{attempt}.{what}"

    def note_resize(self, instance: ContainerInstance, own: ResourceRequirements, of_pod: ResourceRequirements) -> None:
        for what, resources in (("resources", own), ("pod-resources", of_pod)):
            write_private(self.file_of(instance.name, instance.attempt, what), json.encode(resources))
        if latest := self.instances.get(bare_id(instance)):
            self.instances[bare_id(instance)] = replace(latest, resources=own, pod_resources=of_pod)

    @contextmanager
    def starting(self, key: str, name: str, attempt: int) -> Iterator[None]:
        """Leave a mark if the start of a container is cut off.

        The runtime then fails it, through no fault of its own.
        """
        mark = self.file_of(name, attempt, "starting")
        mark.touch()
        try:
            yield
        except RuntimeFailure as failure:
            if not isinstance(failure, RuntimeUnavailable):
                mark.unlink()
                self._states.pop(key, None)
            raise
        mark.unlink()

    async def close(self) -> None:
        await self._watches.stop()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Have the next observation relist, since the block changes sandboxes or containers."""
        try:
            yield
        finally:
            self._is_in_doubt = True

    def spare_relist(self) -> None:
        """Let the next observation go by what is known, unless something else has changed. Each call costs CPU."""
        self._spares_relist = True

    async def note_container(self, key: str, sandbox: str) -> None:
        """Learn of a container that has just been started, in place of a relist."""
        async with self._one_at_a_time:
            await self._refresh_instance(key, sandbox)
        if key in self.instances:
            self.spare_relist()
            self._tell_listeners()

    async def _relist(self) -> None:
        metrics, earlier, self._last_relist = self._node.tasks.metrics, self._last_relist, stopwatch()
        if earlier:
            metrics.observe(_RELIST_INTERVAL, self._last_relist - earlier)
        self._is_in_doubt = False
        try:
            with metrics.timing(_RELIST_DURATION):
                await self._refresh_sandboxes()
                await self._refresh_instances()
        except BaseException:
            self._is_in_doubt = True
            raise

    async def observe(self) -> Observed:
        async with self._one_at_a_time:
            is_spared, self._spares_relist = self._spares_relist, False
            if self._is_in_doubt or not is_spared:
                await self._relist()
        instances: dict[str, tuple[ContainerInstance, ...]] = {}
        for instance in sorted(self.instances.values(), key=lambda instance: -instance.attempt):
            instances[instance.name] = (*instances.get(instance.name, ()), instance)
        return Observed(self.sandbox, instances)

    async def _refresh_sandboxes(self) -> None:
        listed = {item.id: item for item in await self._cri.sandboxes(self.labels)}
        self.sandboxes = {key: sandbox for key, sandbox in self.sandboxes.items() if key in listed}
        for key, item in listed.items():
            known = self.sandboxes.get(key)
            is_ready = item.state == READY
            if known and (known.is_ready or not is_ready):
                self.sandboxes[key] = replace(known, is_ready=is_ready)
                continue
            reply = await self._sandbox_status(key)
            network = (reply.status and reply.status.network) or m.PodSandboxNetworkStatus()
            ips = tuple(filter(None, (network.ip, *(each.ip for each in network.additional_ips))))
            if reply.status and reply.status.linux and _is_on_host_network(reply.status.linux):
                ips = self._node.ips
            self.sandboxes[key] = Sandbox(key, item.metadata.attempt if item.metadata else 0, ips, is_ready)
            if is_ready:
                info = _verbose(reply.info)
                self.sandbox_process = SandboxProcess(key, info.get("pid", 0), info.get("image", ""))
                self._watch(info, key, self._sandbox_lives)

    async def _refresh_instances(self) -> None:
        listed = {item.id: item for item in await self._cri.containers(self.labels)}
        changed = [item for item in listed.values() if self._states.get(item.id) != item.state]
        self.instances = {key: instance for key, instance in self.instances.items() if key in listed}
        self._states = {key: state for key, state in self._states.items() if key in listed}
        for item in changed:
            await self._refresh_instance(item.id, item.pod_sandbox_id)
        self._tell_listeners()

    async def _refresh_instance(self, key: str, sandbox: str) -> None:
        with suppress(NotFound):
            reply = await self._container_status(key)
            if status := reply.status:
                is_watched = self._states.get(key) == RUNNING
                self.instances[key] = self._instance_of(status, sandbox)
                self._states[key] = status.state
                if status.state == RUNNING and not is_watched:
                    self._watch(_verbose(reply.info), key, self._container_lives)

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener.set()

    def _instance_of(self, status: m.ContainerStatus, sandbox: str) -> ContainerInstance:
        metadata = status.metadata or m.ContainerMetadata()
        notes = status.annotations

        def resources(what: str, annotation: str) -> ResourceRequirements:
            resized = self.file_of(metadata.name, metadata.attempt, what)
            text = resized.read_bytes() if resized.exists() else notes.get(annotation, "{}").encode()
            return json.decode(text, ResourceRequirements)

        instance = ContainerInstance(
            id=f"{self._node.runtime_name}://{status.id}",
            name=metadata.name,
            attempt=metadata.attempt,
            sandbox=sandbox,
            image=notes[IMAGE],
            image_id=status.image_ref,
            user=_user_of(status) if self._node.level.has("SupplementalGroupsPolicy") else None,
            streak=int(notes[STREAK]),
            round=int(notes.get(ROUND, 0)),
            resources=resources("resources", RESOURCES),
            pod_resources=resources("pod-resources", POD_RESOURCES),
            started_at=moment(status.started_at),
        )
        now = self._node.tasks.clock.now()
        if status.state != EXITED:
            return instance if status.state in (CREATED, RUNNING) else lost(instance, now)
        if not instance.started_at and self.file_of(instance.name, instance.attempt, "starting").exists():
            return instance  # As good as never started, so it is made again.
        message = ": ".join(filter(None, (status.message, self._termination_message(instance, status))))
        finished_at = moment(status.finished_at) or now
        return replace(
            instance, finished_at=finished_at, exit_code=status.exit_code, reason=status.reason, message=message
        )

    def _termination_message(self, instance: ContainerInstance, status: m.ContainerStatus) -> str:
        text = b""
        with suppress(FileNotFoundError), self.file_of(instance.name, instance.attempt, "message").open("rb") as file:
            file.seek(max(file.seek(0, 2) - LONGEST_MESSAGE, 0))
            text = file.read(LONGEST_MESSAGE)
        log = partial(last_lines, self.log_of(instance.name, instance.attempt))
        return termination_message(text, status.exit_code, status.annotations.get(MESSAGE_POLICY, ""), log)

    async def _sandbox_status(self, key: str, verbose: bool = True) -> m.PodSandboxStatusResponse:
        request = m.PodSandboxStatusRequest(pod_sandbox_id=key, verbose=verbose)
        return await self._cri.call(request, m.PodSandboxStatusResponse)

    async def _container_status(self, key: str, verbose: bool = True) -> m.ContainerStatusResponse:
        request = m.ContainerStatusRequest(container_id=key, verbose=verbose)
        return await self._cri.call(request, m.ContainerStatusResponse)

    async def _sandbox_lives(self, key: str) -> bool:
        status = (await self._sandbox_status(key, verbose=False)).status
        return status is not None and status.state == READY

    async def _container_lives(self, key: str) -> bool:
        status = (await self._container_status(key, verbose=False)).status
        return status is not None and status.state == RUNNING

    def _watch(self, info: Json, key: str, lives: Callable[[str], Awaitable[bool]]) -> None:
        self._watches.spawn(self._await_exit(info.get("pid", 0), key, lives), "watch for an exit")

    async def _await_exit(self, pid: int, key: str, lives: Callable[[str], Awaitable[bool]]) -> None:
        """Wake the pod's worker once the runtime knows of an exit.

        The kernel knows a moment before the runtime. Of a process that we cannot see, we keep asking.
        """
        with self._watches.idle():
            await exit_of(pid)
        attempts = 1
        while True:
            attempts += 1
            await self._watches.sleep(back_off(attempts, first=0.02, longest=1))
            try:
                if not await lives(key):
                    break
            except NotFound:
                break
            except RuntimeFailure:
                continue
        self._is_in_doubt = True
        self._node.kubelet.pod_changed(self._uid)


def _verbose(info: Mapping[str, str]) -> Json:
    return plain_json.loads(info.get("info", "{}"))


def _user_of(status: m.ContainerStatus) -> ContainerUser | None:
    if not (ids := status.user and status.user.linux):
        return None
    return ContainerUser(
        linux=LinuxContainerUser(uid=ids.uid, gid=ids.gid, supplemental_groups=ids.supplemental_groups)
    )


def _is_on_host_network(status: m.LinuxPodSandboxStatus) -> bool:
    options = status.namespaces.options if status.namespaces else None
    return options is not None and options.network == 2
