"""The shell around one pod's plan: it observes, takes the steps, and remembers what came of them."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial

from wherry.api.errors import ApiError
from wherry.api.types.core import LifecycleHandler, Pod
from wherry.client.events import Events
from wherry.client.queue import back_off
from wherry.frozen import replace
from wherry.kubelet.feeds import Feed
from wherry.kubelet.pods.actions import Target
from wherry.kubelet.pods.plan import (
    SHORTEST_GRACE,
    Action,
    Discard,
    PodStep,
    Resize,
    Start,
    Stop,
    Wait,
    key_of,
    next_steps,
)
from wherry.kubelet.pods.probes import Prober
from wherry.kubelet.pods.sources import Sources
from wherry.kubelet.pods.state import (
    AnyContainer,
    Health,
    Hold,
    PodState,
    Run,
    Setback,
    Verdict,
    containers_of,
    field_path,
    lost,
    reported_runs,
    restart_delay,
    statuses_of,
)
from wherry.kubelet.runtimes.base import Runtime, RuntimeFailure
from wherry.tasks import Tasks

_PULL_ERROR_SHOWN = 3  # Seconds before ErrImagePull gives way to ImagePullBackOff.
_FAILURES: dict[object, tuple[str, str]] = {
    PodStep.PREPARE: ("FailedMount", ""),
    PodStep.START_SANDBOX: ("FailedCreatePodSandBox", ""),
    PodStep.STOP_SANDBOX: ("FailedKillPod", ""),
    PodStep.RELEASE: ("FailedUnmount", ""),
    Start: ("Failed", "CreateContainerError"),
    Stop: ("FailedKillPod", ""),
    Resize: ("ResizeError", ""),
}


class PodWorker:
    """Each step runs in a task of its own, so one that hangs delays neither another pod nor this pod's end."""

    def __init__(
        self, pod: Pod, runtime: Runtime, feed: Feed, tasks: Tasks, events: Events, wake: Callable[[], object]
    ) -> None:
        self.pod = pod  # With the resources that the node has granted.
        self.state: PodState | None = None  # As of the last `sync`.
        self.verdict: Verdict | None = None
        self.is_gone = self.is_removed = False
        self._tasks, self._events, self._wake, self._is_simulated = tasks, events, wake, runtime.is_simulated
        self.sources = Sources(feed, pod.metadata.namespace, self._sources_changed)
        self.runtime = runtime.pod(pod, self.sources)

        self._started_at: datetime = pod.status.start_time or tasks.clock.now()
        self._ending_since: datetime | None = None
        self._is_prepared = self._is_released = self._is_paused = False
        self._refresh_at: datetime | None = None  # When the volumes are next due.
        self._changes = 0  # To the pod's sources, so that a step can tell whether it has read the latest.
        self._remembered = reported_runs(pod)
        self._doing: dict[object, tuple[Action, asyncio.Task[None]]] = {}
        self._interruptible: dict[asyncio.Task[object], None] = {}
        self._holds: dict[object, Hold] = {}
        self._health: dict[str, Health] = {}
        self._probers: dict[str, Tasks] = {}
        self._announced: set[tuple[str, str]] = set()  # A run, and the reason of an event that it gets once.

    @property
    def is_busy(self) -> bool:
        return bool(self._doing)

    def update(self, pod: Pod) -> None:
        old, self.pod = self.pod, pod
        shown = [(each.spec, each.metadata.labels, each.metadata.annotations) for each in (old, pod)]
        if shown[0] != shown[1]:
            self._holds.clear()
            self._sources_changed()

    def _sources_changed(self) -> None:
        self._changes += 1
        self._refresh_at = self._tasks.clock.now()
        self._holds = {key: hold for key, hold in self._holds.items() if hold.until}
        self._wake()

    async def sync(self) -> datetime | None:
        """Set off the next steps, and say when to look again if nothing happens."""
        state = await self._observe()
        steps, times = next_steps(state), []
        if state.is_ending():
            self._ending_since = self._ending_since or state.now
            for task in self._interruptible:
                task.cancel()
        elif state.is_prepared and self._refresh_at:
            steps.append(PodStep.PREPARE if self._refresh_at <= state.now else Wait(self._refresh_at))
        for step in steps:
            if isinstance(step, Verdict):
                self.end(step)
            elif isinstance(step, Wait):
                times.append(step.until)
                if run := step.after:
                    self._announce(run, "BackOff", f"Back-off restarting failed container {run.name}")
            else:
                self._set_off(step)
        return min(times, default=None)

    def end(self, verdict: Verdict) -> None:
        if not self.verdict:
            self.verdict = verdict
            record = self._events.note if verdict.reason == "DeadlineExceeded" else self._events.warn
            record(self.pod, verdict.reason, verdict.message)
            self._wake()

    async def pause(self) -> None:
        """Take no further step, and return once no container is on the point of starting."""
        self._is_paused = True
        for task in self._interruptible:
            task.cancel()
        if starts := [task for action, task in self._doing.values() if isinstance(action, Start)]:
            await asyncio.wait(starts)

    def resume(self) -> None:
        self._is_paused = False
        self._sources_changed()  # The pause may have cut a refresh of the volumes short.

    async def _observe(self) -> PodState:
        doing = {key: action for key, (action, _) in self._doing.items()}
        observed = await self.runtime.observe()
        if doing.keys() != self._doing.keys():  # A step that ended while we looked may not show in what we saw.
            return await self._observe()
        now = self._tasks.clock.now()
        for name, runs in self._remembered.items():
            if name not in observed.runs:
                observed = replace(observed, runs={**observed.runs, name: tuple(lost(run, now) for run in runs[:1])})
        self._remembered = {name: runs for name, runs in observed.runs.items() if runs[0].started_at}
        state = self.state = PodState(
            pod=self.pod,
            observed=observed,
            now=now,
            started_at=self._started_at,
            health=self._health,
            holds=self._holds,
            starting=next((step.container.name for step in doing.values() if isinstance(step, Start)), ""),
            verdict=self.verdict,
            ending_since=self._ending_since,
            is_gone=self.is_gone,
            is_prepared=self._is_prepared,
            is_released=self._is_released,
        )
        self._keep_probing(state)
        return state

    def _keep_probing(self, state: PodState) -> None:
        running = {run.id: run for run in state.running() if run.name != state.starting}
        for ended in [key for key in self._probers if key not in running]:
            self._tasks.spawn(self._probers.pop(ended).stop(), "end of probes")
        known = {run.id for runs in state.observed.runs.values() for run in runs}
        for forgotten in self._health.keys() - known if not state.starting else ():
            del self._health[forgotten]
        self._announced = {entry for entry in self._announced if entry[0] in known}
        for run in running.values():
            if run.id not in self._health and (container := self._container(run)):
                self._health[run.id] = health = self._first_health(container, run)
                probes = container.startup_probe or container.liveness_probe or container.readiness_probe
                if probes and not self._is_simulated:
                    scope = self._probers[run.id] = self._tasks.scope()
                    warn = partial(self._warn, "Unhealthy", container=run.name)
                    Prober(self._target(container, run, scope), health, partial(self.health_changed, run), warn)

    def _first_health(self, container: AnyContainer, run: Run) -> Health:
        if self._is_simulated:
            return Health(started=True, ready=True)
        earlier = next((each for each in statuses_of(self.pod.status) if each.container_id == run.id), None)
        started = not container.startup_probe or bool(earlier and earlier.started)
        return Health(started, started and (not container.readiness_probe or bool(earlier and earlier.ready)))

    def health_changed(self, run: Run, health: Health) -> None:
        self._health[run.id] = replace(health, failure=self._health.get(run.id, health).failure or health.failure)
        self._wake()

    def _set_off(self, action: Action) -> None:
        if self._is_paused:
            return
        key = key_of(action)
        if under_way := self._doing.get(key):
            earlier, task = under_way
            if isinstance(action, Stop) and isinstance(earlier, Stop) and action.deadline < earlier.deadline:
                task.cancel()  # The grace period has been cut. Its end brings us back here.
        elif action not in (PodStep.STOP_SANDBOX, PodStep.RELEASE) or not self._doing:
            task = self._tasks.spawn(self._attempt(action), f"pod {self.pod.metadata.name}")
            self._doing[key] = action, task
            task.add_done_callback(partial(self._done, key))

    def _done(self, key: object, _task: object) -> None:
        self._doing.pop(key)
        self._wake()

    async def _attempt(self, action: Action) -> None:
        changes = self._changes
        try:
            await self._take(action)
        except Setback as setback:
            if not setback.awaits_change or changes == self._changes:
                self._hold(action, setback)
        except (RuntimeFailure, ApiError, OSError) as error:
            reason, waiting = _FAILURES.get(action if isinstance(action, PodStep) else type(action), ("FailedSync", ""))
            self._hold(action, Setback(reason, str(error), waiting))
        else:
            self._holds.pop(key_of(action), None)

    def _hold(self, action: Action, setback: Setback) -> None:
        key, name = key_of(action), action.container.name if isinstance(action, Start) else ""
        self._warn(setback.reason, setback.message, name)
        if setback.reason in ("ErrImageNeverPull", "InspectFailed"):  # Tools look for this one of any failed start.
            self._warn("Failed", f"Error: {setback.waiting}", name)
        failures = self._holds[key].failures + 1 if key in self._holds else 1
        is_pull = setback.waiting == "ErrImagePull"
        delay = restart_delay(failures) if is_pull else back_off(failures + 1, first=0.5, longest=30)
        until = None if setback.awaits_change else self._tasks.clock.now() + timedelta(seconds=delay)
        hold = self._holds[key] = Hold(until, failures, setback.waiting, setback.message)
        if action is PodStep.PREPARE and self._is_prepared:
            self._refresh_at = until
        if is_pull and isinstance(action, Start):
            self._tasks.clock.call_later(_PULL_ERROR_SHOWN, partial(self._show_pull_back_off, action, hold))

    def _show_pull_back_off(self, start: Start, hold: Hold) -> None:
        if self._holds.get(key_of(start)) is hold:
            message = f'Back-off pulling image "{start.container.image}"'
            self._holds[key_of(start)] = replace(hold, waiting="ImagePullBackOff", message=f"{message}: {hold.message}")
            self._events.note(self.pod, "BackOff", message, field_path(self.pod, start.container.name))
            self._wake()

    async def _take(self, action: Action) -> None:
        match action:
            case PodStep.PREPARE:
                self._refresh_at = None
                with self._unless_ending():
                    due = await self.runtime.prepare(self.pod)
                self._is_prepared, self._refresh_at = True, self._refresh_at or due
            case PodStep.START_SANDBOX:
                sandbox = self.state and self.state.observed.sandbox
                await self.runtime.start_sandbox(self.pod, sandbox.attempt + 1 if sandbox else 0)
            case Start():
                await self._start(action)
            case Resize(run, container):
                await self.runtime.resize(self.pod, container, run)
            case Stop():
                await self._stop(action)
            case Discard(run):
                await self.runtime.discard(run)
            case PodStep.STOP_SANDBOX:
                await self.runtime.stop_sandbox()
            case PodStep.RELEASE:
                await self.runtime.release()
                self.sources.close()
                self._is_released = True
            case PodStep.REMOVE:
                await self.runtime.remove()
                self.is_removed = True

    @contextmanager
    def _unless_ending(self) -> Iterator[None]:
        """Around what may take long and can be dropped halfway. Calls that make containers are left to finish."""
        task = asyncio.current_task()
        if self._ending_since or self._is_paused or not task:
            raise asyncio.CancelledError
        self._interruptible[task] = None
        try:
            yield
        finally:
            del self._interruptible[task]

    async def _start(self, step: Start) -> None:
        container = step.container
        with self._unless_ending():
            await self.runtime.fetch_image(self.pod, container)
        run = await self.runtime.start(self.pod, container, step.attempt, step.streak)
        message = f"{'Simulating' if self._is_simulated else 'Started'} container {container.name}"
        self._events.note(self.pod, "Started", message, field_path(self.pod, container.name))
        if container.lifecycle and (hook := container.lifecycle.post_start):
            with self._unless_ending():
                problem = await self._hook(hook, container, run)
            if problem:
                self._warn("FailedPostStartHook", f"PostStartHook failed: {problem}", container.name)
                self._health[run.id] = Health(failure="its postStart hook failed")

    async def _stop(self, step: Stop) -> None:
        run, container = step.run, self._container(step.run)
        if step.why:
            self._health[run.id] = replace(self._health.get(run.id, Health()), failure=step.why)
        message = f"Stopping container {run.name}" + (f": {step.why}" if step.why else "")
        is_first_try = self._announce(run, "Killing", message)
        hook = container and container.lifecycle and container.lifecycle.pre_stop
        if container and hook and is_first_try and self._seconds_until(step.deadline) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds_until(step.deadline)):
                    if problem := await self._hook(hook, container, run):
                        self._warn("FailedPreStopHook", f"PreStopHook failed: {problem}", run.name)
        await self.runtime.stop(run, max(self._seconds_until(step.deadline), SHORTEST_GRACE))

    async def _hook(self, hook: LifecycleHandler, container: AnyContainer, run: Run) -> str | None:
        return None if self._is_simulated else await self._target(container, run, self._tasks).hook(hook)

    def _target(self, container: AnyContainer, run: Run, tasks: Tasks) -> Target:
        sandbox = self.state and self.state.observed.sandbox
        address = sandbox.ips[0] if sandbox and sandbox.ips else ""
        execute, warn = partial(self.runtime.execute, run), partial(self._warn, container=run.name)
        return Target(execute, tasks, container, address, warn, run.started_at)

    def _container(self, run: Run) -> AnyContainer | None:
        return next((container for container in containers_of(self.pod) if container.name == run.name), None)

    def _seconds_until(self, moment: datetime) -> int:
        return math.ceil((moment - self._tasks.clock.now()).total_seconds())

    def _announce(self, run: Run, reason: str, message: str) -> bool:
        """False if it has been said before."""
        if (run.id, reason) in self._announced:
            return False
        self._announced.add((run.id, reason))
        record = self._events.note if reason == "Killing" else self._events.warn
        record(self.pod, reason, message, field_path(self.pod, run.name))
        return True

    def _warn(self, reason: str, message: str, container: str = "") -> None:
        self._events.warn(self.pod, reason, message, field_path(self.pod, container) if container else "")
