"""Remembers which answers the reference has given, to spare asking it again."""

import hashlib
from pathlib import Path

from tools.parity.generate.trials import Trial
from tools.parity.trees import Json, canonical


class Memory:
    """Holds digests of a request with its normalised answer.

    So it can only confirm that the subject answered as this release of upstream once did. Every reported difference
    comes from a fresh answer, and a change to a seed or to the normaliser makes old entries miss.
    """

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.old = set(file.read_text().split()) if file and file.exists() else set()
        self.new: set[str] = set()

    def has(self, trial: Trial, operation: str, view: Json) -> bool:
        return bool(self.old) and digest(trial, operation, view) in self.old

    def add(self, trial: Trial, operation: str, view: Json) -> None:
        self.new.add(digest(trial, operation, view))

    def save(self) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with self.file.open("a") as lines:
                lines.writelines(f"{entry}\n" for entry in self.new - self.old)


def digest(trial: Trial, operation: str, view: Json) -> str:
    text = canonical([operation, trial.seed.object, repr(trial.changes), view])
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
