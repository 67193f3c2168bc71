"""Decides a pod's next steps from its present state."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import Enum

from wherry.api.types.core import EphemeralContainer, Pod
from wherry.frozen import Frozen
from wherry.kubelet.pods.state import AnyContainer, PodState, Run, Verdict, containers_of

KEPT_RUNS = 2  # For `kubectl logs --previous`.
SHORTEST_GRACE = 2  # Seconds from the stop signal to the kill, however long a hook has taken.
_CRITICAL = 2_000_000_000


class PodStep(Enum):
    PREPARE = "prepare volumes"
    START_SANDBOX = "start the sandbox"
    STOP_SANDBOX = "stop the sandbox"
    RELEASE = "release volumes"
    REMOVE = "remove the pod"


class Start(Frozen):
    container: AnyContainer
    attempt: int = 0
    streak: int = 0


class Stop(Frozen):
    run: Run
    deadline: datetime
    why: str = ""  # Given if the container is to start again.


class Resize(Frozen):
    run: Run
    container: AnyContainer


class Discard(Frozen):
    run: Run


class Wait(Frozen):
    until: datetime
    after: Run | None = None  # The run whose restart is held back.


Action = PodStep | Start | Stop | Resize | Discard
Step = Action | Wait | Verdict


def key_of(action: Action) -> object:
    """Two actions with one key are never under way together."""
    if isinstance(action, PodStep):
        return action
    return (Start, action.container.name) if isinstance(action, Start) else (type(action), action.run.id)


def next_steps(state: PodState) -> list[Step]:
    """Steps that can be taken side by side. One that is under way is named again until it is done."""
    steps: list[Step] = []
    has_start = bool(state.starting)
    for step in _wind_down(state) if state.is_ending() else _keep_up(state):
        hold = state.holds.get(key_of(step)) if isinstance(step, Action) else None
        if hold and (hold.until is None or hold.until > state.now):
            steps += [Wait(hold.until)] if hold.until else []
        elif not (isinstance(step, Start) and has_start):  # Containers start one by one, in the pod's order.
            has_start = has_start or isinstance(step, Start)
            steps.append(step)
    return steps


def _keep_up(state: PodState) -> Iterator[Step]:
    pod, sandbox = state.pod, state.observed.sandbox
    if pod.spec.active_deadline_seconds is not None:
        deadline = _after(state.started_at, pod.spec.active_deadline_seconds)
        if deadline <= state.now:
            yield Verdict("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
            return
        yield Wait(deadline)
    if not state.is_prepared:
        yield PodStep.PREPARE
    if sandbox and sandbox.is_ready:
        yield from _tend_containers(state)
    elif running := state.running():
        yield from (Stop(run, _after(state.now, _grace(state)), "its sandbox has died") for run in running)
    elif sandbox and not sandbox.is_stopped:
        yield PodStep.STOP_SANDBOX
    elif state.is_prepared:
        yield PodStep.START_SANDBOX


def _tend_containers(state: PodState) -> Iterator[Step]:
    awaited = state.uninitialised()
    blocked = {container.name for container in (*awaited[1:], *state.pod.spec.containers)} if awaited else set()
    for container in containers_of(state.pod):
        if container.name == state.starting:
            continue
        run = state.latest(container)
        yield from (Discard(old) for old in state.observed.runs.get(container.name, ())[KEPT_RUNS:])
        if run and run.is_running:
            yield from _tend_running(state, container, run)
        elif run and not run.finished_at:  # An agent died between creating it and starting it.
            yield Discard(run)
        elif container.name in blocked or not state.is_prepared:
            continue
        elif not run:
            yield Start(container)
        elif container in awaited[:1] and not state.current(container):  # A new sandbox is initialised anew.
            yield Start(container, run.attempt + 1)
        elif state.restarts(container, run):
            due = state.restart_time(container, run)
            yield Wait(due, run) if due else Start(container, run.attempt + 1, run.short_runs_before + 1)


def _tend_running(state: PodState, container: AnyContainer, run: Run) -> Iterator[Step]:
    health = state.health_of(run)
    grace = _grace(state) if health.grace_seconds is None else health.grace_seconds
    resized = resized_resources(container, run)
    restarting = {policy.resource_name for policy in container.resize_policy if policy.restart_policy != "NotRequired"}
    if health.failure:
        yield Stop(run, _after(state.now, grace), health.failure)
    elif run.image != container.image and not isinstance(container, EphemeralContainer):
        yield Stop(run, _after(state.now, grace), "its image has changed")
    elif resized & restarting:
        yield Stop(run, _after(state.now, grace), "its resize policy asks for a restart")
    elif resized:
        yield Resize(run, container)


def resized_resources(container: AnyContainer, run: Run) -> set[str]:
    wanted, had = container.resources, run.resources
    return {
        name
        for name in ("cpu", "memory")
        if (wanted.requests.get(name), wanted.limits.get(name)) != (had.requests.get(name), had.limits.get(name))
    }


def _wind_down(state: PodState) -> Iterator[Step]:
    sandbox = state.observed.sandbox
    if running := state.running():
        deadline = _after(state.ending_since or state.now, _grace(state))
        sidecars = [container.name for container in state.pod.spec.init_containers if state.is_sidecar(container)]
        # Sidecars outlast the others, and go in the reverse order of their start, for as long as there is time.
        first = [run for run in running if run.name not in sidecars]
        first = first or [max(running, key=lambda run: sidecars.index(run.name))]
        yield from (Stop(run, deadline) for run in (first if state.now < deadline else running))
        if state.now < deadline and len(first) < len(running):
            yield Wait(deadline)
    elif state.starting:
        return
    elif sandbox and not sandbox.is_stopped:
        yield PodStep.STOP_SANDBOX
    elif not state.is_released:
        yield PodStep.RELEASE
    elif state.is_gone:
        yield PodStep.REMOVE


def _grace(state: PodState) -> int:
    if state.verdict and state.verdict.is_disruption:  # The node is short of something, and cannot wait.
        return 0
    return grace_of(state.pod)


def grace_of(pod: Pod) -> int:
    choices = pod.metadata.deletion_grace_period_seconds, pod.spec.termination_grace_period_seconds
    return next((seconds for seconds in choices if seconds is not None), 30)


def is_critical(pod: Pod) -> bool:
    return (pod.spec.priority or 0) >= _CRITICAL


def _after(moment: datetime, seconds: int) -> datetime:
    return moment + timedelta(seconds=min(seconds, 2**31))
