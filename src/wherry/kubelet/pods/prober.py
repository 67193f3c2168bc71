"""Keeps the health of one running container up to date, by its probes."""

from collections.abc import AsyncIterator, Callable

from wherry.api.types.core import Probe
from wherry.frozen import replace
from wherry.kubelet.container.runtime import RuntimeUnavailable
from wherry.kubelet.container.state import Health
from wherry.kubelet.pods.handlers import HandlerRunner


class Prober:
    """Runs until its target's tasks stop."""

    def __init__(
        self, runner: HandlerRunner, health: Health, changed: Callable[[Health], object], warn: Callable[[str], object]
    ) -> None:
        self._runner, self._health, self._changed, self._warn = runner, health, changed, warn
        runner.tasks.spawn(self._begin(), f"probes of {runner.container.name}")

    async def _begin(self) -> None:
        container, tasks = self._runner.container, self._runner.tasks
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
        """The result of each probe that is one of enough in a row."""
        tasks, period = self._runner.tasks, probe.period_seconds or 10
        age = tasks.clock.now() - (self._runner.started_at or tasks.clock.now())
        # A program gets a moment to open its port, and a whole period before a probe may count against its life.
        await tasks.sleep(
            max(probe.initial_delay_seconds, 0.25 if kind == "Readiness" else period) - age.total_seconds()
        )
        last, row = None, 0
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
            last, row = passed, row + 1 if passed == last else 1
            if row >= ((probe.success_threshold or 1) if passed else (probe.failure_threshold or 3)):
                yield passed
            await tasks.sleep(period - (tasks.clock.now() - began).total_seconds())

    def _fail(self, kind: str, probe: Probe) -> None:
        why = f"it failed its {kind} probe"
        self._set(replace(self._health, failure=why, grace_seconds=probe.termination_grace_period_seconds))

    def _set(self, health: Health) -> None:
        if health != self._health:
            self._health = health
            self._changed(health)
