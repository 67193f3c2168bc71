"""Syncs one pod, as upstream's pod workers do: it observes, takes the next steps, and keeps the results."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast

from wherry.api.errors import ApiError
from wherry.api.level import ApiLevel
from wherry.api.types.core import LifecycleHandler, Pod
from wherry.backoff import back_off
from wherry.client.events import EventRecorder
from wherry.clock import stopwatch
from wherry.frozen import replace
from wherry.kubelet.container.runtime import Runtime, RuntimeFailure
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import (
    AnyContainer,
    ContainerInstance,
    Health,
    PodFailure,
    PodState,
    StepBackoff,
    SyncError,
    containers_of,
    field_path,
    lost,
    reported_instances,
    restart_delay,
    statuses_of,
)
from wherry.kubelet.pod_source import PodSource
from wherry.kubelet.pods.handlers import HandlerRunner
from wherry.kubelet.pods.prober import Prober
from wherry.kubelet.pods.sync_pod import (
    SHORTEST_GRACE,
    Action,
    Discard,
    PodStep,
    Resize,
    Start,
    Stop,
    WaitUntil,
    key_of,
    next_steps,
)
from wherry.tasks import Tasks

_PULL_ERROR_SHOWN = 3  # Seconds before ErrImagePull gives way to ImagePullBackOff.
_PROBES = ("startup_probe", "liveness_probe", "readiness_probe")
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
    """The worker of one pod.

    Each step runs in a task of its own, so one that hangs delays neither another pod nor this pod's end.
    """

    def __init__(
        self,
        pod: Pod,
        runtime: Runtime,
        pod_source: PodSource,
        tasks: Tasks,
        events: EventRecorder,
        wake: Callable[[], object],
        level: ApiLevel,
        longest_delay: float,
    ) -> None:
        self.pod = pod  # With the resources that the node has granted.
        self.state: PodState | None = None  # As of the last `sync`.
        self.failure: PodFailure | None = None
        self.is_gone = self.is_removed = False
        self.first_seen = stopwatch()
        self.probe_results: Counter[tuple[str, str, str]] | None = None  # By container, kind and result.
        self._tasks = tasks
        self._events = events
        self._wake = wake
        self._level = level
        self._longest_delay = longest_delay
        self._is_simulated = runtime.is_simulated
        self.sources = Sources(pod_source, pod.metadata.namespace, self._sources_changed)
        self.runtime = runtime.pod(pod, self.sources)

        self._started_at: datetime = pod.status.start_time or tasks.clock.now()
        self._ending_since: datetime | None = None
        self._is_prepared = self._is_released = self._is_paused = False
        self._refresh_at: datetime | None = None  # When the volumes are next due.
        self._changes = 0  # To the pod's sources, so that a step can tell whether it has read the latest.
        self._remembered = reported_instances(pod)
        self._doing: dict[object, tuple[Action, asyncio.Task[None]]] = {}
        self._interruptible: dict[asyncio.Task[object], None] = {}
        self._backoffs: dict[object, StepBackoff] = {}
        self._health: dict[str, Health] = {}
        self._probers: dict[str, tuple[Tasks, set[str]]] = {}  # With the names of the probes that they run.
        self._announced: set[tuple[str, str]] = set()  # An instance, and the reason of an event that it gets once.

    @property
    def is_busy(self) -> bool:
        """Whether steps are under way that will soon change its status. In a simulation, one may wait for `advance`."""
        return bool(self._doing) and not (self._is_simulated and any(map(self.runtime.runs, containers_of(self.pod))))

    def update(self, pod: Pod) -> None:
        old = self.pod
        self.pod = pod
        shown = [(each.spec, each.metadata.labels, each.metadata.annotations) for each in (old, pod)]
        if shown[0] != shown[1]:
            self._backoffs.clear()
            self._sources_changed()

    def _sources_changed(self) -> None:
        self._changes += 1
        self._refresh_at = self._tasks.clock.now()
        self._backoffs = {key: backoff for key, backoff in self._backoffs.items() if backoff.until}
        self._wake()

    async def sync(self) -> datetime | None:
        """Start the next steps, and return when to look again if nothing happens."""
        state = await self._observe()
        steps = next_steps(state)
        times = []
        if state.is_ending():
            self._ending_since = self._ending_since or state.now
            for task in self._interruptible:
                task.cancel()
        elif state.is_prepared and self._refresh_at:
            steps.append(PodStep.PREPARE if self._refresh_at <= state.now else WaitUntil(self._refresh_at))
        for step in steps:
            if isinstance(step, PodFailure):
                self.end(step)
            elif isinstance(step, WaitUntil):
                times.append(step.until)
                if instance := step.after:
                    self._announce(instance, "BackOff", f"Back-off restarting failed container {instance.name}")
            else:
                self._dispatch(step)
        return min(times, default=None)

    def end(self, failure: PodFailure) -> None:
        if not self.failure:
            self.failure = failure
            record = self._events.note if failure.reason == "DeadlineExceeded" else self._events.warn
            record(self.pod, failure.reason, failure.message)
            self._wake()
        elif failure.grace_seconds == 0:  # The node can wait no longer.
            self.failure = replace(self.failure, grace_seconds=0)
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
        for name, instances in self._remembered.items():
            if name not in observed.instances:
                observed = replace(
                    observed,
                    instances={**observed.instances, name: tuple(lost(instance, now) for instance in instances[:1])},
                )
        self._remembered = {
            name: instances for name, instances in observed.instances.items() if instances[0].started_at
        }
        state = self.state = PodState(
            pod=self.pod,
            observed=observed,
            now=now,
            started_at=self._started_at,
            health=self._health,
            backoffs=self._backoffs,
            starting=next((step.container.name for step in doing.values() if isinstance(step, Start)), ""),
            failure=self.failure,
            ending_since=self._ending_since,
            is_gone=self.is_gone,
            is_prepared=self._is_prepared,
            is_released=self._is_released,
            longest_delay=self._longest_delay,
        )
        self._keep_probing(state)
        return state

    def _keep_probing(self, state: PodState) -> None:
        running = {instance.id: instance for instance in state.running() if instance.name != state.starting}
        for ended in [key for key in self._probers if key not in running]:
            self._tasks.spawn(self._probers.pop(ended)[0].stop(), "end of probes")
        known = {instance.id for instances in state.observed.instances.values() for instance in instances}
        if not state.starting:
            for forgotten in self._health.keys() - known:
                del self._health[forgotten]
        self._announced = {entry for entry in self._announced if entry[0] in known}
        for instance in running.values():
            if container := self._container(instance):
                self._probe(container, instance)

    def _probe(self, container: AnyContainer, instance: ContainerInstance) -> None:
        """Start the probes that an instance answers. A simulated one may begin to answer more at any time."""
        stated = {name: getattr(container, name) for name in _PROBES}
        answered = {name for name, probe in stated.items() if probe and self.runtime.answers(instance, probe)}
        scope, probed = self._probers.get(instance.id, (None, set()))
        health = self._health.get(instance.id)
        if health and (health.failure or answered == probed):
            return
        if scope:
            self._tasks.spawn(self._probers.pop(instance.id)[0].stop(), "end of probes")
        if unanswered := {name: cast(Any, None) for name, probe in stated.items() if probe and name not in answered}:
            container = container.replace(**unanswered)
        health = self._health[instance.id] = self._first_health(container, instance)
        if answered:
            scope = self._tasks.scope()
            self._probers[instance.id] = scope, answered
            runner, changed = self._runner(container, instance, scope), partial(self._health_changed, instance)
            warn = partial(self._warn, "Unhealthy", container=instance.name)
            if self.probe_results is None:
                self.probe_results = Counter()
            Prober(runner, health, changed, warn, self.probe_results, is_listening=self._is_simulated)

    def _first_health(self, container: AnyContainer, instance: ContainerInstance) -> Health:
        earlier = next((each for each in statuses_of(self.pod.status) if each.container_id == instance.id), None)
        started = not container.startup_probe or bool(earlier and earlier.started)
        return Health(started, started and (not container.readiness_probe or bool(earlier and earlier.ready)))

    def _health_changed(self, instance: ContainerInstance, health: Health) -> None:
        self._health[instance.id] = replace(
            health, failure=self._health.get(instance.id, health).failure or health.failure
        )
        self._wake()

    def _dispatch(self, action: Action) -> None:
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
        except SyncError as sync_error:
            if not sync_error.awaits_change or changes == self._changes:
                self._back_off(action, sync_error)
        except (RuntimeFailure, ApiError, OSError) as error:
            reason, waiting = _FAILURES.get(action if isinstance(action, PodStep) else type(action), ("FailedSync", ""))
            self._back_off(action, SyncError(reason, str(error), waiting))
        else:
            self._backoffs.pop(key_of(action), None)

    def _back_off(self, action: Action, sync_error: SyncError) -> None:
        key = key_of(action)
        name = action.container.name if isinstance(action, Start) else ""
        self._warn(sync_error.reason, sync_error.message, name)
        if sync_error.reason in ("ErrImageNeverPull", "InspectFailed"):  # Tools look for this one of any failed start.
            self._warn("Failed", f"Error: {sync_error.waiting}", name)
        failures = self._backoffs[key].failures + 1 if key in self._backoffs else 1
        is_pull = sync_error.waiting == "ErrImagePull"
        delay = restart_delay(failures) if is_pull else back_off(failures + 1, first=0.5, longest=30)
        until = None if sync_error.awaits_change else self._tasks.clock.now() + timedelta(seconds=delay)
        backoff = self._backoffs[key] = StepBackoff(until, failures, sync_error.waiting, sync_error.message)
        if action is PodStep.PREPARE and self._is_prepared:
            self._refresh_at = until
        if is_pull and isinstance(action, Start):
            self._tasks.clock.call_later(_PULL_ERROR_SHOWN, partial(self._show_pull_back_off, action, backoff))

    def _show_pull_back_off(self, start: Start, backoff: StepBackoff) -> None:
        if self._backoffs.get(key_of(start)) is backoff:
            message = f'Back-off pulling image "{start.container.image}"'
            self._backoffs[key_of(start)] = replace(
                backoff, waiting="ImagePullBackOff", message=f"{message}: {backoff.message}"
            )
            self._events.note(self.pod, "BackOff", message, field_path(self.pod, start.container.name))
            self._wake()

    async def _take(self, action: Action) -> None:
        match action:
            case PodStep.PREPARE:
                self._refresh_at = None
                with self._unless_ending():
                    due = await self.runtime.prepare(self.pod)
                self._is_prepared = True
                self._refresh_at = self._refresh_at or due
            case PodStep.START_SANDBOX:
                sandbox = self.state and self.state.observed.sandbox
                await self.runtime.start_sandbox(self.pod, sandbox.attempt + 1 if sandbox else 0)
            case Start():
                await self._start(action)
            case Resize(instance, container):
                await self.runtime.resize(self.pod, container, instance)
            case Stop():
                await self._stop(action)
            case Discard(instance):
                await self.runtime.discard(instance)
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
        """Cancel the block if the pod ends.

        It is for what may take long and can be dropped halfway: calls that make containers are left to finish.
        """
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
        instance = await self.runtime.start(self.pod, container, step.attempt)
        message = f"{'Started' if self.runtime.runs(container) else 'Simulating'} container {container.name}"
        self._events.note(self.pod, "Started", message, field_path(self.pod, container.name))
        if container.lifecycle and (hook := container.lifecycle.post_start):
            with self._unless_ending():
                problem = await self._hook(hook, container, instance)
            if problem:
                self._warn("FailedPostStartHook", f"PostStartHook failed: {problem}", container.name)
                self._health[instance.id] = Health(failure="its postStart hook failed")

    async def _stop(self, step: Stop) -> None:
        instance = step.instance
        container = self._container(step.instance)
        if step.why:
            self._health[instance.id] = replace(self._health.get(instance.id, Health()), failure=step.why)
        message = f"Stopping container {instance.name}" + (f": {step.why}" if step.why else "")
        is_first_try = self._announce(instance, "Killing", message)
        hook = container and container.lifecycle and container.lifecycle.pre_stop
        if container and hook and is_first_try and self._seconds_until(step.deadline) > 0:
            with suppress(TimeoutError):
                async with self._tasks.timeout(self._seconds_until(step.deadline)):
                    if problem := await self._hook(hook, container, instance):
                        self._warn("FailedPreStopHook", f"PreStopHook failed: {problem}", instance.name)
        is_superseded = container and self.state and self.state.is_superseded(container, instance)
        seconds = 0 if is_superseded else max(self._seconds_until(step.deadline), SHORTEST_GRACE)
        await self.runtime.stop(instance, seconds)

    async def _hook(self, hook: LifecycleHandler, container: AnyContainer, instance: ContainerInstance) -> str | None:
        if not self.runtime.answers(instance, hook):
            return None
        return await self._runner(container, instance, self._tasks).hook(hook)

    def _runner(self, container: AnyContainer, instance: ContainerInstance, tasks: Tasks) -> HandlerRunner:
        sandbox = self.state and self.state.observed.sandbox
        address = sandbox.ips[0] if sandbox and sandbox.ips else ""
        execute = partial(self.runtime.execute, instance)
        warn = partial(self._warn, container=instance.name)
        return HandlerRunner(
            execute, tasks, container, address, warn, instance.started_at, self._level, self.runtime.locate
        )

    def _container(self, instance: ContainerInstance) -> AnyContainer | None:
        return next((container for container in containers_of(self.pod) if container.name == instance.name), None)

    def _seconds_until(self, moment: datetime) -> int:
        return math.ceil((moment - self._tasks.clock.now()).total_seconds())

    def _announce(self, instance: ContainerInstance, reason: str, message: str) -> bool:
        """Record an event once for each instance, and tell whether this was the first time."""
        if (instance.id, reason) in self._announced:
            return False
        self._announced.add((instance.id, reason))
        record = self._events.note if reason == "Killing" else self._events.warn
        record(self.pod, reason, message, field_path(self.pod, instance.name))
        return True

    def _warn(self, reason: str, message: str, container: str = "") -> None:
        self._events.warn(self.pod, reason, message, field_path(self.pod, container) if container else "")
