"""Works out a pod's status from its state, as upstream's `generateAPIPodStatus` does."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter

from wherry.api import conditions
from wherry.api.level import ApiLevel
from wherry.api.pods import has_finished, restarts_all_containers
from wherry.api.types.core import (
    ContainerState,
    ContainerStateRunning,
    ContainerStateTerminated,
    ContainerStateWaiting,
    ContainerStatus,
    EphemeralContainer,
    HostIP,
    PodCondition,
    PodIP,
    PodStatus,
    VolumeMount,
    VolumeMountStatus,
)
from wherry.api.values import Time
from wherry.kubelet.container.state import (
    AnyContainer,
    ContainerInstance,
    PodFailure,
    PodState,
    containers_of,
    restart_delay,
)
from wherry.kubelet.pods.resources import allocated_requests, as_running, totals
from wherry.kubelet.pods.sync_pod import Resize, Start, is_resized

_RESIZE_CONDITIONS = ("PodResizePending", "PodResizeInProgress")
_BY_NAME = attrgetter("name")
_MESSAGE_BYTES = 12 * 1024  # Of termination messages. A pod's containers share them evenly.
_NEVER = Time.of(datetime.fromtimestamp(0, UTC))


def pod_status(
    state: PodState, old: PodStatus, host_ips: tuple[str, ...], resize_refusal: PodFailure | None, level: ApiLevel
) -> PodStatus:
    """Return the status to report. What others have put in `old` stays."""
    pod = state.pod
    sandbox = state.observed.sandbox
    failure = state.failure
    if failure and not (sandbox or old.container_statuses or state.observed.instances):  # It was never admitted.
        failed = old.replace(phase="Failed", reason=failure.reason, message=failure.message)
        return failed.replace(observed_generation=pod.metadata.generation, start_time=Time.of(state.started_at))
    ips = sandbox.ips if sandbox else ()
    if pod.spec.host_network:
        ips = host_ips
    status = old.replace(
        observed_generation=pod.metadata.generation,
        phase=_phase(state),
        reason=failure.reason if failure else old.reason,
        message=failure.message if failure else old.message,
        host_ip=host_ips[0],
        host_ips=tuple(HostIP(ip=each) for each in host_ips),
        pod_ip=ips[0] if ips else old.pod_ip,
        pod_ips=tuple(PodIP(ip=ip) for ip in ips) or old.pod_ips,
        start_time=old.start_time or Time.of(state.started_at),
        init_container_statuses=_statuses(state, pod.spec.init_containers),
        container_statuses=_statuses(state, sorted(pod.spec.containers, key=_BY_NAME)),
        ephemeral_container_statuses=_statuses(state, sorted(pod.spec.ephemeral_containers, key=_BY_NAME)),
    )
    if level.has("InPlacePodLevelResourcesVerticalScaling"):
        running = as_running(pod, state.running())
        status = status.replace(allocated_resources=allocated_requests(pod), resources=totals(running))
    ours = [*_conditions(state, status), *_resize_conditions(state, resize_refusal)]
    types = [condition.type for condition in ours]
    merged = tuple(each for each in old.conditions if each.type in types or each.type not in _RESIZE_CONDITIONS)
    for condition in ours:
        merged = conditions.put(merged, condition.replace(observed_generation=pod.metadata.generation), state.now)
    in_order = sorted(merged, key=lambda each: types.index(each.type) if each.type in types else -1)
    return status.replace(conditions=tuple(in_order))


def _phase(state: PodState) -> str:
    instances = [state.latest(container) for container in state.pod.spec.containers]
    # The devices of a finished pod go to other pods, so it finishes only once its claims are unprepared.
    if state.has_ended() and (has_finished(state.pod) or not state.observed.holds_claims):
        return state.outcome() or (
            "Succeeded" if all(instance and not instance.exit_code for instance in instances) else "Failed"
        )
    first_start = any(instance and instance.name == state.starting and not instance.attempt for instance in instances)
    return (
        "Running"
        if all(instance and (instance.started_at or instance.finished_at) for instance in instances) and not first_start
        else "Pending"
    )


def _statuses(state: PodState, containers: Sequence[AnyContainer]) -> tuple[ContainerStatus, ...]:
    message_bytes = _MESSAGE_BYTES // max(len([*containers_of(state.pod)]), 1)
    return tuple(_container_status(state, each, message_bytes) for each in containers)


def _container_status(state: PodState, container: AnyContainer, message_bytes: int) -> ContainerStatus:
    instances = [
        instance
        for instance in state.observed.instances.get(container.name, ())
        if instance.started_at or instance.finished_at
    ]
    if instances and instances[0].is_running and state.starting == container.name:  # Its postStart hook is not done.
        del instances[0]
    if (
        not instances
        and state.has_ended()
        and (state.failure or state.pod.is_terminating)
        and not _is_blocked(state, container)
    ):
        return _never_run(container)
    instance = instances[0] if instances else None
    waiting = _waiting(state, container, instance)
    states = [ContainerState(waiting=waiting)] if waiting else []
    states += [*(_state_of(each, message_bytes) for each in instances[:2]), ContainerState()]
    started = state.has_started(container)
    if state.is_init(container) and not state.is_sidecar(container):
        ready = bool(instance and instance.finished_at and not instance.exit_code)
    else:
        ready = bool(instance and started and state.health_of(instance).ready) and not isinstance(
            container, EphemeralContainer
        )
    status = ContainerStatus(
        name=container.name,
        state=states[0],
        last_state=states[1],
        ready=ready,
        started=started,
        image=container.image,
        volume_mounts=tuple(
            VolumeMountStatus(
                name=mount.name,
                mount_path=mount.mount_path,
                read_only=mount.read_only,
                recursive_read_only=_recursive_read_only(state, mount),
            )
            for mount in container.volume_mounts
        ),
    )
    if not instance:
        return status
    return status.replace(
        restart_count=instance.attempt,
        image=instance.image,
        image_id=instance.image_id,
        container_id=instance.id,
        user=instance.user,
        resources=instance.resources,
        allocated_resources=container.resources.requests,
        allocated_resources_status=state.observed.devices.get(container.name, ()),
    )


def _recursive_read_only(state: PodState, mount: VolumeMount) -> str | None:
    if not mount.read_only:
        return None
    is_possible = state.observed.has_recursive_read_only and mount.recursive_read_only == "IfPossible"
    return "Enabled" if is_possible or mount.recursive_read_only == "Enabled" else "Disabled"


def _is_blocked(state: PodState, container: AnyContainer) -> bool:
    """Tell whether a container's turn never came, since the init containers were not done."""
    awaited = state.uninitialised()
    return bool(awaited) and (container in awaited or not state.is_init(container))


def _never_run(container: AnyContainer) -> ContainerStatus:
    end = ContainerStateTerminated(
        exit_code=137, reason="ContainerStatusUnknown", message="The pod ended before it ran"
    )
    return ContainerStatus(
        name=container.name, image=container.image, started=False, state=ContainerState(terminated=end)
    )


def _state_of(instance: ContainerInstance, message_bytes: int) -> ContainerState:
    started_at = Time.of(instance.started_at) if instance.started_at else _NEVER
    if not instance.finished_at:
        return ContainerState(running=ContainerStateRunning(started_at=started_at))
    end = ContainerStateTerminated(
        exit_code=instance.exit_code,
        reason=instance.reason,
        message=instance.message.encode()[:message_bytes].decode(errors="ignore"),
        started_at=started_at,
        finished_at=Time.of(instance.finished_at),
        container_id=instance.id,
    )
    return ContainerState(terminated=end)


def _waiting(
    state: PodState, container: AnyContainer, instance: ContainerInstance | None
) -> ContainerStateWaiting | None:
    if instance and (instance.is_running or state.is_ending() or not state.restarts(container, instance)):
        return None
    backoff = state.backoffs.get((Start, container.name))
    is_backing_off = instance and state.restart_time(container, instance)
    if backoff and backoff.waiting and not (is_backing_off and backoff.waiting == "RunContainerError"):
        return ContainerStateWaiting(reason=backoff.waiting, message=backoff.message)
    if not instance:
        return ContainerStateWaiting(
            reason="PodInitializing" if state.pod.spec.init_containers else "ContainerCreating"
        )
    if not is_backing_off:
        is_superseded = state.is_superseded(container, instance)
        return ContainerStateWaiting(reason="RestartingAllContainers") if is_superseded else None
    delay = restart_delay(instance.recent_crashes, state.longest_delay)
    message = f"back-off {delay:g}s restarting failed container {container.name}"
    return ContainerStateWaiting(reason="CrashLoopBackOff", message=message)


def _conditions(state: PodState, status: PodStatus) -> Iterator[PodCondition]:
    spec = state.pod.spec
    sandbox = state.observed.sandbox
    if state.failure and state.failure.is_disruption:
        yield _condition("DisruptionTarget", True, "TerminationByKubelet", state.failure.message)
    yield _condition("PodReadyToStartContainers", bool(sandbox and sandbox.is_ready))
    completed = "PodCompleted" if status.phase == "Succeeded" else ""
    awaited = [container.name for container in state.uninitialised()]
    if awaited and not conditions.is_true(status.conditions, "Initialized"):
        yield _condition("Initialized", False, "ContainersNotInitialized", _listed("incomplete", awaited))
    else:
        yield _condition("Initialized", True, completed)

    sidecars = {container.name for container in spec.init_containers if state.is_sidecar(container)}
    serving = [*(each for each in status.init_container_statuses if each.name in sidecars), *status.container_statuses]
    if status.phase in ("Succeeded", "Failed"):
        containers = _condition("ContainersReady", False, completed or "PodFailed")
    elif unready := [each.name for each in serving if not each.ready]:
        containers = _condition("ContainersReady", False, "ContainersNotReady", _listed("unready", unready))
    else:
        containers = _condition("ContainersReady", True)
    gates = (gate.condition_type for gate in spec.readiness_gates)
    closed = [gate for gate in gates if not conditions.is_true(status.conditions, gate)]
    if closed and containers.status == "True":
        yield _condition("Ready", False, "ReadinessGatesNotReady", f"waiting for the conditions {', '.join(closed)}")
    else:
        yield containers.replace(type="Ready")
    yield containers
    yield _condition("PodScheduled", True)
    if restarts_all_containers(state.pod.spec):
        yield _restarting_condition(state, status.phase)


def _restarting_condition(state: PodState, phase: str) -> PodCondition:
    if phase in ("Succeeded", "Failed"):
        return _condition("AllContainersRestarting", False, "PodCompleted" if phase == "Succeeded" else "PodFailed")
    latest = (instances[0].round for instances in state.observed.instances.values() if instances)
    if state.is_ending() or max(latest, default=0) == state.round():
        return _condition("AllContainersRestarting", False)
    message = "A container has exited with a code for which its rules restart all"
    return _condition("AllContainersRestarting", True, "RestartAllContainersStarted", message)


def _resize_conditions(state: PodState, refusal: PodFailure | None) -> Iterator[PodCondition]:
    if state.is_ending():
        return
    if refusal:
        yield _condition("PodResizePending", True, refusal.reason, refusal.message)
    for container in (*state.pod.spec.init_containers, *state.pod.spec.containers):
        if (instance := state.latest(container)) and instance.is_running and is_resized(state.pod, container, instance):
            backoff = state.backoffs.get((Resize, instance.id))
            yield _condition(
                "PodResizeInProgress", True, "Error" if backoff else "", backoff.message if backoff else ""
            )
            return


def _condition(type: str, holds: bool, reason: str = "", message: str = "") -> PodCondition:
    return PodCondition(type=type, status=str(holds), reason=reason, message=message)


def _listed(adjective: str, names: Sequence[str]) -> str:
    return f"containers with {adjective} status: [{' '.join(names)}]"
