"""Makes `time` and `datetime` tell the cluster's time."""

import ctypes
import datetime
import gc
import time
from collections import deque
from collections.abc import Callable
from typing import Any

MICROSECONDS = 10**6
_UPTIME = 1000 * MICROSECONDS  # Programs take a monotonic time near zero for "never".
_SPINNING_READINGS = 10_000
_real_time_ns, _real_monotonic_ns = time.time_ns, time.monotonic_ns
_real_isoformat = datetime.datetime.isoformat
_presents: "deque[datetime.datetime]" = deque(maxlen=100)  # The latest results of `now`.


class OperatorClock:
    """Counts in microseconds, as the cluster's clock does. It tells real time until it is first set."""

    def __init__(self) -> None:
        self.is_virtual = False
        self._elapsed = self._epoch = 0
        self.readings = 0  # Since a thread last waited.

    def set(self, elapsed: int, now: int) -> None:
        """Follow the cluster's clock. Only the date can go back, as when a snapshot is restored."""
        self.is_virtual = True
        self._elapsed, self._epoch = max(self._elapsed, elapsed), now - elapsed

    def run_ahead(self, elapsed: int) -> None:
        self._elapsed = max(self._elapsed, elapsed)

    def elapsed(self) -> int:
        return self._elapsed if self.is_virtual else _real_monotonic_ns() // 1000

    def deadline(self, seconds: "float | None") -> "int | None":
        if seconds is None or seconds == float("inf"):
            return None
        return self.elapsed() + (max(1, round(seconds * MICROSECONDS)) if seconds > 0 else 0)

    def has_passed(self, deadline: "int | None") -> bool:
        return deadline is not None and deadline <= self.elapsed()

    def _read(self) -> int:
        """Tick for a program that spins until the time changes, as kopf does over a float's last digit."""
        self.readings += 1
        if self.readings % _SPINNING_READINGS == 0:
            self._elapsed += 1
        return self._elapsed

    def time_ns(self) -> int:
        return (self._epoch + self._read()) * 1000 if self.is_virtual else _real_time_ns()

    def time(self) -> float:
        return self.time_ns() / 10**9

    def monotonic_ns(self) -> int:
        return (_UPTIME + self._read()) * 1000 if self.is_virtual else _real_monotonic_ns()

    def monotonic(self) -> float:
        return self.monotonic_ns() / 10**9


clock = OperatorClock()


def install() -> None:
    # Bound methods, like the functions that they replace, take no `self` when a class keeps one as an attribute.
    vars(time).update(
        time=clock.time,
        time_ns=clock.time_ns,
        monotonic=clock.monotonic,
        monotonic_ns=clock.monotonic_ns,
        perf_counter=clock.monotonic,
        perf_counter_ns=clock.monotonic_ns,
    )
    for name in ("gmtime", "localtime", "ctime"):
        setattr(time, name, _Defaulting(getattr(time, name), 0, clock.time))
    vars(time).update(
        asctime=_Defaulting(time.asctime, 0, time.localtime), strftime=_Defaulting(time.strftime, 1, time.localtime)
    )
    _set_class_methods(datetime.datetime, now=_now, utcnow=_utcnow)
    _set_attributes(datetime.datetime, isoformat=_isoformat)
    _set_class_methods(datetime.date, today=lambda cls: cls.fromtimestamp(clock.time()))


class _Defaulting:
    """Stands for a function whose last argument is the present time unless it is given."""

    def __init__(self, function: Callable[..., Any], position: int, present: Callable[[], object]) -> None:
        self._function, self._position, self._present = function, position, present

    def __call__(self, *arguments: object) -> Any:
        if arguments[self._position :] in ((), (None,)):
            return self._function(*arguments[: self._position], self._present())
        return self._function(*arguments)


def _now(cls: type[datetime.datetime], tz: "datetime.tzinfo | None" = None) -> datetime.datetime:
    seconds, microseconds = divmod(clock.time_ns() // 1000, MICROSECONDS)
    return _remembered(cls.fromtimestamp(seconds, tz).replace(microsecond=microseconds))


def _utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
    return _remembered(_now(cls, datetime.timezone(datetime.timedelta())).replace(tzinfo=None))


def _remembered(present: datetime.datetime) -> datetime.datetime:
    _presents.append(present)
    return present


def _isoformat(self: datetime.datetime, sep: str = "T", timespec: str = "auto") -> str:
    """Write the present with its fraction, which a real clock nearly always has and a Lease or an Event demands."""
    is_present = timespec == "auto" and any(self is present for present in list(_presents))
    return _real_isoformat(self, sep, "microseconds" if is_present else timespec)


def _set_class_methods(cls: type, **methods: Callable[..., Any]) -> None:
    _set_attributes(cls, **{name: classmethod(method) for name, method in methods.items()})


def _set_attributes(cls: type, **values: object) -> None:
    """Change a built-in class in place. A subclass would not pass for it with YAML's and pydantic's tables of types."""
    (attributes,) = gc.get_referents(vars(cls))
    attributes.update(values)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
