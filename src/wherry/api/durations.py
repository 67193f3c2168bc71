"""Parses durations in Go's syntax, such as `1h30m` or `0.5s`, which Kubernetes uses in flags, files and fields."""

import re
from decimal import Decimal

SECOND = 10**9
UNITS = {"ns": 1, "us": 1000, "µs": 1000, "μs": 1000, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_TERM = re.compile(r"(\d{1,30}(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)", re.ASCII)


def nanoseconds(text: str) -> int:
    """Parse a duration of any sign and size. Raises ValueError."""
    terms = text[1:] if text.startswith(("+", "-")) else text
    total = position = 0
    while terms != "0" and (position == 0 or position < len(terms)):
        term = _TERM.match(terms, position)
        if not term:
            raise ValueError("write a duration such as 90m or 1h30m")
        total += int(Decimal(term[1]) * UNITS[term[2]])
        position = term.end()
    return -total if text.startswith("-") else total


def seconds(text: str) -> float:
    """Parse a duration that a setting gives, which cannot be negative. Raises ValueError."""
    try:
        total = nanoseconds(text)
    except ValueError:
        total = None
    if total is None or total < 0:
        raise ValueError(f"{text!r} is not a duration such as 1m30s")
    return total / SECOND
