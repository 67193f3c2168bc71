"""Answers a question: tries the change on one copy, and leaves another alone for as long."""

import asyncio
import gc
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence, Set
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from tqdm import tqdm

from wherry.api.subjects import Subject
from wherry.api.types.core import Node
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.copies.control_plane import copied_control_plane, decoded
from wherry.clock import VirtualClock
from wherry.config.settings import Settings
from wherry.explain.text import listed
from wherry.frozen import Frozen, replace
from wherry.server.egress.outbound import Target
from wherry.snapshots.contents import Contents
from wherry.snapshots.newer_fields import Name, newer_fields
from wherry.tasks import first_of
from wherry.whatif import forks
from wherry.whatif.answer import Answer, Verdict
from wherry.whatif.change import Change, single_losses
from wherry.whatif.findings import HARMFUL, HARMLESS, Finding, NotModelled, finding
from wherry.whatif.trial import Outcome, Trial, settle
from wherry.whatif.unknowns import ESSENTIAL

_SEED = 1
_LARGE_COPY = 2000  # Objects.
_RANKS = {reason: rank for rank, reason in enumerate((*HARMFUL, *HARMLESS))}
_Key = tuple[str, str, str, str]
Routes = Mapping[tuple[str, str], Target]


class Question(Frozen):
    contents: Contents
    change: Change
    routes: Routes  # The webhooks that may be called.
    newer_fields: Mapping[str, Set[Name]]

    @classmethod
    def of(cls, contents: Contents, change: Change, routes: Routes | None = None) -> "Question":
        change = replace(change, namespace=change.namespace or contents.namespace)
        return cls(contents, change, routes or {}, newer_fields(contents))

    def trial(self, plane: ControlPlane) -> Trial:
        return Trial(plane, self.contents, self.newer_fields)

    @asynccontextmanager
    async def changed_copy(self) -> AsyncIterator[ControlPlane]:
        async with self.copy() as plane:
            await self.trial(plane).run(self.change)
            yield plane

    @asynccontextmanager
    async def copy(self) -> AsyncIterator[ControlPlane]:
        """Yield a copy that is at rest. Each is the same."""
        settings = Settings(runtime="simulated", port=0, kubernetes_version=self.contents.level.version)
        async with copied_control_plane(self.contents, settings, VirtualClock(self.contents.time), _SEED) as plane:
            for service, target in self.routes.items():
                plane.server.outbound.route(*service, target)
            await first_of(plane.start_components(), plane.tasks.raise_failure())
            await settle(plane)
            yield plane


def answer(question: Question) -> Answer:
    """Raises ValueError if the change names what is not there. It runs event loops of its own."""
    if lacking := sorted(ESSENTIAL & question.contents.unread.keys()):
        whys = ((name, question.contents.unread[name].why) for name in lacking)
        gaps = [NotModelled("Unread", f"The resource {name} is not in the copy: {why}.", True) for name, why in whys]
        return Answer("unknown", [], gaps)
    if question.change.lose_each:
        return _of_each_loss(question)
    outcome = asyncio.run(_try(question, question.change))
    alone = _left_alone(question, outcome.span)
    return _answer(_due_to_change(outcome, alone), _new_gaps(outcome, alone), outcome)


async def _try(question: Question, change: Change) -> Outcome:
    async with question.copy() as plane:
        return await question.trial(plane).run(change)


def _left_alone(question: Question, span: timedelta) -> Outcome:
    async def leave_alone() -> Outcome:
        async with question.copy() as plane:
            return await question.trial(plane).leave_alone(span)

    if question.contents.count > _LARGE_COPY:
        gc.collect()  # Or there would be two copies in memory. It walks all of the caller's objects too.
    return asyncio.run(leave_alone())


def _key(each: Finding) -> _Key:
    return each.reason, each.kind, each.namespace, each.name


def _due_to_change(outcome: Outcome, alone: Outcome) -> list[Finding]:
    usual = {_key(each): size for each, size in alone.findings}
    return [each for each, size in outcome.findings if size > usual.get(_key(each), 0)]


def _new_gaps(outcome: Outcome, alone: Outcome) -> list[NotModelled]:
    """What would come up without the change too does not bear on it, unless it is something that was not read."""
    usual = {gap for gap in alone.gaps if gap.reason != "Unread"}
    return [replace(gap, bears_on_change=False) if gap in usual else gap for gap in outcome.gaps]


def _answer(findings: Iterable[Finding], gaps: Iterable[NotModelled], outcome: Outcome | None = None) -> Answer:
    findings = sorted(findings, key=lambda each: (_RANKS[each.reason], -len(each.losses), _key(each)))
    gaps = sorted(gaps, key=lambda gap: not gap.bears_on_change)
    bearing = {gap.reason for gap in gaps if gap.bears_on_change}
    verdict: Verdict = "unknown" if bearing else "safe"
    if any(each.harmful for each in findings) and "Unread" not in bearing:  # What was not read can fake harm too.
        verdict = "worse"
    return Answer(verdict, findings, gaps, outcome.loads if outcome else [])


def _of_each_loss(question: Question) -> Answer:
    change = question.change
    losses = single_losses(change.lose_each, decoded(question.contents, Node))
    changes = [replace(change, lose=[*change.lose, loss]) for loss in losses]
    results = (
        _try_in_forks(question, changes)
        if forks.ARE_SAFE and not question.routes
        else (asyncio.run(_try(question, each)) for each in changes)
    )
    outcomes = list(tqdm(results, desc="losing", total=len(losses), disable=None, leave=False))
    alone = _left_alone(question, max((outcome.span for outcome in outcomes), default=timedelta()))
    harm = {
        loss: [each for each in _due_to_change(outcome, alone) if each.harmful]
        for loss, outcome in zip(losses, outcomes, strict=True)
    }
    gaps = dict.fromkeys(gap for outcome in outcomes for gap in _new_gaps(outcome, alone))
    once = [gap for gap in gaps if gap.bears_on_change or replace(gap, bears_on_change=True) not in gaps]
    return _answer([*_by_subject(harm), *_by_loss(harm)], once)


def _try_in_forks(question: Question, changes: Sequence[Change]) -> Iterable[Outcome]:
    """Start one copy, and try each change in a fork of this process. That spares a large copy's start each time."""
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        plane = runner.run(stack.enter_async_context(question.copy()))
        try:
            trial = question.trial(plane)
            yield from forks.results(lambda change: runner.run(trial.run(change))._replace(loads=[]), changes)
        finally:
            runner.run(stack.aclose())


def _by_subject(harm: Mapping[str, Sequence[Finding]]) -> Iterable[Finding]:
    first: dict[_Key, Finding] = {}
    losses: dict[_Key, list[str]] = defaultdict(list)
    for loss, findings in harm.items():
        for each in findings:
            first.setdefault(_key(each), each)
            losses[_key(each)].append(loss)
    for key, each in first.items():
        summary = f"{each.summary.removesuffix('.')}, after the loss of any of: {listed(losses[key], 3)}."
        if len(losses[key]) == 1:
            summary = summary.replace("any of: ", "")
        yield replace(each, summary=summary, losses=tuple(losses[key]))


def _by_loss(harm: Mapping[str, Sequence[Finding]]) -> Iterable[Finding]:
    for loss, findings in harm.items():
        if subjects := dict.fromkeys(str(Subject(each.kind, each.namespace, each.name)) for each in findings):
            cause = "\n".join(each.summary for each in findings[:5])
            hurts = finding(
                Subject("Node", "", loss), "LossHurts", f"cannot be lost without harm to {listed(subjects, 3)}", cause
            )
            yield replace(hurts, losses=(loss,))
