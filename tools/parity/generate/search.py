"""Runs trials on both servers and collects where they differ."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from random import Random

from tools.parity import Failure
from tools.parity.generate.differences import Difference, Findings, details, signature
from tools.parity.generate.memory import Memory
from tools.parity.generate.seeds import load_seeds
from tools.parity.generate.shapes import Catalogue
from tools.parity.generate.stage import NO_ANSWER, Answer, Stage
from tools.parity.generate.trials import Trial, at_random, every_single, find_sites
from tools.parity.generate.values import Values
from tools.parity.server import Server, both
from tools.parity.trees import Json, canonical, map_strings, remove


async def plan(reference: Server, *, kinds: str = "", fields: str = "", count: int, seed: int = 0) -> Iterator[Trial]:
    """The chosen kinds' seeds, then `count` changed objects; or every single change, if it is 0."""
    seeds = await load_seeds(Catalogue(reference))
    values = Values(seeds)
    pattern = re.compile(kinds or ".*", re.IGNORECASE)
    seeds = [each for each in seeds if pattern.fullmatch(each.alias) or pattern.fullmatch(each.object["kind"])]
    if not (sites := find_sites(seeds, values, fields)):
        raise Failure("nothing to compare: --kinds must match a whole kind or short name, and --fields part of a path")
    changed = islice(at_random(sites, values, Random(seed)), count) if count else every_single(sites, values)
    return chain(map(Trial, seeds), changed)


class Search:
    def __init__(self, reference: Server, subject: Server, memory: Memory, findings: Findings) -> None:
        self.reference, self.subject = Stage(reference), Stage(subject)
        self.memory = memory
        self.findings = findings
        self.objects = 0
        self.unanswered = 0  # Requests on which the reference panicked, which leaves nothing to compare with.
        self.statuses: Counter[int] = Counter()  # Of the subject's answers.

    async def run(self, trials: Iterator[Trial], jobs: int = 16) -> None:
        async def work() -> None:
            for trial in trials:
                self.objects += 1
                for operation in trial.operations:
                    try:
                        await self.check(trial, operation)
                    except Failure as failure:
                        self.findings.add(Difference(trial, operation, str(failure)))

        await both(stage.creator.create_namespace() for stage in (self.reference, self.subject))
        await asyncio.gather(*(work() for _ in range(jobs)))

    async def check(self, trial: Trial, operation: str) -> None:
        subject = await self.subject.ask(trial, operation)
        self.statuses[subject.reply.status] += 1
        if self.memory.has(trial, operation, subject.view):
            return
        reference = await self.reference.ask(trial, operation)
        if not trial.edits and not reference.reply.ok:
            raise Failure(f"broken seed: the reference answered {reference.reply}")
        if reference.reply.status == NO_ANSWER:
            self.unanswered += 1
            return
        if not reference.disturbed:
            self.memory.add(trial, operation, reference.view)
        views = [reference.view, subject.view]
        if reference.disturbed or subject.disturbed:
            views = [steady(view, trial, operation) for view in views]
        if canonical(views[0]) != canonical(views[1]):
            said = f"reference: {quoted(reference)}", f"subject:   {quoted(subject)}"
            self.findings.add(Difference(trial, operation, signature(trial, *views), (details(*views), *said)))


def steady(view: Json, trial: Trial, operation: str) -> Json:
    """A view without what controllers write."""
    view = map_strings(view, str)
    for path in (*trial.seed.resource.volatile.split(), "metadata.managedFields.subresource=status"):
        if operation != "status" or not path.startswith("status"):
            remove(view, f"body.{path}")
    return view


def quoted(answer: Answer) -> str:
    body = answer.reply.body
    message = "" if answer.reply.ok else body.get("message") if isinstance(body, dict) else body
    text = " ".join(f"{answer.reply.status} {message} {' '.join(answer.reply.warnings)}".split())
    return re.sub(r"(.)\1{19,}", r"\1...", text)[:500]
