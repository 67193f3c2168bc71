"""Arithmetic on timestamps and durations, and their fields."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial

from wherry.api.cel.library.operators import quotient
from wherry.api.cel.overloads import Overload, define
from wherry.api.cel.times import wall_clock
from wherry.api.cel.values import SECOND, Duration, Timestamp

_FIELDS: Mapping[str, Callable[[datetime], int]] = {
    "getFullYear": lambda clock: clock.year,
    "getMonth": lambda clock: clock.month - 1,
    "getDayOfYear": lambda clock: clock.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda clock: clock.day - 1,
    "getDate": lambda clock: clock.day,
    "getDayOfWeek": lambda clock: clock.isoweekday() % 7,
    "getHours": lambda clock: clock.hour,
    "getMinutes": lambda clock: clock.minute,
    "getSeconds": lambda clock: clock.second,
    "getMilliseconds": lambda clock: clock.microsecond // 1000,
}
_UNITS = {"getHours": 3600 * SECOND, "getMinutes": 60 * SECOND, "getSeconds": SECOND, "getMilliseconds": 10**6}


def _field(read: Callable[[datetime], int], moment: Timestamp, zone: str = "UTC") -> int:
    return read(wall_clock(moment, zone).replace(microsecond=moment.nanos % SECOND // 1000))


def _count(unit: int, span: Duration) -> int:
    return quotient(span.nanos, unit)


def _later(moment: Timestamp, nanos: int) -> Timestamp:
    return Timestamp(moment.nanos + nanos, moment.offset)


def _getters() -> Iterator[Overload]:
    for name, read in _FIELDS.items():
        yield define(f".{name}(timestamp) -> int", partial(_field, read))
        yield define(f".{name}(timestamp, string) -> int", partial(_field, read))
    for name, unit in _UNITS.items():
        yield define(f".{name}(duration) -> int", partial(_count, unit))


OVERLOADS = (
    *_getters(),
    define("+(duration, duration) -> duration", lambda one, other: Duration(one.nanos + other.nanos)),
    define("+(timestamp, duration) -> timestamp", lambda moment, span: _later(moment, span.nanos)),
    define("+(duration, timestamp) -> timestamp", lambda span, moment: _later(moment, span.nanos)),
    define("-(duration, duration) -> duration", lambda one, other: Duration(one.nanos - other.nanos)),
    define("-(timestamp, timestamp) -> duration", lambda one, other: Duration(one.nanos - other.nanos)),
    define("-(timestamp, duration) -> timestamp", lambda moment, span: _later(moment, -span.nanos)),
)
