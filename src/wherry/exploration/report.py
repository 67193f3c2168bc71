"""`Report` and `Failure`: what an exploration has found."""

from dataclasses import asdict, dataclass
from typing import Any

_MOST_MASKS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class Failure:
    """One way in which the operator goes wrong. `str` gives its story."""

    plan: str
    """The faults that bring it about. `Cluster(plan=…)` replays them. It is empty if no fault is needed."""
    reason: str
    """`NeverRests`, `Deleted`, `MadeTwice`, `Stuck`, `Left`, `Missing`, `Extra`, `Differs` or `TestFailed`."""
    summary: str
    """What is wrong, in one line."""
    story: str
    """The steps, the fault, the difference, and the line that replays it."""

    def __str__(self) -> str:
        return self.story

    def __repr__(self) -> str:
        return f"<Failure: {self.summary}>"


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `explore`. `str` gives text, and `to_dict` what `wherry explore --output json` prints."""

    runs: int
    """How often the scenario was run."""
    failures: list[Failure]
    """One for each distinct thing that went wrong, the gravest first. Those that later steps hide come last."""
    untried: int
    """How many single faults were left untried."""
    masked: list[str]
    """The fields in which clean runs differ, and which were therefore not compared."""
    unconfirmed: list[str]
    """The plans under which something went wrong once, but not when they were replayed."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        count = len(self.failures)
        stories = [f"Failure {number} of {count}: {failure}" for number, failure in enumerate(self.failures, 1)]
        lines = [f"{self.runs} runs found {count or 'no'} failure{'s' * (count != 1)}."]
        if self.untried:
            lines.append(f"{self.untried} single faults were left untried.")
        if self.masked:
            more = f", and {len(self.masked) - _MOST_MASKS_SHOWN} more" * (len(self.masked) > _MOST_MASKS_SHOWN)
            shown = ", ".join(self.masked[:_MOST_MASKS_SHOWN])
            lines.append(f"Clean runs differ in these fields, which were not compared: {shown}{more}.")
        lines += [f'Something went wrong under "{plan}", but not when that was replayed.' for plan in self.unconfirmed]
        return "\n\n".join([*stories, "\n".join(lines)])

    def __repr__(self) -> str:
        return f"<Report of {self.runs} runs: {self.failures}>"
