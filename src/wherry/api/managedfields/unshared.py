"""Cuts two states of a built-in object down to what they do not share, as only that can change its owners."""

from operator import attrgetter

import msgspec

from wherry.api.codecs import json
from wherry.api.codecs.json import S
from wherry.api.schema import ANY, Schema
from wherry.api.values import Struct


def unshared(old: S, new: S, schema: Schema, list_keys: tuple[str, ...] = ()) -> tuple[S, S]:
    """Unset in both the fields that they share, at any depth. An element of a list keeps its keys."""
    befores, afters = {}, {}
    values = msgspec.structs.astuple(old), msgspec.structs.astuple(new)
    for name, key, before, after in zip(old.__struct_fields__, old.__struct_encode_fields__, *values, strict=True):
        if before is after and key not in list_keys:
            continue
        if isinstance(before, Struct) and type(before) is type(after):
            before, after = unshared(before, after, schema.child(key) or ANY)
        elif type(before) is tuple and type(after) is tuple:
            before, after = _unshared_items(before, after, schema.child(key) or ANY)
        befores[name], afters[name] = before, after
    return type(old)(**befores), type(new)(**afters)


def _unshared_items(old: tuple[S, ...], new: tuple[S, ...], schema: Schema) -> tuple[tuple[S, ...], tuple[S, ...]]:
    if schema.atomic and old and new and isinstance(old[0], Struct) and old != new:
        blank = type(old[0])()  # The list has one owner, so any two that differ will do for it, however long it is.
        return (blank,), (blank, blank)
    if not (old and new and schema.list_keys):
        return old, new
    keys_of = attrgetter(*map(json.attributes_of(type(old[0])).__getitem__, schema.list_keys))
    if list(map(keys_of, old)) != list(map(keys_of, new)):
        return old, new
    pairs = [unshared(*pair, schema.items or ANY, schema.list_keys) for pair in zip(old, new, strict=True)]
    befores, afters = zip(*pairs, strict=True)
    return befores, afters
