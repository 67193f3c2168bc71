"""Defines the answer of `why`: a tree that leads from the object in question to the root causes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from wherry.api.subjects import Subject
from wherry.api.types.objects import Object
from wherry.explain.text import one_line, sentence
from wherry.frozen import replace


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why an object is in its state. `str` gives it as text, and `to_dict` as `wherry why --output json` does."""

    subject: Subject
    reason: str  # One word for programs, such as `Unschedulable`.
    state: str  # What follows the subject in a sentence.
    remedy: str = ""
    details: tuple[str, ...] = ()
    causes: tuple["Explanation", ...] = ()
    healthy: bool = False
    owners: tuple[Subject, ...] = ()  # The nearest first. This and the next are set only at the top of the tree.
    unreadable: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        return one_line(sentence(f"{self.subject} {self.state}"))

    @property
    def root_causes(self) -> list["Explanation"]:
        return [root for cause in self.causes for root in cause.root_causes] or ([] if self.healthy else [self])

    def noting(self, *details: str) -> "Explanation":
        return replace(self, details=(*self.details, *filter(None, details)))

    def to_dict(self) -> dict[str, Any]:
        return self._branch() | {
            "rootCauses": [root._branch() for root in self.root_causes],
            "owners": [owner._asdict() for owner in self.owners],
            "unreadable": [*map(one_line, self.unreadable)],
        }

    def _branch(self) -> dict[str, Any]:
        return self.subject._asdict() | {
            "healthy": self.healthy,
            "reason": one_line(self.reason),
            "summary": self.summary,
            "details": [*map(one_line, self.details)],
            "remedy": one_line(sentence(self.remedy)),
            "causes": [cause._branch() for cause in self.causes],
        }

    def _lines(self) -> Iterator[str]:
        yield self.summary
        yield from (f"  {detail}" for detail in self.details)
        if self.remedy:
            yield f"  What to do: {sentence(self.remedy)}"
        for index, cause in enumerate(self.causes, 1):
            first, *rest = cause._lines()
            fork, stem = ("└─", "  ") if index == len(self.causes) else ("├─", "│ ")
            yield f"{fork} {first}"
            yield from (f"{stem} {line}" for line in rest)

    def __str__(self) -> str:
        owners = [f"It belongs to {', which belongs to '.join(map(str, self.owners))}."] if self.owners else []
        return "\n".join(map(one_line, (*self._lines(), *owners, *self.unreadable)))

    def __repr__(self) -> str:
        return f"<Explanation: {self.summary}>"


def trouble(
    about: Object | Subject,
    reason: str,
    state: str,
    remedy: str = "",
    details: Iterable[str] = (),
    causes: Iterable[Explanation | None] = (),
) -> Explanation:
    """Build the explanation of an unhealthy object. The remedy is left out if a cause has a better one."""
    found = tuple(dict.fromkeys(cause for cause in causes if cause and not cause.healthy))
    subject = about if isinstance(about, Subject) else Subject.of(about)
    return Explanation(subject, reason, state, "" if found else remedy, tuple(filter(None, details)), found)


def healthy(obj: Object, how: str, *details: str) -> Explanation:
    return Explanation(Subject.of(obj), "Healthy", f"is healthy: {how}", healthy=True).noting(*details)
