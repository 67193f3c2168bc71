"""Says what a pod's status is, given its state."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from wherry.api import conditions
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
    VolumeMountStatus,
)
from wherry.api.values import Time
from wherry.kubelet.pods.plan import Resize, Start, resized_resources
from wherry.kubelet.pods.state import AnyContainer, PodState, Run, Verdict, containers_of, restart_delay

_RESIZE_CONDITIONS = ("PodResizePending", "PodResizeInProgress")
_BY_NAME = attrgetter("name")
_MESSAGE_BYTES = 12 * 1024  # Of termination messages. A pod's containers share them evenly.
_NEVER = Time.of(datetime.fromtimestamp(0, UTC))


def pod_status(state: PodState, old: PodStatus, host_ip: str, resize_refusal: Verdict | None = None) -> PodStatus:
    """What others have put in `old` stays."""
    pod, sandbox, verdict = state.pod, state.observed.sandbox, state.verdict
    if verdict and not (sandbox or old.container_statuses or state.observed.runs):  # It was never admitted.
        failed = old.replace(phase="Failed", reason=verdict.reason, message=verdict.message)
        return failed.replace(observed_generation=pod.metadata.generation, start_time=Time.of(state.started_at))
    ips = (host_ip,) if pod.spec.host_network else sandbox.ips if sandbox else ()
    status = old.replace(
        observed_generation=pod.metadata.generation,
        phase=_phase(state),
        reason=verdict.reason if verdict else old.reason,
        message=verdict.message if verdict else old.message,
        host_ip=host_ip,
        host_ips=(HostIP(ip=host_ip),),
        pod_ip=ips[0] if ips else old.pod_ip,
        pod_ips=tuple(PodIP(ip=ip) for ip in ips) or old.pod_ips,
        start_time=old.start_time or Time.of(state.started_at),
        init_container_statuses=_statuses(state, pod.spec.init_containers),
        container_statuses=_statuses(state, sorted(pod.spec.containers, key=_BY_NAME)),
        ephemeral_container_statuses=_statuses(state, sorted(pod.spec.ephemeral_containers, key=_BY_NAME)),
    )
    ours = [*_conditions(state, status), *_resize_conditions(state, resize_refusal)]
    types = [condition.type for condition in ours]
    merged = tuple(each for each in old.conditions if each.type in types or each.type not in _RESIZE_CONDITIONS)
    for condition in ours:
        merged = conditions.put(merged, condition.replace(observed_generation=pod.metadata.generation), state.now)
    in_order = sorted(merged, key=lambda each: types.index(each.type) if each.type in types else -1)
    return status.replace(conditions=tuple(in_order))


def _phase(state: PodState) -> str:
    runs = [state.latest(container) for container in state.pod.spec.containers]
    if state.has_ended():
        return state.outcome() or ("Succeeded" if all(run and not run.exit_code for run in runs) else "Failed")
    first_start = any(run and run.name == state.starting and not run.attempt for run in runs)
    return (
        "Running" if all(run and (run.started_at or run.finished_at) for run in runs) and not first_start else "Pending"
    )


def _statuses(state: PodState, containers: Sequence[AnyContainer]) -> tuple[ContainerStatus, ...]:
    room = _MESSAGE_BYTES // max(len([*containers_of(state.pod)]), 1)
    return tuple(_container_status(state, each, room) for each in containers)


def _container_status(state: PodState, container: AnyContainer, message_bytes: int) -> ContainerStatus:
    runs = [run for run in state.observed.runs.get(container.name, ()) if run.started_at or run.finished_at]
    if runs and runs[0].is_running and state.starting == container.name:  # Its postStart hook is not done.
        del runs[0]
    if (
        not runs
        and state.has_ended()
        and (state.verdict or state.pod.is_terminating)
        and not _is_blocked(state, container)
    ):
        return _never_run(container)
    run = runs[0] if runs else None
    waiting = _waiting(state, container, run)
    states = [ContainerState(waiting=waiting)] if waiting else []
    states += [*(_state_of(each, message_bytes) for each in runs[:2]), ContainerState()]
    started = state.has_started(container)
    if state.is_init(container) and not state.is_sidecar(container):
        ready = bool(run and run.finished_at and not run.exit_code)
    else:
        ready = bool(run and started and state.health_of(run).ready) and not isinstance(container, EphemeralContainer)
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
                recursive_read_only="Disabled" if mount.read_only else None,
            )
            for mount in container.volume_mounts
        ),
    )
    if not run:
        return status
    return status.replace(
        restart_count=run.attempt,
        image=run.image,
        image_id=run.image_id,
        container_id=run.id,
        resources=run.resources,
        allocated_resources=container.resources.requests,
    )


def _is_blocked(state: PodState, container: AnyContainer) -> bool:
    """Whether its turn never came, since the init containers were not done."""
    awaited = state.uninitialised()
    return bool(awaited) and (container in awaited or not state.is_init(container))


def _never_run(container: AnyContainer) -> ContainerStatus:
    end = ContainerStateTerminated(
        exit_code=137, reason="ContainerStatusUnknown", message="The pod ended before it ran"
    )
    return ContainerStatus(
        name=container.name, image=container.image, started=False, state=ContainerState(terminated=end)
    )


def _state_of(run: Run, message_bytes: int) -> ContainerState:
    started_at = Time.of(run.started_at) if run.started_at else _NEVER
    if not run.finished_at:
        return ContainerState(running=ContainerStateRunning(started_at=started_at))
    end = ContainerStateTerminated(
        exit_code=run.exit_code,
        reason=run.reason,
        message=run.message.encode()[:message_bytes].decode(errors="ignore"),
        started_at=started_at,
        finished_at=Time.of(run.finished_at),
        container_id=run.id,
    )
    return ContainerState(terminated=end)


def _waiting(state: PodState, container: AnyContainer, run: Run | None) -> ContainerStateWaiting | None:
    if run and (run.is_running or state.is_ending() or not state.restarts(container, run)):
        return None
    hold, is_backing_off = state.holds.get((Start, container.name)), run and state.restart_time(container, run)
    if hold and hold.waiting and not (is_backing_off and hold.waiting == "RunContainerError"):
        return ContainerStateWaiting(reason=hold.waiting, message=hold.message)
    if not run:
        return ContainerStateWaiting(
            reason="PodInitializing" if state.pod.spec.init_containers else "ContainerCreating"
        )
    if not is_backing_off:
        return None
    delay = timedelta(seconds=restart_delay(run.short_runs_before))
    message = f"back-off {delay.seconds}s restarting failed container {container.name}"
    return ContainerStateWaiting(reason="CrashLoopBackOff", message=message)


def _conditions(state: PodState, status: PodStatus) -> Iterator[PodCondition]:
    spec, sandbox = state.pod.spec, state.observed.sandbox
    if state.verdict and state.verdict.is_disruption:
        yield _condition("DisruptionTarget", True, "TerminationByKubelet", state.verdict.message)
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


def _resize_conditions(state: PodState, refusal: Verdict | None) -> Iterator[PodCondition]:
    if state.is_ending():
        return
    if refusal:
        yield _condition("PodResizePending", True, refusal.reason, refusal.message)
    for container in (*state.pod.spec.init_containers, *state.pod.spec.containers):
        if (run := state.latest(container)) and run.is_running and resized_resources(container, run):
            hold = state.holds.get((Resize, run.id))
            yield _condition("PodResizeInProgress", True, "Error" if hold else "", hold.message if hold else "")
            return


def _condition(type: str, holds: bool, reason: str = "", message: str = "") -> PodCondition:
    return PodCondition(type=type, status=str(holds), reason=reason, message=message)


def _listed(adjective: str, names: Sequence[str]) -> str:
    return f"containers with {adjective} status: [{' '.join(names)}]"
