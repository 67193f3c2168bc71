"""Turns values into text that is safe to show."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from difflib import get_close_matches

_SEQUENCE = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def printable(text: str) -> str:
    """Remove whatever could move a terminal's cursor or reorder a line. Tabs and line breaks stay."""
    return _CONTROL.sub("", _SEQUENCE.sub("", text))


def one_line(text: str) -> str:
    """Join text into one printable line, so that a user's text cannot pass for a line of ours."""
    return re.sub(r"\s*\n\s*", " ", printable(text))


def sentence(text: str) -> str:
    text = text.strip()
    return text if not text or text[-1] in ".?!" else f"{text}."


def joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def labelled(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def elapsed(since: datetime | None, now: datetime) -> str:
    seconds = max(int((now - (since or now)).total_seconds()), 0)
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("second", 1))
    return counted(seconds // size, unit)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?" for a close match, or else nothing."""
    return "".join(f" Did you mean {near}?" for near in get_close_matches(name, sorted(known), 1, 0.65))
