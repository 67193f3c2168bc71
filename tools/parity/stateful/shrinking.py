"""Shrinks a sequence that shows a difference, and writes it as a parity case."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

import yaml

from tools.parity import Failure
from tools.parity.generate.seeds import unshared
from tools.parity.generate.sites import Route, put
from tools.parity.generate.values import ABSENT
from tools.parity.stateful import documents
from tools.parity.stateful.definitions import schema_of
from tools.parity.stateful.playing import Comparison, Outcome, Totals
from tools.parity.stateful.sequences import Batch, Sequence
from tools.parity.trees import Json, canonical
from wherry.frozen import replace

_MOST_ROUNDS = 6
_MOST_CUTS = 60  # In one round.
Cut = tuple[int, Route]  # The index of a request, and the part of its body to leave out. No route stands for all of it.


def _cuts(sequence: Sequence) -> Iterator[Cut]:
    for index, request in enumerate(sequence):
        if index < len(sequence) - 1:
            yield index, ()
        yield from ((index, route) for route in documents.routes(request.body))


def _without(sequence: Sequence, cuts: list[Cut]) -> Sequence:
    requests = list(sequence)
    order = {cut: position for position, cut in enumerate(_cuts(sequence))}
    for index, route in sorted(cuts, key=order.__getitem__, reverse=True):  # So that no index shifts under a later cut.
        if route:
            requests[index] = replace(requests[index], body=put(requests[index].body, route, ABSENT))
        else:
            del requests[index]
    return tuple(requests)


def _outermost(cuts: list[Cut]) -> list[Cut]:
    return [
        (index, route) for index, route in cuts if not any((index, route[:end]) in cuts for end in range(len(route)))
    ]


def _with_named_properties(versions: Json, sequence: Sequence) -> Json:
    """The versions without the optional properties that no request names."""
    named = {key for request in sequence for route in documents.routes(request.body) for key in pairwise(route)}
    versions = unshared(versions)

    def trim(schema: Json, own_name: str) -> None:
        for name, child in list(schema.get("properties", {}).items()):
            if (own_name, name) in named or name in schema.get("required", ()):
                trim(child, name)
            else:
                del schema["properties"][name]
                schema.pop("default", None)

    for version in versions or ():
        for name, schema in schema_of(version)["properties"].items():
            trim(schema, name)
    return versions


def _first_version(versions: Json) -> Json:
    return versions and [versions[0] | {"storage": True}]


class Shrinker:
    def __init__(self, comparison: Comparison, batch: Batch, outcome: Outcome) -> None:
        self.comparison, self.batch = comparison, batch
        self.outcome = replace(outcome, sequence=outcome.sequence[: len(outcome.statuses)])

    async def shrink(self) -> None:
        if not self.outcome.sequence[-1].after_change:
            self.batch = replace(self.batch, changed_versions=None)
        for _ in range(_MOST_ROUNDS):
            if not await self._round():
                break
        if self.batch.versions:
            await self._shrink_definition()

    async def _showing(self, batch: Batch, sequences: list[Sequence]) -> list[Outcome | None]:
        """For each sequence, its outcome if it ends in the same difference."""
        outcomes = await self.comparison.play(replace(batch, sequences=tuple(sequences)), Totals())
        return [
            each if each.signature == self.outcome.signature and len(each.statuses) == len(each.sequence) else None
            for each in outcomes
        ]

    async def _round(self) -> bool:
        """Try each cut alone, and then as many of the harmless ones together as still show the difference."""
        sequence = self.outcome.sequence
        cuts = sorted(_cuts(sequence), key=lambda cut: len(cut[1]))[:_MOST_CUTS]
        outcomes = await self._showing(self.batch, [_without(sequence, [cut]) for cut in cuts])
        harmless = _outermost([cut for cut, outcome in zip(cuts, outcomes, strict=True) if outcome])
        if not harmless:
            return False
        together = [_without(sequence, harmless[: count + 1]) for count in range(len(harmless))]
        self.outcome = next(filter(None, reversed(await self._showing(self.batch, together))), self.outcome)
        return True

    async def _shrink_definition(self) -> None:
        sequence = self.outcome.sequence
        for simplify in (_first_version, partial(_with_named_properties, sequence=sequence)):
            batch = self.batch
            smaller = replace(
                batch, versions=simplify(batch.versions), changed_versions=simplify(batch.changed_versions)
            )
            with suppress(Failure):  # A rule may need a property that is gone.
                if all(await self._showing(smaller, [sequence])):
                    self.batch = smaller

    def case(self) -> str:
        """As it would stand in a file of cases."""
        outcome = self.outcome
        name = "x" if "$ns" in self.comparison.resources[outcome.sequence[0].alias].path else "$u"
        before, after = self.batch.creation(), self.batch.change()
        for request, status in zip(outcome.sequence, outcome.statuses, strict=True):
            (after if request.after_change else before).append(request.entry(name, status))
        steps = [
            yaml.safe_dump(unshared(entry), default_flow_style=True, width=2**20, sort_keys=False)
            for entry in before + after
        ]
        comments = [f"# {line}\n" for line in outcome.details.splitlines()]
        return "".join([*comments, f"{canonical(outcome.signature)}:\n", *(f"  - {step}" for step in steps)])
