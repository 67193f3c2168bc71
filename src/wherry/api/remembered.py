"""Remembers what pure steps gave for the parts of objects, since like objects share most of their parts.

A part is known by its identity. That is right for any input, because parts never change, and each is kept alive for as
long as it is remembered.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

P = TypeVar("P")
R = TypeVar("R")
Place = TypeVar("Place")
Context = ParamSpec("Context")

_MOST_RESULTS = 2048
_results: dict[Hashable, tuple[object, Any]] = {}


def remembered(step: Callable[[P], R]) -> Callable[[P], R]:
    """Run a step once for each part."""

    @wraps(step)
    def remembering(part: P) -> R:
        known = _results.get((id(part), step)) or _remember((id(part), step), part, step(part))
        result: R = known[1]
        return result

    return remembering


def passed_once(
    rule: Callable[Concatenate[P, Place, Context], Iterable[R]],
) -> Callable[Concatenate[P, Place, Context], Iterator[R]]:
    """Skip a rule for a part in which it has found nothing.

    The rule takes the part, its path, and then any small values that it also depends on.
    """

    @wraps(rule)
    def checking(part: P, at: Place, *context: Hashable) -> Iterator[R]:
        key = id(part), rule, context
        if key in _results:
            return iter(())
        if not (findings := list(cast(Any, rule)(part, at, *context))):
            _remember(key, part, None)
        return iter(findings)

    return cast(Any, checking)  # type: ignore[no-any-return]


def forget_all() -> None:
    _results.clear()


def _remember(key: Hashable, part: object, result: object) -> tuple[object, Any]:
    if len(_results) >= _MOST_RESULTS:
        forget_all()
    known = _results[key] = part, result
    return known
