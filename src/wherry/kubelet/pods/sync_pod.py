"""Decides a pod's next steps from its present state, as upstream's `SyncPod` and `computePodActions` do."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import Enum

from wherry.api.types.core import EphemeralContainer, Pod, ResourceRequirements
from wherry.frozen import Frozen
from wherry.kubelet.container.state import (
    AnyContainer,
    Attempt,
    ContainerInstance,
    PodFailure,
    PodState,
    containers_of,
    pod_level_resources,
)
from wherry.kubelet.settings import CRITICAL_PRIORITY

KEPT_INSTANCES = 2  # For `kubectl logs --previous`.
SHORTEST_GRACE = 2  # Seconds from the stop signal to the kill, however long a hook has taken.


class PodStep(Enum):
    PREPARE = "prepare volumes"
    START_SANDBOX = "start the sandbox"
    STOP_SANDBOX = "stop the sandbox"
    RELEASE = "release volumes"
    REMOVE = "remove the pod"


class Start(Frozen):
    container: AnyContainer
    attempt: Attempt = Attempt()


class Stop(Frozen):
    instance: ContainerInstance
    deadline: datetime
    why: str = ""  # Given if the container is to start again.


class Resize(Frozen):
    instance: ContainerInstance
    container: AnyContainer


class Discard(Frozen):
    instance: ContainerInstance


class WaitUntil(Frozen):
    until: datetime
    after: ContainerInstance | None = None  # The instance whose restart is held back.


Action = PodStep | Start | Stop | Resize | Discard
Step = Action | WaitUntil | PodFailure


def key_of(action: Action) -> object:
    """Return the key of an action. Two actions with one key are never under way together."""
    if isinstance(action, PodStep):
        return action
    return (Start, action.container.name) if isinstance(action, Start) else (type(action), action.instance.id)


def next_steps(state: PodState) -> list[Step]:
    """Return steps that can be taken side by side. One that is under way is named again until it is done."""
    steps: list[Step] = []
    has_start = bool(state.starting)
    wanted = _sync_terminating(state) if state.is_ending() else _sync_active(state)
    for step in wanted:
        backoff = state.backoffs.get(key_of(step)) if isinstance(step, Action) else None
        if backoff and (backoff.until is None or backoff.until > state.now):
            if backoff.until:
                steps.append(WaitUntil(backoff.until))
        elif not (isinstance(step, Start) and has_start):  # Containers start one by one, in the pod's order.
            has_start = has_start or isinstance(step, Start)
            steps.append(step)
    return steps


def _sync_active(state: PodState) -> Iterator[Step]:
    pod = state.pod
    sandbox = state.observed.sandbox
    if pod.spec.active_deadline_seconds is not None:
        deadline = _after(state.started_at, pod.spec.active_deadline_seconds)
        if deadline <= state.now:
            yield PodFailure("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
            return
        yield WaitUntil(deadline)
    if not state.is_prepared:
        yield PodStep.PREPARE
    if superseded := superseded_running(state):  # They get no grace, and all must end before any starts again.
        yield from (Stop(instance, state.now, "all containers are to restart") for instance in superseded)
    elif sandbox and sandbox.is_ready:
        yield from _sync_containers(state)
    elif running := state.running():
        yield from (Stop(instance, _after(state.now, _grace(state)), "its sandbox has died") for instance in running)
    elif sandbox and not sandbox.is_stopped:
        yield PodStep.STOP_SANDBOX
    elif state.is_prepared:
        yield PodStep.START_SANDBOX


def superseded_running(state: PodState) -> list[ContainerInstance]:
    latest = ((container, state.latest(container)) for container in containers_of(state.pod))
    return [each for container, each in latest if each and each.is_running and state.is_superseded(container, each)]


def _sync_containers(state: PodState) -> Iterator[Step]:
    awaited = state.uninitialised()
    blocked = {container.name for container in (*awaited[1:], *state.pod.spec.containers)} if awaited else set()
    for container in containers_of(state.pod):
        if container.name == state.starting:
            continue
        instance = state.latest(container)
        yield from (Discard(old) for old in state.observed.instances.get(container.name, ())[KEPT_INSTANCES:])
        if instance and instance.is_running:
            yield from _sync_running(state, container, instance)
        elif instance and not instance.finished_at:  # A kubelet died between creating it and starting it.
            yield Discard(instance)
        elif container.name in blocked or not state.is_prepared:
            continue
        elif not instance:
            yield Start(container, Attempt(round=state.round()))
        elif container in awaited[:1] and not state.current(container) and not state.restarts_all(container, instance):
            # A new sandbox or round is initialised anew.
            yield Start(container, Attempt(instance.attempt + 1, round=state.round()))
        elif not state.restarts(container, instance):
            continue
        elif due := state.restart_time(container, instance):
            yield WaitUntil(due, instance)
        else:
            yield Start(container, Attempt(instance.attempt + 1, instance.recent_crashes + 1, state.round()))


def _sync_running(state: PodState, container: AnyContainer, instance: ContainerInstance) -> Iterator[Step]:
    health = state.health_of(instance)
    grace = _grace(state) if health.grace_seconds is None else health.grace_seconds
    restarting = {policy.resource_name for policy in container.resize_policy if policy.restart_policy != "NotRequired"}
    if health.failure:
        yield Stop(instance, _after(state.now, grace), health.failure)
    elif instance.image != container.image and not isinstance(container, EphemeralContainer):
        yield Stop(instance, _after(state.now, grace), "its image has changed")
    elif _own_or_inherited(state.pod, container, instance) & restarting:
        yield Stop(instance, _after(state.now, grace), "its resize policy asks for a restart")
    elif is_resized(state.pod, container, instance):
        yield Resize(instance, container)


def is_resized(pod: Pod, container: AnyContainer, instance: ContainerInstance) -> bool:
    """Tell whether an instance runs with other resources than it, or its pod as a whole, now asks for."""
    own = _differing(container.resources, instance.resources)
    return bool(own or _differing(pod_level_resources(pod), instance.pod_resources))


def _own_or_inherited(pod: Pod, container: AnyContainer, instance: ContainerInstance) -> set[str]:
    """Return the resources that change for the container itself. One that has no limit takes its pod's."""
    limits = pod_level_resources(pod).limits
    inherited = {name for name, had in instance.pod_resources.limits.items() if limits.get(name) != had}
    return _differing(container.resources, instance.resources) | (inherited - container.resources.limits.keys())


def _differing(wanted: ResourceRequirements, had: ResourceRequirements) -> set[str]:
    return {
        name
        for name in ("cpu", "memory")
        if (wanted.requests.get(name), wanted.limits.get(name)) != (had.requests.get(name), had.limits.get(name))
    }


def _sync_terminating(state: PodState) -> Iterator[Step]:
    sandbox = state.observed.sandbox
    if running := state.running():
        deadline = _after(state.ending_since or state.now, _grace(state))
        sidecars = [container.name for container in state.pod.spec.init_containers if state.is_sidecar(container)]
        # Sidecars outlast the others, and go in the reverse order of their start, for as long as there is time.
        first = [instance for instance in running if instance.name not in sidecars]
        first = first or [max(running, key=lambda instance: sidecars.index(instance.name))]
        yield from (Stop(instance, deadline) for instance in (first if state.now < deadline else running))
        if state.now < deadline and len(first) < len(running):
            yield WaitUntil(deadline)
    elif state.starting:
        return
    elif sandbox and not sandbox.is_stopped:
        yield PodStep.STOP_SANDBOX
    elif not state.is_released:
        yield PodStep.RELEASE
    elif state.is_gone:
        yield PodStep.REMOVE


def _grace(state: PodState) -> int:
    if state.failure and state.failure.grace_seconds is not None:
        return min(grace_of(state.pod), state.failure.grace_seconds)
    return grace_of(state.pod)


def grace_of(pod: Pod) -> int:
    choices = pod.metadata.deletion_grace_period_seconds, pod.spec.termination_grace_period_seconds
    return next((seconds for seconds in choices if seconds is not None), 30)


def is_critical(pod: Pod) -> bool:
    return (pod.spec.priority or 0) >= CRITICAL_PRIORITY


def _after(moment: datetime, seconds: int) -> datetime:
    return moment + timedelta(seconds=min(seconds, 2**31))
