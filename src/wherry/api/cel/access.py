"""Reaches into maps, objects and lists."""

from typing import Any

from wherry.api.cel.errors import EvalError
from wherry.api.cel.values import NOTHING, NUMBERS, Maybe, kind_of, map_key, shown

_ABSENT = object()


def member(container: Any, key: Any) -> Any:
    """Evaluate `container[key]` or `container.key`. An optional container gives an optional."""
    if type(container) is Maybe:
        return maybe_member(container, key)
    found = _find(container, key)
    if found is not _ABSENT:
        return found
    if kind_of(container) == "list":
        raise EvalError(f"index out of bounds: {key}, in a list of {len(container)}")
    raise EvalError(f"no such key: {key[:100] if type(key) is str else key}")


def maybe_member(container: Any, key: Any) -> Maybe:
    while type(container) is Maybe:
        if not container.present:
            return NOTHING
        container = container.value
    found = _find(container, key)
    return NOTHING if found is _ABSENT else Maybe(found)


def has_key(key: Any, entries: Any) -> bool:
    if type(key) is str:
        return key in entries
    if kind_of(key) not in ("bool", *NUMBERS) or key not in entries:
        return False
    # Python takes True for 1 and False for 0.
    return key not in (0, 1) or isinstance(next(iter(entries)), bool) == isinstance(key, bool)


def _find(container: Any, key: Any) -> Any:
    kind = kind_of(container)
    if kind == "map":
        try:
            return container[key] if type(key) is str or has_key(map_key(key), container) else _ABSENT
        except KeyError:
            return _ABSENT
    if kind != "list":
        map_key(key)
        return _ABSENT
    if kind_of(key) not in NUMBERS or key % 1 != 0:
        raise EvalError(f"a list is indexed by a whole number, not by {shown(map_key(key))}")
    return container[int(key)] if 0 <= key < len(container) else _ABSENT
