"""All that is known about one pod at one moment, and what follows from it."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TypeAlias

from wherry.api.pods import RESTART_ALL, has_finished, restart_rule, restarts_all_containers, should_restart
from wherry.api.types.core import (
    Container,
    ContainerStatus,
    ContainerUser,
    EphemeralContainer,
    Pod,
    PodStatus,
    ResourceRequirements,
    ResourceStatus,
)
from wherry.frozen import Frozen, field, replace

AnyContainer: TypeAlias = Container | EphemeralContainer

_NO_RESOURCES = ResourceRequirements()
_FIRST_DELAY = 10
LONGEST_DELAY = 300
_STEADY = timedelta(minutes=10)  # An instance that runs this long is no part of a crash loop.


class ContainerInstance(Frozen, kw_only=True):
    """One instance of a container, from its creation to its exit. Each restart makes another."""

    id: str  # As in a pod's status: `containerd://...`.
    name: str
    attempt: int
    sandbox: str
    image: str  # As the pod named it.
    image_id: str = ""
    user: ContainerUser | None = None  # If the runtime tells.
    streak: int = 0  # How many short-lived instances came straight before this one.
    round: int = 0  # How often the pod had restarted all its containers before this one.
    resources: ResourceRequirements = ResourceRequirements()
    pod_resources: ResourceRequirements = ResourceRequirements()  # The pod-level ones, as this instance has them.
    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0
    reason: str = ""
    message: str = ""

    @property
    def is_running(self) -> bool:
        return self.started_at is not None and self.finished_at is None

    @property
    def recent_crashes(self) -> int:
        steady = self.started_at and self.finished_at and self.finished_at - self.started_at > _STEADY
        return 0 if steady else self.streak


class Attempt(Frozen):
    """What a new container instance is told about those before it."""

    number: int = 0
    streak: int = 0
    round: int = 0


class Sandbox(Frozen):
    id: str
    attempt: int
    ips: tuple[str, ...] = ()
    is_ready: bool = True
    is_stopped: bool = False  # One that has died still holds its address until it is stopped.


class Observed(Frozen):
    sandbox: Sandbox | None = None  # The newest.
    # By container, the newest first.
    instances: Mapping[str, tuple[ContainerInstance, ...]] = field(default_factory=dict)
    devices: Mapping[str, tuple[ResourceStatus, ...]] = field(default_factory=dict)  # Their health, by container.
    holds_claims: bool = False  # Whether drivers have yet to unprepare its resource claims.
    has_recursive_read_only: bool = False  # Whether the pod's runtime handler can make such mounts.
    unready: frozenset[str] = frozenset()  # The instances that say so themselves, as only a simulated one can.


class Health(Frozen):
    """What a container instance's probes and hooks have found."""

    started: bool = False
    ready: bool = False
    failure: str = ""  # Why the instance must be stopped.
    grace_seconds: int | None = None


class PodFailure(Frozen):
    """Why the node fails a pod."""

    reason: str
    message: str
    is_disruption: bool = False
    grace_seconds: int | None = None  # The most that its containers get, if that is not the pod's own choice.


class SyncError(Exception):
    """A step failed. `reason` is that of the event, and `waiting` what the container then shows."""

    def __init__(self, reason: str, message: str, waiting: str = "", *, awaits_change: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.waiting = waiting
        self.awaits_change = awaits_change  # Only a change to an object that the pod refers to can help.


class StepBackoff(Frozen):
    """Keeps a step that has failed from being tried again too soon."""

    until: datetime | None  # None: until something changes.
    failures: int = 0
    waiting: str = ""
    message: str = ""


class PodState(Frozen, kw_only=True):
    pod: Pod
    observed: Observed
    now: datetime
    started_at: datetime
    health: Mapping[str, Health] = field(default_factory=dict)  # By instance.
    backoffs: Mapping[object, StepBackoff] = field(default_factory=dict)  # By step.
    starting: str = ""  # The container whose start, hook included, is under way.
    failure: PodFailure | None = None
    ending_since: datetime | None = None
    is_gone: bool = False  # From the API.
    is_prepared: bool = False
    is_released: bool = False
    longest_delay: float = LONGEST_DELAY  # Of the back-off between a container's restarts.

    def latest(self, container: AnyContainer) -> ContainerInstance | None:
        instances = self.observed.instances.get(container.name)
        return instances[0] if instances else None

    def current(self, container: AnyContainer) -> ContainerInstance | None:
        """Return the latest instance, if it belongs to the present sandbox and round."""
        instance = self.latest(container)
        sandbox = self.observed.sandbox
        if instance and sandbox and instance.sandbox == sandbox.id and not self.is_superseded(container, instance):
            return instance
        return None

    def round(self) -> int:
        """Return how often all containers have been told to restart, counting an exit that has just asked for it."""
        return max(
            (
                instance.round + self.restarts_all(container, instance)
                for container in (*self.pod.spec.init_containers, *self.pod.spec.containers)
                if (instance := self.latest(container))
            ),
            default=0,
        )

    def restarts_all(self, container: AnyContainer, instance: ContainerInstance) -> bool:
        """Tell whether an instance has exited with a code for which a rule restarts all of the pod's containers."""
        if not container.restart_policy_rules or not instance.finished_at or isinstance(container, EphemeralContainer):
            return False
        rule = restart_rule(container, instance.exit_code)
        return rule is not None and rule.action == RESTART_ALL

    def is_superseded(self, container: AnyContainer, instance: ContainerInstance) -> bool:
        """Tell whether an instance dates from before the last restart of all containers."""
        if isinstance(container, EphemeralContainer) or not restarts_all_containers(self.pod.spec):
            return False
        return instance.round < self.round()

    def running(self) -> list[ContainerInstance]:
        return [
            instance for instances in self.observed.instances.values() for instance in instances if instance.is_running
        ]

    def health_of(self, instance: ContainerInstance) -> Health:
        health = self.health.get(instance.id) or Health()
        return replace(health, ready=False) if instance.id in self.observed.unready else health

    def has_started(self, container: AnyContainer) -> bool:
        instance = self.latest(container)
        return bool(
            instance and instance.is_running and self.starting != container.name and self.health_of(instance).started
        )

    def is_init(self, container: AnyContainer) -> bool:
        return any(container is other for other in self.pod.spec.init_containers)

    def is_sidecar(self, container: AnyContainer) -> bool:
        return container.restart_policy == "Always" and self.is_init(container)

    def uninitialised(self) -> tuple[Container, ...]:
        """Return the init containers that the others still wait for."""
        spec = self.pod.spec
        if not spec.init_containers or any(self.current(container) for container in spec.containers):
            return ()
        for index, container in reversed(list(enumerate(spec.init_containers))):
            if instance := self.current(container):
                succeeded = instance.finished_at is not None and instance.exit_code == 0
                done = self.has_started(container) if self.is_sidecar(container) else succeeded
                return spec.init_containers[index + 1 :] if done else spec.init_containers[index:]
        return spec.init_containers

    def restarts(self, container: AnyContainer, instance: ContainerInstance) -> bool:
        """Tell whether another instance is to follow this one, unless the pod ends first."""
        if isinstance(container, EphemeralContainer):
            return False
        policy = container.restart_policy or self.pod.spec.restart_policy
        if self.is_sidecar(container) or self.is_superseded(container, instance):
            return True
        if self.health_of(instance).failure and policy != "Never":
            return True
        if self.is_init(container) and not instance.exit_code:
            return False
        return should_restart(container, self.pod.spec, instance.exit_code)

    def restart_time(self, container: AnyContainer, instance: ContainerInstance) -> datetime | None:
        """Return when the back-off after an instance's exit ends, if it has not yet."""
        if not instance.finished_at or not instance.recent_crashes or instance.image != container.image:
            return None
        due = instance.finished_at + timedelta(seconds=restart_delay(instance.recent_crashes, self.longest_delay))
        return due if due > self.now else None

    def outcome(self) -> str | None:
        """Return `Succeeded` or `Failed`, once the pod's containers have settled which."""
        if has_finished(self.pod):
            return self.pod.status.phase
        if self.failure:
            return "Failed"
        for container in self.pod.spec.init_containers:
            if (instance := self.latest(container)) and instance.exit_code and not self.restarts(container, instance):
                return "Failed"
        failed = False
        for container in self.pod.spec.containers:
            instance = self.latest(container)
            if not instance or not instance.finished_at or self.restarts(container, instance):
                return None
            failed = failed or instance.exit_code != 0
        return "Failed" if failed else "Succeeded"

    def unready(self) -> "PodState":
        """Return the state as it would be if every readiness probe had failed."""
        return replace(self, health={key: replace(health, ready=False) for key, health in self.health.items()})

    def is_ending(self) -> bool:
        return self.is_gone or self.pod.is_terminating or self.outcome() is not None

    def has_ended(self) -> bool:
        sandbox = self.observed.sandbox
        return self.is_ending() and not self.starting and not self.running() and (not sandbox or sandbox.is_stopped)


def restart_delay(failures: int, longest: float = LONGEST_DELAY) -> float:
    return min(_FIRST_DELAY << min(failures - 1, 10), longest)


def pod_level_resources(pod: Pod) -> ResourceRequirements:
    return pod.spec.resources or _NO_RESOURCES


def containers_of(pod: Pod) -> tuple[AnyContainer, ...]:
    return *pod.spec.init_containers, *pod.spec.containers, *pod.spec.ephemeral_containers


def statuses_of(status: PodStatus) -> tuple[ContainerStatus, ...]:
    return *status.init_container_statuses, *status.container_statuses, *status.ephemeral_container_statuses


def field_path(pod: Pod, name: str) -> str:
    """Return the path by which an event names a container."""
    if any(container.name == name for container in pod.spec.init_containers):
        return f"spec.initContainers{{{name}}}"
    if any(container.name == name for container in pod.spec.ephemeral_containers):
        return f"spec.ephemeralContainers{{{name}}}"
    return f"spec.containers{{{name}}}"


def reported_instances(pod: Pod, sandbox: str = "") -> dict[str, tuple[ContainerInstance, ...]]:
    """Return the container instances that the pod's status tells of."""
    specs = {container.name: container for container in containers_of(pod)}
    found = {}
    for status in statuses_of(pod.status):
        if status.name not in specs:
            continue
        instances: list[ContainerInstance] = []
        for state in (status.state, status.last_state):
            instance = ContainerInstance(
                id=status.container_id,
                name=status.name,
                attempt=max(status.restart_count - len(instances), 0),
                sandbox=sandbox,
                image=status.image,
                image_id=status.image_id,
                resources=status.resources or specs[status.name].resources,
                pod_resources=pod_level_resources(pod),
            )
            if state.running:
                instances.append(replace(instance, started_at=state.running.started_at))
            elif (end := state.terminated) and end.finished_at:
                instance = replace(
                    instance, id=end.container_id, started_at=end.started_at, finished_at=end.finished_at
                )
                instances.append(replace(instance, exit_code=end.exit_code, reason=end.reason, message=end.message))
        if instances:
            found[status.name] = tuple(instances)
    return found


def lost(instance: ContainerInstance, now: datetime) -> ContainerInstance:
    """Mark as exited an instance that the runtime no longer knows."""
    if instance.finished_at:
        return instance
    message = "The container vanished while the node's kubelet was not watching"
    return replace(instance, finished_at=now, exit_code=137, reason="ContainerStatusUnknown", message=message)
