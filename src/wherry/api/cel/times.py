"""Timestamps and durations as text, and their calendar fields."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from wherry.api import durations
from wherry.api.cel.errors import EvalError
from wherry.api.cel.values import SECOND, Duration, Timestamp, shown

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)", re.ASCII)
_OFFSET = re.compile(r"([+-]?)(\d{1,2}):(\d{1,2})", re.ASCII)
_WORDY_TERM = re.compile(r"(?<!\d)(\d{1,19})\s*([a-zµ]+)", re.ASCII)
_DAY = 86400 * SECOND
_SCHEMA_UNITS = durations.UNITS | {"hr": 3600 * SECOND, "d": _DAY, "w": 7 * _DAY, "wk": 7 * _DAY}
_UNIT_WORDS = {
    "nano": "ns",
    "micro": "us",
    "milli": "ms",
    "sec": "s",
    "min": "m",
    "hour": "h",
    "day": "d",
    "week": "w",
}


def parse_timestamp(text: str) -> Timestamp:
    match = _TIMESTAMP.fullmatch(text)
    if not match:
        raise ValueError(f"{shown(text)} is not a timestamp such as 2006-01-02T15:04:05Z")
    offset = 0 if match[3] == "Z" else _offset(match[3])
    seconds = (datetime.fromisoformat(match[1] + "Z") - _EPOCH) // timedelta(seconds=1) - offset
    return Timestamp(seconds * SECOND + int((match[2] or "")[:9].ljust(9, "0")), offset)


def parse_date_time(text: str) -> Timestamp:
    """Parse OpenAPI's date-time, which may lack a zone."""
    text = text.upper()
    return parse_timestamp(text if _TIMESTAMP.fullmatch(text) else text + "Z")


def parse_duration(text: str) -> Duration:
    try:
        nanos = durations.nanoseconds(text)
    except ValueError:
        raise ValueError(f"{shown(text)} is not a duration such as 1h30m or 0.5s") from None
    return Duration(nanos)


def parse_schema_duration(text: str) -> Duration:
    """Parse OpenAPI's duration, which may also be written `3d` or `2 weeks`."""
    try:
        return parse_duration(text)
    except (ValueError, EvalError):
        terms = [int(count) * unit for count, word in _WORDY_TERM.findall(text.lower()) if (unit := _unit(word))]
        if not terms:
            raise
        return Duration((sum(terms) + 2**63) % 2**64 - 2**63)  # Upstream's sum wraps around.


def _unit(word: str) -> int | None:
    return _SCHEMA_UNITS.get(next((unit for stem, unit in _UNIT_WORDS.items() if word.startswith(stem)), word))


def spell_timestamp(moment: Timestamp) -> str:
    clock = _shifted(moment, moment.offset).replace(tzinfo=None).isoformat()
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'-' if moment.offset < 0 else '+'}{hours:02}:{minutes:02}" if moment.offset else "Z"
    return clock + f".{moment.nanos % SECOND:09}".rstrip("0").rstrip(".") + zone


def spell_duration(span: Duration) -> str:
    return f"{Decimal(repr(span.nanos / SECOND)).normalize():f}s"


def wall_clock(moment: Timestamp, zone: str) -> datetime:
    """Return the time, to the second, in a zone given by name or as an offset such as `-08:00`."""
    if ":" in zone or zone in ("", "UTC"):
        return _shifted(moment, _offset(zone) if ":" in zone else 0)
    from zoneinfo import ZoneInfo

    try:
        rules = ZoneInfo(zone) if re.fullmatch(r"[\w+-]{1,30}(/[\w+-]{1,30}){0,2}", zone, re.ASCII) else None
    except (KeyError, OSError, ValueError):
        rules = None
    if rules is None:
        raise ValueError(f"unknown time zone {shown(zone)}")
    return _shifted(moment, 0).astimezone(rules)


def _shifted(moment: Timestamp, offset: int) -> datetime:
    return _EPOCH + timedelta(seconds=moment.nanos // SECOND + offset)


def _offset(text: str) -> int:
    match = _OFFSET.fullmatch(text)
    if not match or int(match[2]) > 24 or int(match[3]) > 60:
        raise ValueError(f"{shown(text)} is not an offset from UTC such as -08:00")
    return (-60 if match[1] == "-" else 60) * (int(match[2]) * 60 + int(match[3]))
