"""Ordering, searching, summing and reshaping lists, and comparing them as sets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from wherry.api.cel import types
from wherry.api.cel.costs import UNBOUNDED, CallCost, SizeRange, bulk, by_size, same_size, scan
from wherry.api.cel.errors import EvalError
from wherry.api.cel.overloads import Overload, define
from wherry.api.cel.values import (
    NUMBERS,
    Duration,
    UInt,
    checked_int,
    checked_uint,
    contains,
    equal,
    kind_of,
    size_of,
    walk,
)

ORDERED = (*NUMBERS, "bool", "string", "bytes", types.DURATION.name, types.TIMESTAMP.name)
EXTENSIONS = frozenset({"slice", "flatten", "distinct", "reverse", "sort", "sortBy", "lists.range"})

_ALLOCATION = 11
_ZEROS = {"int": 0, "uint": UInt(0), "double": 0.0, "duration": Duration(0)}


def _comparable(items: Sequence[Any]) -> Sequence[Any]:
    kinds = set(map(kind_of, items))
    if not kinds.issubset(ORDERED) or (len(kinds) > 1 and not kinds.issubset(NUMBERS)):
        raise EvalError(f"no such overload: items of type {' and '.join(sorted(kinds))} have no order")
    return items


def sorted_by(items: Sequence[Any], keys: Sequence[Any]) -> list[Any]:
    if len(set(map(kind_of, _comparable(keys)))) > 1:
        raise EvalError("only items of one type can be sorted")
    return [items[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


def _extreme(choose: Callable[[Sequence[Any]], Any], items: Sequence[Any]) -> Any:
    if not items:
        raise EvalError(f"{choose.__name__}() was called on an empty list")
    return choose(_comparable(items))


def _sum(zero: object, items: Sequence[Any]) -> Any:
    match sorted(set(map(kind_of, items))):
        case []:
            return zero
        case ["int"]:
            return checked_int(sum(items))
        case ["uint"]:
            return checked_uint(sum(items))
        case ["double"]:
            return sum(items)
        case [types.DURATION.name]:
            return Duration(sum(item.nanos for item in items))
    raise EvalError("no such overload: sum() takes numbers of one type, or durations")


def _find(order: Callable[[range], Any], items: Sequence[Any], wanted: Any) -> int:
    return next((index for index in order(range(len(items))) if equal(items[index], wanted)), -1)


def _slice(items: Sequence[Any], start: int, end: int) -> Sequence[Any]:
    if not 0 <= start <= end <= len(items):
        raise EvalError(f"a list of {len(items)} cannot be sliced from {start} to {end}")
    return items[start:end]


def _flatten(items: Sequence[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise EvalError("the depth for flatten() cannot be negative")
    flat = []
    for item in items:
        flat += _flatten(item, depth - 1) if depth and kind_of(item) == "list" else [item]
    return flat


def _distinct(items: Sequence[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not contains(kept, item):
            kept.append(item)
    return kept


def _includes(items: Sequence[Any], others: Sequence[Any]) -> bool:
    return all(contains(items, other) for other in others)


def _traversal_charge(items: Sequence[Any], *_: object) -> int:
    charge = sum(
        len(part) // 10 if type(part) in (str, bytes) else kind_of(part) not in ("list", "map") for part in walk(items)
    )
    return max(charge, bulk(len(items)))


def _traversal(item_type: str) -> CallCost:
    def estimate(items: SizeRange, *_: SizeRange) -> int:
        item = (items.declared and items.items()) or SizeRange()
        return items.size * (1 + (scan(item.size) if item_type in ("string", "bytes") else 0))

    return CallCost(_traversal_charge, estimate)


def _literal(number: SizeRange, default: int) -> int:
    return max(number.constant, 0) if isinstance(number.constant, int) else default


def _sliced(items: SizeRange, start: SizeRange, end: SizeRange) -> SizeRange:
    return SizeRange(max(_literal(end, items.size) - _literal(start, 0), 0))


def _building(charge: Callable[..., int], result: Callable[..., SizeRange]) -> CallCost:
    return CallCost(lambda *args: _ALLOCATION + charge(*args), lambda *args: _ALLOCATION + result(*args).size, result)


_SLICE = _building(lambda items, start, end: max(min(end, len(items)) - max(start, 0), 0), _sliced)
_RANGE = _building(lambda count: max(count, 0), lambda count: SizeRange(_literal(count, UNBOUNDED)))
_FLATTEN = CallCost(
    lambda items, depth=1: _ALLOCATION + len(items) * max(depth, 0) + bulk(sum(map(size_of, walk(items)))),
    lambda items, depth=None: _ALLOCATION + items.size * (_literal(depth, UNBOUNDED) if depth else 1),
    same_size,
)
_PAIRWISE = by_size(lambda size: _ALLOCATION + 2 * size * size, same_size)
_CROSSWISE = by_size(lambda one, other: 1 + one * other)


def _by_item_type() -> Iterator[Overload]:
    for name in ORDERED:
        item, price = name.rpartition(".")[2].lower(), _traversal(name)
        yield define(f".min(list({item})) -> {item}", partial(_extreme, min), price)
        yield define(f".max(list({item})) -> {item}", partial(_extreme, max), price)
        yield define(f".sort(list({item})) -> list({item})", lambda items: sorted_by(items, items), _PAIRWISE)
        yield define(
            f".isSorted(list({item})) -> bool",
            lambda items: not any(one > other for one, other in pairwise(_comparable(items))),
            price,
        )
        if item in _ZEROS:
            yield define(f".sum(list({item})) -> {item}", partial(_sum, _ZEROS[item]), price)


OVERLOADS = (
    *_by_item_type(),
    *(
        define(f".{name}(list({item}), {item}) -> int", partial(_find, order), _traversal(item))
        for name, order in (("indexOf", iter), ("lastIndexOf", reversed))
        for item in ("A", "string", "bytes")
    ),
    define(".slice(list(A), int, int) -> list(A)", _slice, _SLICE),
    define(".flatten(list(list(A))) -> list(A)", _flatten, _FLATTEN),
    define(".flatten(list(dyn), int) -> list(dyn)", _flatten, _FLATTEN),
    define(".distinct(list(A)) -> list(A)", _distinct, _PAIRWISE),
    define(".reverse(list(A)) -> list(A)", lambda items: items[::-1], _building(len, same_size)),
    define("lists.range(int) -> list(int)", lambda count: list(range(count)), _RANGE),
    define("sets.contains(list(A), list(A)) -> bool", _includes, _CROSSWISE),
    define(
        "sets.intersects(list(A), list(A)) -> bool",
        lambda items, others: any(contains(items, other) for other in others),
        _CROSSWISE,
    ),
    define(
        "sets.equivalent(list(A), list(A)) -> bool",
        lambda items, others: _includes(items, others) and _includes(others, items),
        by_size(lambda one, other: 1 + 2 * one * other),
    ),
)
