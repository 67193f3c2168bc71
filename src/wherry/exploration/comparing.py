"""Compares a run with one that had no faults."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from wherry.exploration.findings import Finding, Reason, is_ignored, subject_of
from wherry.exploration.normalizing import Fields, NamePattern, Normalizer, State, name_patterns
from wherry.plans.plan import StepFault
from wherry.plans.player import END
from wherry.plans.recording import Change, Checkpoint, Key, Recording

_LONGEST_VALUE = 100
_TERMINATING = "metadata.deletionTimestamp"


@dataclass
class Masks:
    """What is left out of a comparison."""

    ignored: Sequence[str] = ()  # The user's patterns.
    names: set[NamePattern] = field(default_factory=set)
    paths: dict[Key, set[str]] = field(default_factory=lambda: defaultdict(set))

    def learn(self, one: Recording, other: Recording) -> None:
        """Mask the names and fields that differ between two runs without faults."""
        self.names |= name_patterns(one, other)
        comparison = Comparison(one, other, self)
        for step in one.checkpoints.keys() & other.checkpoints.keys():
            ours, theirs = comparison.states(step, other.checkpoints[step])
            for key in ours.keys() & theirs.keys():
                for expected, actual in _paired(ours[key], theirs[key]):
                    self.paths[key].update(_differing(expected, actual))

    def covers(self, key: Key, path: str) -> bool:
        return path in self.paths.get(key, ()) or is_ignored(self.ignored, key, path)


def _differing(one: Fields, other: Fields) -> list[str]:
    return sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))


def _paired(expected: list[Fields], actual: list[Fields]) -> Iterator[tuple[Fields, Fields]]:
    """Pair objects whose generated names say nothing, each with the one that is most like it."""
    remaining = list(actual)
    for fields in expected[: len(actual)]:
        distances = [len(_differing(fields, candidate)) for candidate in remaining]
        yield fields, remaining.pop(distances.index(min(distances)))


def _is_history(key: Key, fields: Fields) -> bool:
    """Return whether an object only stands for a past revision, of which a controller need not have seen every one."""
    return key.kind == "ControllerRevision" or (key.kind == "ReplicaSet" and not fields.get("spec.replicas"))


def _is_numbered_revision(key: Key, fields: Fields) -> bool:
    """Return whether an object's name ends in its number among the revisions, as a CertificateRequest's does."""
    number = key.name.rpartition("-")[2]
    return any(path.startswith("metadata.") and _is_revision(path) and fields[path] == number for path in fields)


def _is_revision(path: str) -> bool:
    return path.endswith((".revision", "-revision", "/revision"))


def _shown(value: object) -> str:
    if value is None:
        return "absent"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")


class Comparison:
    """Compares the objects that the test or the operator wrote, in either run. The others only follow from those."""

    def __init__(self, clean: Recording, run: Recording, masks: Masks) -> None:
        self._clean, self._run, self._masks = clean, run, masks
        self._clean_normalizer = Normalizer(clean, masks.names)
        self._normalizer = Normalizer(run, masks.names)
        self._clean_changes = [_renamed(change, self._clean_normalizer) for change in clean.changes]
        self._changes = [_renamed(change, self._normalizer) for change in run.changes]
        written = [change for change in (*self._clean_changes, *self._changes) if change.writer != "other"]
        self._keys = {change.key for change in written if not is_ignored(masks.ignored, change.key)}
        self._with_written_status = {change.key for change in written if change.subresource == "status"}

    def can_compare(self, step: int) -> bool:
        return step in self._clean.checkpoints and self._has_same_steps(step)

    def _has_same_steps(self, step: int) -> bool:
        """Return whether the test has done the same in both runs, up to this step.

        An apply that comes before the operator has let go of a deleted object changes that one, and makes no new one.
        """
        return _steps(self._clean, self._clean_changes, step) == _steps(self._run, self._changes, step)

    def states(self, step: int, checkpoint: Checkpoint) -> tuple[State, State]:
        expected = self._clean_normalizer.state(self._clean.checkpoints[step], self._keys)
        actual = self._normalizer.state(checkpoint, self._keys)
        return self._results(expected), self._results(actual)

    def _results(self, state: State) -> State:
        """Leave out history, and the statuses that Kubernetes itself writes."""
        results: State = {}
        for key, objects in state.items():
            for fields in objects:
                is_built_in = "." not in key.resource or key.resource.endswith((".apps", ".batch", ".policy"))
                if is_built_in and key not in self._with_written_status:
                    fields = {path: value for path, value in fields.items() if not path.startswith("status.")}
                # An operator that has missed a step counts fewer revisions.
                if not _is_history(key, fields) and not (self._missed_a_step and _is_numbered_revision(key, fields)):
                    results.setdefault(key, []).append(fields)
        return results

    def has_recovered(self, checkpoint: Checkpoint) -> bool:
        """Return whether more time could not bring the run's present state any closer to the clean run's."""
        step = len(self._run.steps)
        if not self.can_compare(step):
            return True
        return not any(self._restlessness(step, checkpoint)) and not any(self._differences(step, checkpoint))

    def findings(self) -> list[Finding]:
        """Return what is wrong at the first checkpoint at which anything is, and whatever ended the run."""
        found: list[Finding] = []
        for step, checkpoint in self._run.checkpoints.items():
            if not found and self.can_compare(step):
                found += self._restlessness(step, checkpoint)
                found += self._surplus_changes(step, checkpoint)
                told = {finding.subject for finding in found}
                found += (each for each in self._differences(step, checkpoint) if each.subject not in told)
        error, last_step = self._run.error, len(self._run.steps)
        if error and self._run.is_restless:
            found.append(Finding("NeverRests", last_step, error.text))
        elif error and error != self._clean.error and not self._run.saw_a_fault and self._has_same_steps(last_step - 1):
            found.append(
                Finding("TestFailed", last_step, f"the test fails at {error.place}: {error.text}", error.place)
            )
        return sorted(found, key=lambda finding: finding.order)

    def ends_wrong(self) -> bool:
        """Return whether the test has failed or the final state differs. Later steps can hide what went wrong."""
        step = len(self._run.steps)
        if not self._run.is_complete or not self.can_compare(step):
            return self._run.error is not None
        return not self.has_recovered(self._run.checkpoints[step])

    def _restlessness(self, step: int, checkpoint: Checkpoint) -> Iterator[Finding]:
        is_end = step > 0 and self._run.steps[step - 1].text == END
        if is_end and checkpoint.late_writes > 2 * self._clean.checkpoints[step].late_writes + self._allowed_late(step):
            last = next(attempt for attempt in reversed(self._run.attempts) if attempt.is_write)
            yield Finding("NeverRests", step, f"the operator still tries to {last.named.verb} {last.about}")

    def _allowed_late(self, step: int) -> int:
        """Allow for a periodic write that the clean run's shorter watch happened to miss."""
        return int(
            any(attempt.is_write and attempt.time > 0 for attempt in self._clean.attempts if attempt.step == step)
        )

    def _surplus_changes(self, step: int, checkpoint: Checkpoint) -> Iterator[Finding]:
        clean_checkpoint = self._clean.checkpoints[step]
        expected = _count(self._clean_changes, clean_checkpoint.revision)
        actual = _count(self._changes, checkpoint.revision)
        staying = {self._clean_normalizer.key(key) for key in clean_checkpoint.objects}
        left = {self._normalizer.key(key) for key in checkpoint.objects} - staying  # That they are left says more.
        for key in sorted(self._keys - left):
            made, should_be_made = actual[key, "create"], expected[key, "create"]
            deleted, should_be_deleted = actual[key, "delete"], expected[key, "delete"]
            is_surplus_removed = "*" in key.name and made - should_be_made >= deleted - should_be_deleted
            if deleted > should_be_deleted and key in staying and not is_surplus_removed:
                again = ", and made again" if made > should_be_made else ""
                yield _about(key, "Deleted", step, f"is deleted although it should stay{again}")
            elif made > should_be_made > 0:
                text = f"is made {_times(made)}, and {_times(should_be_made)} in the clean run"
                yield _about(key, "MadeTwice", step, text)

    def _differences(self, step: int, checkpoint: Checkpoint) -> Iterator[Finding]:
        expected, actual = self.states(step, checkpoint)
        for key in sorted(expected.keys() | actual.keys()):
            should_be, are = expected.get(key, []), actual.get(key, [])
            if len(are) > len(should_be):
                yield self._surplus_object(step, key, should_be, are)
            elif len(are) < len(should_be) and not self._missed_an_object:
                count = f" ({len(are)} of {len(should_be)})" if are else ""
                yield _about(key, "Missing", step, f"is missing{count}")
            elif len(are) == len(should_be):
                for pair in _paired(should_be, are):
                    yield from self._differing_fields(step, key, *pair)

    def _surplus_object(self, step: int, key: Key, should_be: list[Fields], are: list[Fields]) -> Finding:
        if stuck := next((fields for fields in are if _TERMINATING in fields), None):
            finalizers = [path.partition("[")[2][:-1] for path in stuck if path.startswith("metadata.finalizers[")]
            return _about(
                key, "Stuck", step, f"is stuck in its deletion, held by {', '.join(finalizers) or 'its node'}"
            )
        if should_be:
            return _about(
                key, "Extra", step, f"exists {_times(len(are))}, and {_times(len(should_be))} in the clean run"
            )
        if any(change.key == key and change.step <= step for change in self._clean_changes):
            return _about(key, "Left", step, "is left, although the clean run has deleted it")
        return _about(key, "Extra", step, "exists, although it does not in the clean run")

    def _differing_fields(self, step: int, key: Key, expected: Fields, actual: Fields) -> Iterator[Finding]:
        for path in _differing(expected, actual):
            # An operator that never saw a state leaves no trace of having handled it.
            is_trace = path not in actual and (
                self._missed_an_object or (self._missed_a_step and path.startswith("status."))
            )
            is_count = self._missed_a_step and _is_revision(path) and str(actual.get(path)).isdecimal()
            if is_trace or is_count or self._masks.covers(key, path):
                continue
            if key.kind == "Secret" and path.startswith("data."):
                text = f"has another {path} than in the clean run"
            else:
                text = f"has {path}: {_shown(actual.get(path))}, and in the clean run {_shown(expected.get(path))}"
            yield _about(key, "Differs", step, text, path)

    @cached_property
    def _missed_a_step(self) -> bool:
        return any(fault.until > step for fault, (step, _) in self._run.fired.items())

    @cached_property
    def _missed_an_object(self) -> bool:
        """Whether a fault lasted from the step at which the test made an object to the one at which it deleted it."""
        for fault, (first_step, _) in self._run.fired.items():
            if isinstance(fault, StepFault):
                first_step += 1
            during = [
                each for each in self._changes if each.writer == "test" and first_step <= each.step <= fault.until
            ]
            made = {change.uid for change in during if change.action == "create"}
            if any(change.uid in made and (change.action == "delete" or change.is_terminating) for change in during):
                return True
        return False


def _steps(recording: Recording, changes: Sequence[Change], last: int) -> list[tuple[list[str], bool]]:
    """Return each step's verb and kind, and whether it has made an object."""
    creating = {change.step for change in changes if change.writer == "test" and change.action == "create"}
    return [(step.text.split()[:2], number in creating) for number, step in enumerate(recording.steps[:last], 1)]


def _renamed(change: Change, normalizer: Normalizer) -> Change:
    return change._replace(key=normalizer.key(change.key))


def _about(key: Key, reason: Reason, step: int, text: str, path: str = "") -> Finding:
    return Finding(reason, step, f"{subject_of(key)} {text}", subject_of(key), path)


def _count(changes: Sequence[Change], revision: int) -> Counter[tuple[Key, str]]:
    """Count the creations and deletions of each object.

    One that is made for an owner that is gone does not count. No operator with a cache can help that, and the garbage
    collector takes it away.
    """
    counts: Counter[tuple[Key, str]] = Counter()
    gone: set[str] = set()
    orphans: set[str] = set()
    for change in changes:
        if change.revision > revision:
            break
        if change.action == "create" and gone.intersection(change.owners):
            orphans.add(change.uid)
        if change.action == "delete":
            gone.add(change.uid)
        if change.uid not in orphans and change.key.kind != "ControllerRevision":
            counts[change.key, change.action] += 1
    return counts
