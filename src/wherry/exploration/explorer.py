"""`Explorer`: records a clean run, tries faults within a budget, and confirms what they find."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from tqdm import tqdm

from wherry.clock import RealClock
from wherry.exploration import baseline, story
from wherry.exploration.candidates import Candidates
from wherry.exploration.comparing import Comparison, Masks
from wherry.exploration.findings import Finding, subject_of
from wherry.exploration.leftovers import leftovers
from wherry.exploration.report import Failure, Report
from wherry.exploration.runs import Play, record
from wherry.exploration.workers import Workers, usable_cores
from wherry.frozen import replace
from wherry.plans import fit
from wherry.plans.plan import Plan
from wherry.plans.player import RECOVERY_SECONDS, Player
from wherry.plans.recording import Checkpoint, Recording

BUDGET, TIMEOUT_SECONDS = 200, 600.0
_ROUND = 24  # So many plans are tried side by side, before their suspects are examined one by one.
_MOST_FAILURES = 10
_MOST_EXAMINED = 4  # After so many suspects of one kind have come to nothing, others of that kind are passed over.
_Kind = tuple[int, str]


@dataclass(frozen=True)
class Options:
    plan: Plan = field(default_factory=Plan)  # With faults, it is the only one to try.
    budget: int = BUDGET
    timeout: float = TIMEOUT_SECONDS
    workers: int | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.budget < 1 or self.timeout <= 0 or (self.workers is not None and self.workers < 1):
            raise ValueError("budget, timeout and workers must be above zero")


class _Trial(NamedTuple):
    plan: Plan  # With the waits that the run has found.
    recording: Recording
    findings: list[Finding]
    ends_wrong: bool


class Explorer:
    """Explores one scenario, once. `replay_line` turns a plan's text into the line that replays it."""

    _clean: Recording

    def __init__(self, play: Play, options: Options, replay_line: Callable[[str], str]) -> None:
        self._play, self._options, self._replay_line = play, options, replay_line
        self._base = replace(options.plan, faults=(), waits={})
        self._deadline = RealClock().now() + timedelta(seconds=options.timeout)
        self._masks = Masks(options.ignore)
        self._runs = self._tried = 0
        self._controls: dict[str, Recording] = {}
        self._failures: dict[_Kind, Failure] = {}
        self._ending_wrong: set[_Kind] = set()  # Of the failures.
        self._examined: Counter[tuple[_Kind, bool]] = Counter()
        self._unconfirmed: list[str] = []

    def explore(self) -> Report:
        """Raises what the scenario raises without any fault, unless that is because the operator never rests."""
        if never_rests := self._record_clean_run():
            self._add(self._base, self._clean, [never_rests])
            return self._report(0)
        other_seed = baseline.check_and_learn(self._play, self._base, self._clean, self._masks)
        self._runs += 2
        self._check_leftovers()
        if self._options.plan.faults:
            trial = self._try(self._options.plan)
            self._runs += 1
            fit.check(trial.plan, trial.recording)
            self._examine(trial)
            return self._report(0)
        return self._report(self._search(Candidates(self._clean, other_seed)))

    def _record_clean_run(self) -> Finding | None:
        player = Player(self._base)
        self._clean = player.recording
        self._runs += 1
        try:
            self._play(player)
        except TimeoutError as error:
            if not self._clean.is_restless:
                raise
            return Finding("NeverRests", len(self._clean.steps), str(error))
        return None

    def _check_leftovers(self) -> None:
        if leftovers(self._clean, self._options.ignore):
            patient = replace(self._base, waits={len(self._clean.steps): RECOVERY_SECONDS})
            recording = self._control(patient)
            if recording.is_complete and (found := leftovers(recording, self._options.ignore)):
                self._add(patient, recording, found)

    def _search(self, candidates: Candidates) -> int:
        """Try single faults and then pairs, and return how many single ones the budget has left out."""
        singles = [replace(self._base, faults=(fault,)) for fault in candidates.singles()]
        count = self._options.workers or usable_cores()
        progress = tqdm(desc="exploring", unit="run", total=min(len(singles), self._options.budget), disable=None)
        with Workers(self._try, count) as workers, progress:
            trials = list(self._try_all(singles, workers, progress.update))
            passed = [each for each in trials if each.recording.fired and each.recording.is_complete]
            harmless = [(each.plan.faults[0], each.recording) for each in passed if not each.findings]
            # Pairs are many and seldom find more, so they get half as many runs as the single faults.
            pairs = candidates.pairs(harmless, self._base.seed or 0)[: len(singles) // 2]
            progress.total = min(len(singles) + len(pairs), self._options.budget)
            list(self._try_all([replace(self._base, faults=pair) for pair in pairs], workers, progress.update))
        return len(singles) - len(trials)

    def _try_all(
        self, plans: list[Plan], workers: "Workers[Plan, _Trial]", advance_progress: Callable[[], object]
    ) -> Iterator[_Trial]:
        for start in range(0, len(plans), _ROUND):
            trials = []
            for trial in workers.map(self._within_budget(plans[start : start + _ROUND])):
                advance_progress()
                trials.append(trial)
            # Nothing else runs meanwhile, so runs that share a file or a port cannot cause a false report.
            for trial in sorted(trials, key=_plainest_first):
                self._examine(trial)
            yield from trials

    def _within_budget(self, plans: list[Plan]) -> Iterator[Plan]:
        for plan in plans:
            is_late = RealClock().now() > self._deadline
            if is_late or self._tried == self._options.budget or self._has_found_enough:
                return
            self._tried += 1
            self._runs += 1
            yield plan

    def _try(self, plan: Plan) -> _Trial:
        """Run a plan, with as much time for recovery as it turns out to need."""
        recording = record(self._play, Player(replace(plan, waits={}), self._has_recovered))
        comparison = Comparison(self._clean, recording, self._masks)
        findings = comparison.findings() if recording.fired else []
        ends_wrong = bool(findings) and comparison.ends_wrong()
        recording.checkpoints, recording.changes = {}, []  # They are large, and a replay gives them again.
        return _Trial(replace(plan, waits=recording.waits), recording, findings, ends_wrong)

    def _has_recovered(self, recording: Recording, checkpoint: Checkpoint) -> bool:
        return Comparison(self._clean, recording, self._masks).has_recovered(checkpoint)

    def _run(self, plan: Plan) -> Recording:
        self._runs += 1
        return record(self._play, Player(plan))

    def _control(self, plan: Plan) -> Recording:
        """Return a run in which as much time passes as under this plan, and nothing fails."""
        without_faults = replace(plan, faults=())
        if not any(plan.waits.values()):
            return self._clean
        if (text := str(without_faults)) not in self._controls:
            self._controls[text] = self._run(without_faults)
        return self._controls[text]

    def _examine(self, trial: _Trial) -> None:
        """Report what a trial has found, if it is new, is due to the faults, and shows again in a replay."""
        if not trial.findings:
            return
        kind = _kind_of(trial.findings)
        is_known = kind in self._ending_wrong or (kind in self._failures and not trial.ends_wrong)
        if is_known or self._examined[kind, trial.ends_wrong] == _MOST_EXAMINED or self._has_found_enough:
            return
        self._examined[kind, trial.ends_wrong] += 1
        plan = self._shrunk(trial).plan
        recording = self._run(plan)
        comparison = Comparison(self._control(plan), recording, self._masks)
        findings = comparison.findings()
        if findings and not self._only_needed_time(plan, recording, findings):
            self._add(plan, recording, findings, ends_wrong=comparison.ends_wrong())
        elif not findings and not Comparison(self._clean, recording, self._masks).findings():
            self._unconfirmed.append(str(plan))

    @property
    def _has_found_enough(self) -> bool:
        return len(self._failures) >= _MOST_FAILURES

    def _shrunk(self, trial: _Trial) -> _Trial:
        """Return the trial with as few faults, lasting as briefly, as still go wrong in the same way."""
        for simpler in _simpler(trial.plan):
            self._runs += 1
            candidate = self._try(simpler)
            if (
                candidate.findings
                and _kind_of(candidate.findings) == _kind_of(trial.findings)
                and candidate.ends_wrong >= trial.ends_wrong
            ):
                return self._shrunk(candidate)
        return trial

    def _only_needed_time(self, plan: Plan, recording: Recording, findings: list[Finding]) -> bool:
        """Return whether a test that fails passes with more time. It may look at what is outside the cluster."""
        if findings[0].reason != "TestFailed":
            return False
        patient = replace(plan, waits={**plan.waits, len(recording.steps): RECOVERY_SECONDS})
        error = self._run(patient).error
        if error and error.place == findings[0].subject:
            return False
        # The test may go on to fail for the time that has been added.
        return not error or error == self._control(patient).error

    def _add(self, plan: Plan, recording: Recording, findings: list[Finding], *, ends_wrong: bool = True) -> None:
        """Keep the first failure of each kind, or else the first that still shows at the test's end."""
        kind = _kind_of(findings)
        if kind not in self._failures or (ends_wrong and kind not in self._ending_wrong):
            self._failures[kind] = story.failure(plan, recording, findings, self._replay_line(str(plan)))
        if ends_wrong:
            self._ending_wrong.add(kind)

    def _report(self, untried: int) -> Report:
        kinds = sorted(self._failures, key=lambda kind: (kind not in self._ending_wrong, kind[0]))
        failures = [self._failures[kind] for kind in kinds]
        masked = sorted(f"{subject_of(key)} {path}" for key, paths in self._masks.paths.items() for path in paths)
        return Report(self._runs, failures, untried, masked, self._unconfirmed)


def _kind_of(findings: list[Finding]) -> _Kind:
    """Return what failures have in common if they count as one: the gravest thing wrong, and with which object."""
    return findings[0].order[:2]


def _plainest_first(trial: _Trial) -> tuple[bool, bool, int]:
    return not trial.ends_wrong, any(fault.until for fault in trial.plan.faults), len(str(trial.plan))


def _simpler(plan: Plan) -> Iterator[Plan]:
    with_faults = partial(replace, plan)
    for index, fault in enumerate(plan.faults):
        before, after = plan.faults[:index], plan.faults[index + 1 :]
        if before or after:
            yield with_faults(faults=(*before, *after))
        if fault.until and fault.action.startswith(("crash", "delay")):
            yield with_faults(faults=(*before, replace(fault, until=0), *after))
