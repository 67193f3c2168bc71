"""Plays many batches, and keeps the shortest sequence for each kind of difference."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator

from tools.parity import Failure
from tools.parity.generate.differences import deliberate_differences
from tools.parity.stateful.playing import Comparison, Outcome, Totals
from tools.parity.stateful.sequences import Batch
from tools.parity.stateful.shrinking import Shrinker
from wherry.frozen import replace

_BATCHES_IN_FLIGHT = 8  # A batch spends seconds waiting for upstream to serve its definition.
_REPLAYS = 3


def excuses(rule: dict[str, str], outcome: Outcome) -> bool:
    sent = "\n".join(request.line() for request in outcome.sequence[: len(outcome.statuses)])
    return bool(
        re.fullmatch(rule.get("kinds", ".*"), outcome.sequence[0].alias)
        and re.fullmatch(rule["signature"], outcome.signature)
        and re.search(rule.get("change", ""), sent, re.MULTILINE)
        and re.search(rule.get("details", ""), outcome.details)
    )


class Search:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.totals = Totals()
        self.played = 0
        self.unplayed: list[str] = []  # Why batches could not be played.
        self.differences: Counter[str] = Counter()  # By signature.
        self.races: Counter[str] = Counter()  # Those that showed in none of their replays.
        self.deliberate: Counter[str] = Counter()  # Sequences that ended in a listed difference, by its reason.
        self._deliberate = [rule for rule in deliberate_differences() if rule.get("sequences")]
        self._shortest: dict[str, tuple[Batch, Outcome]] = {}

    async def run(self, batches: Iterator[Batch]) -> None:
        async def work() -> None:
            for batch in batches:
                try:
                    for outcome in await self.comparison.play(batch, self.totals):
                        await self._note(batch, outcome)
                except Failure as failure:
                    self.unplayed.append(str(failure))

        await asyncio.gather(*(work() for _ in range(_BATCHES_IN_FLIGHT)))

    async def _note(self, batch: Batch, outcome: Outcome) -> None:
        self.played += 1
        if not outcome.signature:
            return
        if rule := next((rule for rule in self._deliberate if excuses(rule, outcome)), None):
            self.deliberate[rule["why"]] += 1
            return
        if not await self._shows_again(batch, outcome):
            self.races[f"{outcome.sequence[0].alias} {outcome.signature}"] += 1
            return
        self.differences[outcome.signature] += 1
        known = self._shortest.get(outcome.signature)
        if not known or len(outcome.statuses) < len(known[1].statuses):
            self._shortest[outcome.signature] = batch, outcome

    async def _shows_again(self, batch: Batch, outcome: Outcome) -> bool:
        """Upstream may answer a write from its stale cache, and so differ by chance."""
        again = replace(batch, sequences=(outcome.sequence,) * _REPLAYS)
        return any(each.signature for each in await self.comparison.play(again, Totals()))

    async def cases(self, most: int) -> list[str]:
        """A short case for each of the most frequent kinds of difference."""
        shrinkers = [
            Shrinker(self.comparison, *self._shortest[signature]) for signature, _ in self.differences.most_common(most)
        ]
        await asyncio.gather(*(shrinker.shrink() for shrinker in shrinkers))
        return [shrinker.case() for shrinker in shrinkers]
