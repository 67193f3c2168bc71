"""Arithmetic, comparison, indexing and size."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import Any

from wherry.api.cel import types
from wherry.api.cel.access import has_key, maybe_member, member
from wherry.api.cel.costs import FLAT, CallCost, SizeRange, bulk, by_size, either, scan
from wherry.api.cel.errors import EvalError
from wherry.api.cel.library.lists import ORDERED
from wherry.api.cel.overloads import Overload, define
from wherry.api.cel.values import NUMBERS, KeyedList, checked_int, checked_uint, contains, equal, kind_of, size_of

_STRICT = frozenset(each.name for each in (types.QUANTITY, types.URL, types.IP, types.CIDR, types.SEMVER, types.FORMAT))
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _comparison_charge(left: Any, right: Any) -> int:
    if type(left) is str and type(right) is str:
        return scan(min(len(left), len(right)))
    return 1 if type(left) is int and type(right) is int else scan(min(size_of(left), size_of(right)))


def _joined(left: SizeRange, right: SizeRange) -> SizeRange:
    return SizeRange(left.size + right.size, item=either(left.item, right.item))


_COMPARISON = CallCost(_comparison_charge, lambda left, right: scan(min(left.size, right.size)))
_JOIN_TEXT = by_size(lambda left, right: scan(left + right), _joined)
_JOIN_LISTS = CallCost(lambda left, right: 1 + bulk(len(left) + len(right)), result=_joined)


def quotient(dividend: int, divisor: int) -> int:
    """Divide two integers, rounding towards zero."""
    if divisor == 0:
        raise EvalError("division by zero")
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _remainder(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise EvalError("modulus by zero")
    whole = quotient(dividend, divisor)
    return dividend - divisor * (checked_int(whole) if divisor < 0 else whole)


def _divide_doubles(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _equal(left: Any, right: Any) -> bool:
    """Evaluate `==`. The types of Kubernetes' own libraries can be compared only with themselves and null."""
    if (
        type(left) is not type(right)
        and right is not None
        and (kind := kind_of(left)) in _STRICT
        and kind != kind_of(right)
    ):
        raise EvalError(f"no such overload: '==' applied to ({kind}, {kind_of(right)})")
    return equal(left, right)


def _concatenate(left: Sequence[Any], right: Sequence[Any]) -> Sequence[Any]:
    return left.merged(right) if isinstance(left, KeyedList) else [*left, *right]


def _within(check: Callable[[int], int], compute: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda left, right: check(compute(left, right))


def _arithmetic() -> Iterator[Overload]:
    common = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for symbol, compute in {**common, "/": quotient, "%": _remainder}.items():
        yield define(f"{symbol}(int, int) -> int", _within(checked_int, compute))
        yield define(f"{symbol}(uint, uint) -> uint", _within(checked_uint, compute))
    for symbol, compute in {**common, "/": _divide_doubles}.items():
        yield define(f"{symbol}(double, double) -> double", compute)


def _on_doubles(relation: Callable[[Any, Any], Any]) -> Callable[[float, float], bool]:
    def run(left: float, right: float) -> bool:
        if math.isnan(left) or math.isnan(right):
            raise EvalError("NaN has no order")
        return bool(relation(float(left), float(right)))

    return run


def _relations() -> Iterator[Overload]:
    for symbol, relation in _RELATIONS.items():
        for pair in (*zip(ORDERED, ORDERED, strict=True), *permutations(NUMBERS, 2)):
            run = _on_doubles(relation) if "double" in pair else relation
            price = _COMPARISON if pair[0] in ("string", "bytes") else FLAT
            left, right = (name.rpartition(".")[2].lower() for name in pair)
            yield define(f"{symbol}({left}, {right}) -> bool", run, price)


OVERLOADS = (
    *_arithmetic(),
    *_relations(),
    define("!(bool) -> bool", operator.not_),
    define("-(int) -> int", lambda number: checked_int(-number)),
    define("-(double) -> double", operator.neg),
    define("?:(bool, A, A) -> A", lambda test, yes, no: yes if test else no),
    define("==(A, A) -> bool", _equal, _COMPARISON),
    define("!=(A, A) -> bool", lambda left, right: not equal(left, right), _COMPARISON),
    define("+(string, string) -> string", operator.add, _JOIN_TEXT),
    define("+(bytes, bytes) -> bytes", operator.add, _JOIN_TEXT),
    define("+(list(A), list(A)) -> list(A)", _concatenate, _JOIN_LISTS),
    define("in(A, list(A)) -> bool", lambda item, items: contains(items, item), by_size(lambda _, items: items)),
    define("in(A, map(A, B)) -> bool", has_key),
    define("[](list(A), int) -> A", member),
    define("[](map(A, B), A) -> B", member),
    define("[](optional(list(A)), int) -> optional(A)", member),
    define("[](optional(map(A, B)), A) -> optional(B)", member),
    define("[?](list(A), int) -> optional(A)", maybe_member),
    define("[?](map(A, B), A) -> optional(B)", maybe_member),
    define("[?](optional(list(A)), int) -> optional(A)", maybe_member),
    define("[?](optional(map(A, B)), A) -> optional(B)", maybe_member),
    *(
        define(f"{form}({sized}) -> int", len)
        for form in ("size", ".size")
        for sized in ("string", "bytes", "list(A)", "map(A, B)")
    ),
)
