"""Groups differences by their likely cause."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from tools.parity import DATA
from tools.parity.generate.sites import dotted
from tools.parity.generate.trials import Trial
from tools.parity.generate.values import ABSENT
from tools.parity.trees import Json, Loader, brief, canonical, first_difference, select

# Applied to a path in turn, so that one rule has one signature wherever it is reached.
GENERALISATIONS = (
    (r"\[[^\]]*\]|\.\d+\b|\.[kv]:[{\"].*?[}\"](?=\.f:|\.\.|$)", ""),
    (r"(?:(?:f:)?spec\.(?:f:)?jobTemplate\.)?(?:(?:f:)?spec\.)?(?:f:)?template\.", ""),
    (r"initContainers|ephemeralContainers", "containers"),
    (r"(?:liveness|readiness|startup)Probe", "probe"),
)


@dataclass(frozen=True)
class Difference:
    trial: Trial
    operation: str
    signature: str
    details: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return len(self.trial.edits), len(canonical(self.trial.applied_to(self.trial.seed.object)))

    @property
    def changes(self) -> list[str]:
        return [
            f"{dotted(route)} removed" if value is ABSENT else f"{dotted(route)} = {shortened(value)}"
            for route, value in self.trial.changes
        ]

    def lines(self) -> list[str]:
        return [f"{self.operation} {self.trial.seed}{', with' if self.changes else ''}", *self.changes, *self.details]

    def is_excused_by(self, rule: dict[str, str]) -> bool:
        return bool(
            re.fullmatch(rule.get("kinds", ".*"), self.trial.seed.alias)
            and re.fullmatch(rule["signature"], self.signature)
            and re.search(rule.get("change", ""), "\n".join(self.changes), re.MULTILINE)
        )


def shortened(value: Json) -> str:
    text = re.sub(r"(.)\1{19,}", lambda run: f"<{run[1]}*{len(run[0])}>", canonical(value))
    return text if len(text) <= 300 else f"{text[:300]}... ({len(value)} long)"


def generalised(path: str) -> str:
    for pattern, replacement in GENERALISATIONS:
        path = re.sub(pattern, replacement, path)
    return path


def signature(trial: Trial, reference: Json, subject: Json) -> str:
    """Describe how two views differ, leaving out what is particular to the trial."""
    statuses = f"reference {reference['status']}, subject {subject['status']}"
    if 400 in (reference["status"], subject["status"]) and reference["status"] != subject["status"]:
        return f"{statuses}: decoding {' and '.join(site.shape.form for site, _ in trial.edits) or 'the seed'}"
    if surplus := first_surplus("cause", causes(reference), causes(subject)):
        return surplus
    if reference["status"] != subject["status"]:
        return f"{statuses}: {' and '.join(site.label for site, _ in trial.edits) or trial.seed}"
    if surplus := first_surplus("warning", reference["warnings"], subject["warnings"]):
        return surplus + (f" on {trial.edits[0][0].label}" if "<prose>" in surplus and trial.edits else "")
    path = str(first_difference(reference, subject)).partition(": reference has")[0]
    return f"differs at {generalised(path)}"


def causes(view: Json) -> list[str]:
    return [cause for text in select(view, "failure.causes") for cause in text.split(", ") if cause]


def first_surplus(noun: str, reference: list[str], subject: list[str]) -> str | None:
    for word, one, other in (("missing", reference, subject), ("extra", subject, reference)):
        if surplus := Counter(one) - Counter(other):
            return f"{word} {noun} {generalised(min(surplus))}"
    return None


def details(reference: Json, subject: Json) -> str:
    if causes(reference) != causes(subject):
        return f"causes: reference has {brief(causes(reference))}, subject has {brief(causes(subject))}"
    return str(first_difference(reference, subject))


@dataclass
class Group:
    example: Difference
    places: Counter[str] = field(default_factory=Counter)


def deliberate_differences() -> list[dict[str, str]]:
    return yaml.load((DATA / "deliberate.yaml").read_text(), Loader)


class Findings:
    def __init__(self, deliberate: Sequence[dict[str, str]]) -> None:
        self.deliberate = deliberate
        self.groups: dict[str, Group] = {}
        self.skipped = 0

    def add(self, difference: Difference) -> None:
        if any(map(difference.is_excused_by, self.deliberate)):
            self.skipped += 1
            return
        group = self.groups.setdefault(difference.signature, Group(difference))
        group.example = min(group.example, difference, key=lambda each: (each.size, each.operation))
        group.places[f"{difference.operation} {difference.trial.seed.alias}"] += 1

    @property
    def total(self) -> int:
        return sum(group.places.total() for group in self.groups.values())

    def report(self) -> str:
        """Each group with its smallest example, the most frequent first."""
        lines = []
        for name, group in sorted(self.groups.items(), key=lambda pair: (-pair[1].places.total(), pair[0])):
            places = [place for place, _ in group.places.most_common(6)] + ["..."] * (len(group.places) > 6)
            lines.append(f"{group.places.total()} x {name}  ({', '.join(places)})")
            lines += [f"    {line}" for line in group.example.lines()]
        return "".join(f"{line}\n" for line in lines)
