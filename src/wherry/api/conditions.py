"""Reading and setting the conditions in a status, whichever of the many condition types they have."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Protocol, TypeVar

from wherry.api.values import Time


class AnyCondition(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def last_transition_time(self) -> Time | None: ...
    def replace(self, *, last_transition_time: Time | None = ...) -> Any: ...


C = TypeVar("C", bound=AnyCondition)


def find(conditions: Iterable[C], type: str) -> C | None:
    return next((condition for condition in conditions if condition.type == type), None)


def is_true(conditions: Iterable[AnyCondition], type: str) -> bool:
    return any(condition.type == type and condition.status == "True" for condition in conditions)


def put(conditions: tuple[C, ...], new: C, now: datetime) -> tuple[C, ...]:
    """Add a condition, or replace the one of its type. The transition time changes only with the status."""
    old = find(conditions, new.type)
    since = old.last_transition_time if old and old.status == new.status else Time.of(now)
    new = new.replace(last_transition_time=since)
    return tuple(new if condition is old else condition for condition in conditions) if old else (*conditions, new)


def without(conditions: tuple[C, ...], type: str) -> tuple[C, ...]:
    return tuple(condition for condition in conditions if condition.type != type)
