"""Semantic versions."""

import operator
import re
from dataclasses import dataclass
from typing import ClassVar

from wherry.api.cel import types
from wherry.api.cel.costs import SCAN
from wherry.api.cel.overloads import define, succeeds
from wherry.api.cel.values import checked_int, compare, shown

_NUMBER = "(0|[1-9][0-9]{0,19})"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")


@dataclass(frozen=True, order=True, slots=True)
class Semver:
    """A semantic version. Versions are ordered by precedence, which ignores build metadata."""

    cel_type: ClassVar = types.SEMVER
    major: int
    minor: int
    patch: int
    released: bool = True
    # Each identifier follows whether it is a word, since numbers sort before words.
    prerelease: tuple[tuple[bool, int | str], ...] = ()

    @staticmethod
    def parse(text: str, normalize: bool = False) -> "Semver":
        """Parse a version, or raise ValueError. Normalizing allows a `v`, leading zeros, and no minor or patch."""
        match = _VERSION.fullmatch(_normalized(text) if normalize else text)
        words = match[4].split(".") if match and match[4] else []
        numbers = [*match.groups()[:3], *filter(str.isdigit, words)] if match else []
        if not match or not all(re.fullmatch(_NUMBER, number) and int(number) < 2**64 for number in numbers):
            raise ValueError(f"{shown(text)} is not a semantic version such as 1.2.3")
        prerelease = tuple((False, int(word)) if word.isdigit() else (True, word) for word in words)
        return Semver(int(match[1]), int(match[2]), int(match[3]), not words, prerelease)


def _normalized(text: str) -> str:
    parts = [
        re.sub(r"^0+(?=[0-9])|^(?=[-+].)", lambda zeros: "" if zeros[0] else "0", part)
        for part in text.removeprefix("v").split(".", 2)
    ]
    return ".".join(parts + ["0"] * (3 - len(parts)))


OVERLOADS = (
    define("semver(string) -> semver", Semver.parse, SCAN),
    define("semver(string, bool) -> semver", Semver.parse, SCAN),
    define("isSemver(string) -> bool", succeeds(Semver.parse), SCAN),
    define("isSemver(string, bool) -> bool", succeeds(Semver.parse), SCAN),
    define(".major(semver) -> int", lambda version: checked_int(version.major)),
    define(".minor(semver) -> int", lambda version: checked_int(version.minor)),
    define(".patch(semver) -> int", lambda version: checked_int(version.patch)),
    define(".isLessThan(semver, semver) -> bool", operator.lt),
    define(".isGreaterThan(semver, semver) -> bool", operator.gt),
    define(".compareTo(semver, semver) -> int", compare),
)
