"""How each looping macro folds the values of its body into a result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from wherry.api.cel.costs import bulk
from wherry.api.cel.errors import EvalError
from wherry.api.cel.library.lists import sorted_by
from wherry.api.cel.runtime import Frame, Step
from wherry.api.cel.values import as_bool, kind_of, map_key, shown

# Each step of the iterator binds the loop's variables in the frame, and yields the first of them.
Fold = Callable[[Iterator[Any], Step, Frame], Any]


def decide(decisive: bool, operands: Iterable[Step], frame: Frame) -> bool:
    """Evaluate `||` if True is decisive, or `&&` if False is. An operand's error counts only if no other decides."""
    failure = None
    for operand in operands:
        try:
            value: object = operand(frame)
            if value is decisive:
                return decisive
            as_bool(value)
        except EvalError as error:
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def _search(decisive: bool, rounds: Iterator[Any], body: Step, frame: Frame) -> bool:
    return decide(decisive, (body for _ in rounds), frame)


def _sort(rounds: Iterator[Any], body: Step, frame: Frame) -> list[Any]:
    pairs = [(item, body(frame)) for item in rounds]
    frame.charge(2 * len(pairs) ** 2)
    return sorted_by([item for item, _ in pairs], [key for _, key in pairs])


def _merge(rounds: Iterator[Any], body: Step, frame: Frame) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for _ in rounds:
        entries = body(frame)
        if kind_of(entries) != "map":
            raise EvalError(f"no such overload: transformMapEntry() needs maps, but got {kind_of(entries)}")
        frame.charge(bulk(len(entries)))
        for key in entries:
            if key in merged:
                raise EvalError(f"transformMapEntry() gave the key {shown(key)} twice")
            merged[key] = entries[key]
    return merged


FOLDS: Mapping[str, Fold] = {
    "all": partial(_search, False),
    "exists": partial(_search, True),
    "existsOne": lambda rounds, body, frame: sum(as_bool(body(frame)) for _ in rounds) == 1,
    "filter": lambda rounds, body, frame: [item for item in rounds if as_bool(body(frame))],
    "map": lambda rounds, body, frame: [body(frame) for _ in rounds],
    "sortBy": _sort,
    "transformMap": lambda rounds, body, frame: {map_key(key): body(frame) for key in rounds},
    "transformMapEntry": _merge,
}
