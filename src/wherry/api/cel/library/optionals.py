"""Values that may be absent."""

from collections.abc import Sequence
from typing import Any

from wherry.api.cel.costs import CallCost, bulk
from wherry.api.cel.errors import EvalError
from wherry.api.cel.overloads import define
from wherry.api.cel.values import NOTHING, Duration, Maybe, Timestamp, as_maybe
from wherry.api.quantity import Quantity

_ZEROS = (Duration(0), Timestamp(-62135596800 * 10**9))
_UNWRAPPING = CallCost(lambda items: 1 + bulk(len(items)))


def _value(optional: Maybe) -> Any:
    if not optional.present:
        raise EvalError("value() was called on an optional that has none")
    return optional.value


def _unless_zero(value: Any) -> Maybe:
    zero = value in _ZEROS or not (value or isinstance(value, Quantity))
    return NOTHING if zero else Maybe(value)


def _unwrap(items: Sequence[Any]) -> list[Any]:
    return [item.value for item in items if as_maybe(item).present]


OVERLOADS = (
    define("optional.of(A) -> optional(A)", Maybe),
    define("optional.ofNonZeroValue(A) -> optional(A)", _unless_zero),
    define("optional.none() -> optional(A)", lambda: NOTHING),
    define("optional.unwrap(list(optional(A))) -> list(A)", _unwrap, _UNWRAPPING),
    define(".unwrapOpt(list(optional(A))) -> list(A)", _unwrap, _UNWRAPPING),
    define(".hasValue(optional(A)) -> bool", lambda optional: optional.present),
    define(".value(optional(A)) -> A", _value),
    define(".or(optional(A), optional(A)) -> optional(A)", lambda one, other: one if one.present else other),
    define(".orValue(optional(A), A) -> A", lambda one, other: one.value if one.present else other),
    define(".first(list(A)) -> optional(A)", lambda items: Maybe(items[0]) if items else NOTHING),
    define(".last(list(A)) -> optional(A)", lambda items: Maybe(items[-1]) if items else NOTHING),
)
