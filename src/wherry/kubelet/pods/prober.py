"""Keeps the health of one running container up to date, as upstream's prober does."""

from collections import Counter
from collections.abc import AsyncIterator, Callable

from wherry.api.types.core import Probe
from wherry.frozen import replace
from wherry.kubelet.container.runtime import RuntimeUnavailable
from wherry.kubelet.container.state import Health
from wherry.kubelet.pods.handlers import HandlerRunner

_OPENING_SECONDS = 0.25


class Prober:
    """Runs a container's probes until its runner's tasks stop."""

    def __init__(
        self,
        runner: HandlerRunner,
        health: Health,
        changed: Callable[[Health], object],
        warn: Callable[[str], object],
        results: Counter[tuple[str, str, str]],
        *,
        is_listening: bool,
    ) -> None:
        """Start the probes. `is_listening` says that the container is known to have opened its ports."""
        self._opening_seconds = 0 if is_listening else _OPENING_SECONDS
        self._runner = runner
        self._health = health
        self._changed = changed
        self._warn = warn
        self._counts = results
        runner.tasks.spawn(self._begin(), f"probes of {runner.container.name}")

    async def _begin(self) -> None:
        container = self._runner.container
        tasks = self._runner.tasks
        if container.startup_probe and not self._health.started:
            if not await anext(self._results("Startup", container.startup_probe)):
                self._fail("startup", container.startup_probe)
                return
            self._set(replace(self._health, started=True, ready=not container.readiness_probe))
        if container.liveness_probe:
            tasks.spawn(self._watch_liveness(container.liveness_probe), f"liveness probe of {container.name}")
        if container.readiness_probe:
            async for passed in self._results("Readiness", container.readiness_probe):
                self._set(replace(self._health, ready=passed))

    async def _watch_liveness(self, probe: Probe) -> None:
        results = self._results("Liveness", probe)
        while await anext(results):
            pass
        self._fail("liveness", probe)

    async def _results(self, kind: str, probe: Probe) -> AsyncIterator[bool]:
        """Yield the result of each probe that is one of enough in a row."""
        tasks = self._runner.tasks
        period = probe.period_seconds or 10
        age = tasks.clock.now() - (self._runner.started_at or tasks.clock.now())
        # A program gets a moment to open its port, and a whole period before a probe may count against its life.
        least_delay = self._opening_seconds if kind == "Readiness" else period
        await tasks.sleep(max(probe.initial_delay_seconds, least_delay) - age.total_seconds())
        last = None
        row = 0
        while True:
            began = tasks.clock.now()
            try:
                problem = await self._runner.probe(probe)
            except RuntimeUnavailable:
                await tasks.sleep(period)
                continue
            if problem is not None:
                self._warn(f"{kind} probe failed: {problem}")
            passed = problem is None
            self._counts[self._runner.container.name, kind, "successful" if passed else "failed"] += 1
            row = row + 1 if passed == last else 1
            last = passed
            threshold = (probe.success_threshold or 1) if passed else (probe.failure_threshold or 3)
            if row >= threshold:
                yield passed
            await tasks.sleep(period - (tasks.clock.now() - began).total_seconds())

    def _fail(self, kind: str, probe: Probe) -> None:
        why = f"it failed its {kind} probe"
        self._set(replace(self._health, failure=why, grace_seconds=probe.termination_grace_period_seconds))

    def _set(self, health: Health) -> None:
        if health != self._health:
            self._health = health
            self._changed(health)
