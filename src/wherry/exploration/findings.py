"""`Finding`: one thing that is wrong with a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, get_args

from wherry.extensions.kinds import describe
from wherry.plans.recording import Key

# The gravest first.
Reason = Literal["NeverRests", "Deleted", "MadeTwice", "Stuck", "Left", "Missing", "Extra", "Differs", "TestFailed"]
_GRAVITY = get_args(Reason)


@dataclass(frozen=True)
class Finding:
    reason: Reason
    step: int  # After which it shows.
    text: str
    subject: str = ""  # An object, or the line at which the test failed.
    path: str = ""

    @property
    def order(self) -> tuple[int, str, bool, str]:
        """Annotations come last, as a framework's own only follow from what else differs."""
        return _GRAVITY.index(self.reason), self.subject, self.path.startswith("metadata.annotations"), self.path


def subject_of(key: Key) -> str:
    return describe(key.kind, key.namespace, key.name)


def is_ignored(patterns: Sequence[str], key: Key, path: str = "") -> bool:
    """Return whether a pattern like `Secret`, `Secret/db-*` or `Database/* status.retries` covers an object's field."""
    for pattern in patterns:
        objects, _, fields = pattern.partition(" ")
        kind, _, name = objects.partition("/")
        is_kind = any(fnmatchcase(word.lower(), kind.lower()) for word in (key.kind, key.resource))
        # Paths have brackets, which are no pattern here.
        fields = fields.strip().replace("[", "[[]")
        is_field = not fields or any(fnmatchcase(path, fields + rest) for rest in ("", ".*", "[[]*"))
        if is_kind and fnmatchcase(key.name, name or "*") and is_field:
            return True
    return False
