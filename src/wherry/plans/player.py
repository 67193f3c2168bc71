"""`Player`: brings about a plan's faults while a test runs, and gives the operator time to recover from them.

The cluster settles before each of the test's calls. The first time after each step is a checkpoint, at which faults
end, time passes, the state is recorded, and faults begin, in that order.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.assembly.control_plane import ControlPlane
from wherry.clock import VirtualClock
from wherry.plans import fit
from wherry.plans.plan import USUAL_SEED, Fault, Plan, RequestFault, StepFault
from wherry.plans.programs import Program, Programs
from wherry.plans.recorder import Recorder
from wherry.plans.recording import Attempt, Checkpoint, Recording
from wherry.server.call import Call
from wherry.server.faults import UNTIL_REMOVED, WRITES, Faults, Rule, is_named

RECOVERY_SECONDS = 1200  # Longer than the longest back-off of client-go's work queues.
END_SECONDS = 130  # For which the operator is watched after the test. kopf tries a handler twice more in that time.
END = "the test ends"
# How long a fault goes on after its last step. A partition outlasts a Lease, and a stale list the wait for one.
_LASTING_SECONDS = {"lag": 5, "partition": 30, "stale restart": 30}
_MOST_REPEATS = 20
_WAIT_SECONDS = 0.5

Judge = Callable[[Recording, Checkpoint], bool]


class Player:
    """Plays one plan, once.

    With `has_recovered`, it finds the plan's waits as it goes: after a fault, time passes until that says yes.
    With `is_shifted`, the clock and the resource versions start elsewhere, which shows what depends on them.
    """

    _faults: Faults
    _programs: Programs
    _recorder: Recorder

    def __init__(self, plan: Plan, has_recovered: Judge | None = None, *, is_shifted: bool = False) -> None:
        self.plan, self._has_recovered, self._is_shifted = plan, has_recovered, is_shifted
        self.recording = Recording()
        self._checked_step = -1
        self._checking = asyncio.Lock()
        self._lasting: dict[Fault, list[Rule | Program]] = {}  # With the rules to remove and the programs to start.
        self._repeats: Counter[object] = Counter()
        self._may_recover = False

    @property
    def _step(self) -> int:
        return len(self.recording.steps)

    def seed(self, given: int | None) -> int:
        """Return the seed for the cluster, whose own argument counts only if the plan names none."""
        return next(seed for seed in (self.plan.seed, given, USUAL_SEED) if seed is not None)

    async def begin(self, plane: ControlPlane, programs: Programs, advance: Callable[[float], Awaitable[None]]) -> None:
        """Start to follow a cluster. `advance` lets so many seconds pass, and settles."""
        server = plane.server
        if self._is_shifted and isinstance(server.clock, VirtualClock):
            server.clock.jump(server.clock.now() + timedelta(seconds=61))
            unused = ConfigMap(metadata=ObjectMeta(name="wherry-shift", namespace="kube-system"))
            await plane.client.delete(await plane.client.create(unused))
        self._faults, self._programs, self._advance = server.faults, programs, advance
        self._recorder = Recorder(server, self.recording, self._is_operator)
        server.faults.planned = self._rule_for
        server.on_write.append(self._recorder.note_write)

    def note_step(self, text: str, seconds: float = 0) -> None:
        self._recorder.note_step(text, seconds)

    def note_read(self) -> None:
        """Note that the test looks at the cluster."""
        if self._lasting:
            self.recording.saw_a_fault = True

    def patience(self, seconds: float) -> float:
        """Return how long a `wait` may take. After a fault, the operator has already had its time."""
        self.note_read()
        return min(seconds, _WAIT_SECONDS) if self.recording.fired else seconds

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Note it if the cluster does not come to rest in this block."""
        try:
            yield
        except TimeoutError:
            self.recording.is_restless = True
            raise

    def _is_operator(self, user: str) -> bool:
        """Return whether the faults are for this user. Beside a real operator, functions only play other parts."""
        programs = self._programs
        if self.plan.controllers:
            return any(is_named(user, name) for name in self.plan.controllers)
        return bool(programs.process_of(user)) if programs.processes else programs.is_controller_function(user)

    def _operators(self) -> list[Program]:
        programs = self._programs
        if self.plan.controllers or not programs.processes:
            return [programs.controller_manager]
        return [process for process in programs.processes if process.is_running]

    def _rule_for(self, call: Call) -> Rule | None:
        """Record a request, and return the rule of the fault that is planned for it."""
        if not self._is_operator(call.user.name):
            if call.origin == "outside" and not self._programs.runs(call):
                self._note_test_request(call)
            return None
        if not (attempt := self._recorder.note_attempt(call)):
            return None
        self._end_lag_if_spinning(attempt)
        for fault in self.plan.faults:
            if isinstance(fault, RequestFault) and fault.point in (attempt.named, attempt.unnamed):
                return self._begin_at_request(fault, call)
        return None

    def _note_test_request(self, call: Call) -> None:
        if call.request.verb in WRITES:
            self._recorder.note_test_write(call)
        else:
            self.note_read()

    def _end_lag_if_spinning(self, attempt: Attempt) -> None:
        """Let watches catch up with an operator that repeats itself. A real lag would end while it did so."""
        if not self._lasting:
            return
        self._repeats[attempt.named[:3]] += 1
        if self._repeats[attempt.named[:3]] == _MOST_REPEATS:
            for fault, effects in self._lasting.items():
                if isinstance(fault, StepFault):
                    self._remove_rules(effects)

    def _note_fired(self, fault: Fault) -> None:
        self.recording.fired[fault] = self._step, len(self.recording.attempts)
        self._may_recover = True
        self._repeats.clear()
        for process in self._programs.processes:
            process.restarts = True  # To exit is a fair answer to a fault, as the kubelet would start it again.

    def _begin_at_request(self, fault: RequestFault, call: Call) -> Rule:
        self._note_fired(fault)
        rule = Rule(verb=fault.point.verb, resource=call.request.resource.name, times=0)
        if fault.action == "refuse":
            rule.code = 500
        elif fault.action == "lose reply to":
            rule.loses_reply = True
        elif fault.action == "delay" and fault.until:
            rule.delay = UNTIL_REMOVED
            self._faults.add(rule)
            self._lasting[fault] = [rule]
        elif fault.action == "delay":
            rule.delay = 1
        else:
            rule.crash = "before" if fault.action == "crash before" else "after"
            if fault.until and (program := self._programs.of(call)):
                rule.restarts = False
                self._lasting[fault] = [program]
        return rule

    async def _begin_after_step(self, fault: StepFault) -> None:
        self._note_fired(fault)
        effects = self._lasting[fault] = []
        operators = self._operators()
        if fault.action in ("crash", "stale restart"):
            for operator in operators:
                operator.kill()
        if fault.action == "crash":
            effects += operators
            return
        for user in dict.fromkeys(process.user for process in self._programs.processes):
            effects.append(rule := self._rule_of(fault, user))
            self._faults.add(rule)
        if fault.action == "stale restart":
            await self._start(operators)

    def _rule_of(self, fault: StepFault, user: str) -> Rule:
        rule = Rule(verb="watch", resource=fault.resource or "*", user=user, delay=UNTIL_REMOVED)
        if fault.action == "merge":
            rule.merges = True
        elif fault.action == "partition":
            rule.verb, rule.code = "*", 504
        elif fault.action == "stale restart":
            step = self.recording.steps[min(fault.as_of or fault.as_before, self._step) - 1]
            rule.as_of = step.revision if fault.as_of else step.revision_before
        return rule

    def _remove_rules(self, effects: list[Rule | Program]) -> None:
        for rule in [effect for effect in effects if isinstance(effect, Rule)]:
            effects.remove(rule)
            self._faults.remove(rule)

    async def _start(self, programs: list[Program]) -> None:
        for program in programs:
            if not program.is_running:
                await program.start()

    async def checkpoint(self) -> None:
        """Do what is due after the latest step, if that has not been done. The cluster must be at rest."""
        async with self._checking:
            if (step := self._step) == self._checked_step:
                return
            self._checked_step = step
            if step and self.plan.pause and not self.recording.steps[-1].seconds:
                await self._advance(self.plan.pause)
            due = [fault for fault in self.plan.faults if isinstance(fault, StepFault) and fault.after == step]
            for fault in due:
                if not fault.until:
                    await self._begin_after_step(fault)
            waited = await self._end_faults()
            if not self._lasting:
                waited = await self._recover(waited)
            await self._advance(max(self.plan.waits.get(step, 0) - waited, 0))
            self.recording.waits[step] = max(self.plan.waits.get(step, 0), waited)
            if not self._lasting:
                self.recording.checkpoints[step] = self._recorder.checkpoint()
            for fault in due:
                if fault.until:
                    await self._begin_after_step(fault)

    async def _end_faults(self) -> int:
        """End the faults whose last step has passed, and return the seconds that this took."""
        is_last = bool(self.recording.steps) and self.recording.steps[-1].text == END
        ending = [fault for fault in self._lasting if fault.until <= self._step or is_last]
        if not ending:
            return 0
        seconds = max(_LASTING_SECONDS.get(fault.action, 0) for fault in ending)
        await self._advance(seconds)
        for fault in ending:
            effects = self._lasting.pop(fault)
            self._remove_rules(effects)
            await self._start([effect for effect in effects if not isinstance(effect, Rule)])
        await self._advance(0)
        return seconds

    async def _recover(self, waited: int) -> int:
        """Let time pass until the operator has recovered or never will, and return the seconds since the step."""
        while self._has_recovered and self._may_recover:
            if self._has_recovered(self.recording, self._recorder.checkpoint()):
                break
            if waited >= RECOVERY_SECONDS:
                self._may_recover = False
                break
            seconds = min(max(waited // 4, 1), RECOVERY_SECONDS - waited)
            await self._advance(seconds)
            waited += seconds
        return waited

    async def end(self, *, has_failed: bool) -> None:
        """Watch the operator for a while after the test's last step."""
        if has_failed:
            self.note_read()
            self._recorder.read_changes()
            return
        await self._advance(0)
        await self.checkpoint()
        self.note_step(END, END_SECONDS)
        await self._advance(END_SECONDS)
        await self.checkpoint()
        self.recording.is_complete = True

    def check_fit(self) -> None:
        fit.check(self.plan, self.recording)
