"""Decodes the result of a patch so that it shares with the old object all that the patch left alone."""

from typing import Any

import msgspec

from wherry.api.codecs import json
from wherry.api.codecs.json import S
from wherry.api.errors import ApiError, bad_request
from wherry.api.values import Json, Struct

_ABSENT: Any = object()


def rebuilt(old: S, before: Json, after: Json, minor: int = 0) -> S | None:
    """Decode `after`, or return None if it has a fault. `before` is the JSON of `old`, or of some of its fields.

    Only what `after` does not share with `before` is decoded.
    """
    try:
        return _struct(old, before, after, minor)
    except ApiError:
        return None


def _refuse(notice: str) -> None:
    raise bad_request(notice)


def _struct(old: S, before: dict[str, Json], after: Json, minor: int) -> S:
    if after is before:
        return old
    if type(after) is not dict:
        raise bad_request("an object must be a map")
    attributes = json.attributes_of(type(old))
    changes: dict[str, object] = {}
    replaced = {}
    for key, value in after.items():
        was = before.get(key, _ABSENT)
        if value is was or (type(value) is str and value == was):
            continue
        held = getattr(old, attributes[key]) if key in attributes and type(value) is type(was) else None
        if isinstance(held, Struct):
            changes[attributes[key]] = _struct(held, was, value, minor)
        elif type(held) is tuple and held and value and isinstance(held[0], Struct):
            changes[attributes[key]] = _items(held, was, value, minor)
        else:
            replaced[key] = value
    if keys := replaced.keys() | (before.keys() - after.keys()):
        decoded = json.from_plain(replaced, type(old), _refuse, minor=minor)
        changes |= {attributes[key]: getattr(decoded, attributes[key]) for key in keys}
    return msgspec.structs.replace(old, **changes) if changes else old


def _items(old: tuple[S, ...], before: list[Json], after: list[Json], minor: int) -> tuple[S, ...]:
    positions = {id(item): position for position, item in enumerate(before)}
    items = []
    for index, item in enumerate(after):
        like = positions.get(id(item), min(index, len(old) - 1))  # Any element will do, but a like one shares most.
        items.append(_struct(old[like], before[like], item, minor))
    return tuple(items)
