"""Chooses the faults to try from a run's recording, in an order that gives a small budget some of each kind."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise

from wherry.plans.plan import Fault, Point, RequestAction, RequestFault, StepAction, StepFault
from wherry.plans.recording import Attempt, Recording

_SHORT_SECONDS = 60  # A fault may always last over so short an `advance`.
_MOST_MERGED = 3
_AT_A_WRITE: tuple[RequestAction, ...] = ("crash after", "lose reply to", "refuse", "crash before", "delay")
# How many turns a kind of fault gets for each one of the others.
_SHARES = {"crash after": 3, "lose reply to": 2, "crash": 2}


class Candidates:
    def __init__(self, clean: Recording, other: Recording) -> None:
        """Take two clean runs with different seeds."""
        self._clean = clean
        self._stable = _subjects(clean.attempts) & _subjects(other.attempts)
        self._generated = {change.key.name for change in clean.changes if change.generate_name}
        first = min(attempt.step for attempt in clean.attempts)
        self._rests = [step for step in clean.checkpoints if first <= step < len(clean.steps)]

    def singles(self) -> list[Fault]:
        writes = _new_kinds_first(each for each in self._clean.attempts if each.has_changed_something)
        reads = _new_kinds_first(each for each in self._clean.attempts if each.named.verb in ("get", "list"))
        groups: list[Sequence[Fault]] = [
            [RequestFault(action, self._point(write)) for write in writes] for action in _AT_A_WRITE
        ]
        groups += (self._over_the_next_step(action, writes) for action in ("crash after", "delay"))
        groups.append([RequestFault("refuse", self._point(read)) for read in reads])
        groups.append([StepFault("crash", step) for step in self._rests])
        groups.append(self._over_steps("crash"))
        if any(attempt.named.verb == "watch" for attempt in self._clean.attempts):  # Controllers share theirs.
            groups += [
                self._over_steps("merge"),
                self._lags(),
                self._stale_restarts(),
                self._over_steps("partition", 1),
            ]
        return _in_turns(groups)

    def pairs(self, passed: Sequence[tuple[Fault, Recording]], seed: int) -> list[tuple[Fault, Fault]]:
        """Pair faults that did no harm alone with a second, during the recovery from the first.

        Writes that no clean run makes come first, since they are in code that only runs after a fault.
        """
        usual = {self._point(attempt) for attempt in self._clean.attempts if attempt.has_changed_something}
        ranked: dict[tuple[Fault, Fault], tuple[bool, int, float]] = {}
        repeats: Counter[object] = Counter()
        chance = random.Random(seed)
        for first, recording in passed:
            _, position = recording.fired[first]
            writes = [attempt for attempt in recording.attempts[position:] if attempt.has_changed_something]
            points = [self._point(write) for write in writes]
            for point in dict.fromkeys([*points[:2], *(point for point in points if point not in usual)][:5]):
                for action in _AT_A_WRITE[:3]:
                    repeats[action, point] += 1
                    ranked[first, RequestFault(action, point)] = point in usual, repeats[action, point], chance.random()
        return sorted(ranked, key=ranked.__getitem__)

    def _point(self, attempt: Attempt) -> Point:
        """Name a request by its object, unless that name is made up anew in each run."""
        named = attempt.named
        is_made_up = named.object.rpartition("/")[2] in self._generated or named[1:3] not in self._stable
        return attempt.unnamed if is_made_up else named

    def _ends(self, after: int) -> Iterator[int]:
        """Yield the steps up to which a fault may last, each taking in one more of the test's actions.

        It may not last over a long time in which the operator has work of its own, since missing that is no bug.
        """
        has_action = False
        for number in range(after + 1, len(self._clean.steps)):
            seconds = self._clean.steps[number - 1].seconds
            attempts = [each for each in self._clean.attempts if each.step == number and each.has_changed_something]
            if seconds > _SHORT_SECONDS and any(attempt.time > _SHORT_SECONDS for attempt in attempts):
                return
            has_action = has_action or not seconds
            if has_action and number in self._rests:
                has_action = False
                yield number

    def _over_the_next_step(self, action: RequestAction, writes: Sequence[Attempt]) -> list[Fault]:
        ends = ((write, next(self._ends(write.step), 0)) for write in writes)
        return [RequestFault(action, self._point(write), until) for write, until in ends if until]

    def _over_steps(self, action: StepAction, most: int = _MOST_MERGED) -> list[StepFault]:
        spans = [
            (length, after, until)
            for after in self._rests
            for length, until in enumerate(islice(self._ends(after), most))
        ]
        # It takes two changes to see them as one, so those spans go first.
        spans.sort(key=lambda span: (span[0] != 1, span))
        return [StepFault(action, after, until) for _, after, until in spans]

    def _lags(self) -> list[StepFault]:
        """Let each watch lag behind the others, over the steps at which it has events."""
        watched = dict.fromkeys(each.named.resource for each in self._clean.attempts if each.named.verb == "watch")
        changed = {(change.key.resource, change.step) for change in self._clean.changes}
        return [
            StepFault("lag", span.after, span.until, resource)
            for span in sorted(self._over_steps("lag", 2), key=lambda span: span.until - span.after)
            for resource in watched
            if any((resource, step) in changed for step in range(span.after + 1, span.until + 1))
        ]

    def _stale_restarts(self) -> list[StepFault]:
        if not any(attempt.accepts_stale_state for attempt in self._clean.attempts):
            return []
        writes = [number for number in self._rests if not self._clean.steps[number - 1].seconds]
        ranks = {number: rank for rank, number in enumerate(writes)}
        spans = [(after, as_of) for after in writes for as_of in writes if as_of <= after]
        spans.sort(key=lambda span: abs(ranks[span[0]] - ranks[span[1]] - 1))  # One write behind comes first.
        faults = [StepFault("stale restart", after, as_of=as_of) for after, as_of in spans]
        # A list does most harm if it shows an object in its deletion.
        deletions = {number for number in writes if self._clean.steps[number - 1].text.startswith("delete")}
        in_deletion = [
            StepFault("stale restart", after, as_of=as_of) for as_of, after in pairwise(writes) if as_of in deletions
        ]
        # In a state that had come to rest, the operator finds its own finalizer and status, so no conflict stops it.
        at_rest = [StepFault("stale restart", after, as_before=after) for after in reversed(writes[1:])]
        return list(dict.fromkeys([*in_deletion, *at_rest, *faults]))


def _subjects(attempts: Collection[Attempt]) -> set[tuple[str, str]]:
    return {(attempt.named.resource, attempt.named.object) for attempt in attempts}


def _new_kinds_first(attempts: Iterable[Attempt]) -> list[Attempt]:
    """Put first the requests that are the first of their verb and resource in their step.

    Deletions lead among them, since an operator that fails after one has lost what it would recover from.
    """
    repeats: Counter[object] = Counter()
    ranked = []
    for attempt in attempts:
        kind = attempt.step, attempt.unnamed.verb, attempt.unnamed.resource
        repeats[kind] += 1
        ranked.append(((repeats[kind], attempt.named.verb != "delete"), attempt))
    return [attempt for _, attempt in sorted(ranked, key=lambda pair: pair[0])]


def _in_turns(groups: Sequence[Sequence[Fault]]) -> list[Fault]:
    turns = {fault: index / _SHARES.get(fault.action, 1) for group in groups for index, fault in enumerate(group)}
    return sorted(turns, key=turns.__getitem__)
