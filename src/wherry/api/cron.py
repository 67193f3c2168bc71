"""The schedules of CronJobs: five fields as in crontab, `@daily` and its like, or `@every 90m`."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from wherry.api import durations
from wherry.frozen import Frozen


class _Field(NamedTuple):
    name: str
    least: int
    most: int
    words: tuple[str, ...] = ()


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Field("day of the week", 0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_RANGE = re.compile(
    r"(?:(?P<any>[*?])(?:-[^/]*)?|(?P<first>[^-/]+)(?:-(?P<last>[^-/]+))?)(?:/(?P<step>\+?[0-9]{1,18}))?"
)
_LONGEST_INTERVAL = 2**63 // 10**9
_ZONE_NAME = re.compile(r"(?!-|\.\.?\Z)[-+.\w]{1,14}", re.ASCII)
_YEARS_SEARCHED = 5


class Interval(Frozen):
    length: timedelta

    def next(self, after: datetime) -> datetime | None:
        return after.astimezone(UTC).replace(microsecond=0) + self.length


class Calendar(Frozen):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either_day: bool  # If both kinds of day are restricted, it is enough that one matches.
    zone: tzinfo

    def next(self, after: datetime) -> datetime | None:
        """Return the first time strictly later, in UTC, or None if there is none in five years.

        A time that the clocks skip does not happen, and one that they repeat happens twice.
        """
        moment = after.astimezone(UTC).replace(second=0, microsecond=0) + timedelta(minutes=1)
        while moment.year <= after.year + _YEARS_SEARCHED:
            local = moment.astimezone(self.zone)
            wait = 60 - local.minute
            if not self._is_due_on(local):
                wait += 60 * max(21 - local.hour, 0)  # Stops short of midnight, since a day can be short.
            elif local.hour in self.hours:
                if local.minute in self.minutes:
                    return moment
                wait = min((minute for minute in self.minutes if minute > local.minute), default=60) - local.minute
            moment += timedelta(minutes=wait)
        return None

    def _is_due_on(self, day: datetime) -> bool:
        matches = (day.day in self.days, day.isoweekday() % 7 in self.weekdays)
        return day.month in self.months and (any(matches) if self.either_day else all(matches))


Schedule = Calendar | Interval


def zone(name: str) -> tzinfo:
    """Look up a time zone by its IANA name. Raises ValueError."""
    try:
        if len(name) < 100 and all(map(_ZONE_NAME.fullmatch, name.split("/"))):
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise ValueError(f"unknown time zone {name[:100]!r}: use a name from the IANA database, such as Europe/Paris")


def parse(text: str, time_zone: str | None = None) -> Schedule:
    """Parse a schedule, which is in UTC unless `time_zone` or a leading `TZ=` says otherwise. Raises ValueError."""
    if text.startswith(("TZ=", "CRON_TZ=")):
        setting, _, text = text.partition(" ")
        time_zone, text = setting.partition("=")[2], text.strip()
    where = zone(time_zone) if time_zone else UTC
    if text.startswith("@every "):
        return _interval(text.removeprefix("@every "))
    if text.startswith("@") and text not in _SHORTHANDS:
        raise ValueError(f"after an @, write one of {', '.join(_SHORTHANDS)}, or @every and a duration")
    parts = _SHORTHANDS.get(text, text).split()
    if len(parts) != len(_FIELDS):
        raise ValueError(f"expected exactly 5 fields, found {len(parts)}: {', '.join(field.name for field in _FIELDS)}")
    (minutes, _), (hours, _), (days, any_day), (months, _), (weekdays, any_weekday) = map(_values, parts, _FIELDS)
    return Calendar(minutes, hours, days, months, weekdays, not (any_day or any_weekday), where)


def _interval(text: str) -> Interval:
    seconds = abs(durations.nanoseconds(text)) // durations.SECOND
    if seconds > _LONGEST_INTERVAL:
        raise ValueError("the duration after @every must be under 292 years")
    return Interval(timedelta(seconds=1 if text.startswith("-") else max(seconds, 1)))


def _values(text: str, field: _Field) -> tuple[frozenset[int], bool]:
    """Return the values that a field allows, and whether it is a plain `*`."""
    values: set[int] = set()
    is_any = False
    for part in filter(None, text.split(",")):
        term = _RANGE.fullmatch(part)
        step = int(term["step"] or 1) if term else 0
        if not term or not step:
            raise ValueError(f"{part[:40]!r} is no {field.name}: write *, a value or a range, and /step if you like")
        first = field.least if term["any"] else _number(term["first"], field)
        last = _number(term["last"], field) if term["last"] else field.most if term["any"] or term["step"] else first
        if first > last:
            raise ValueError(f"the range {part[:40]!r} of the {field.name} runs backwards")
        values.update(range(first, last + 1, step))
        is_any |= bool(term["any"]) and step == 1
    return frozenset(values), is_any


def _number(text: str, field: _Field) -> int:
    if text.lower() in field.words:
        return field.least + field.words.index(text.lower())
    if not re.fullmatch(r"\+?[0-9]{1,18}", text) or not field.least <= int(text) <= field.most:
        raise ValueError(f"the {field.name} must be from {field.least} to {field.most}, not {text[:40]!r}")
    return int(text)
