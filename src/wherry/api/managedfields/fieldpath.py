"""Sets of field paths, and their `FieldsV1` form.

A step of a path is `f:name` into a map, `k:{"name":"a"}` to the list element with those keys, or `v:"a"` into a set.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec

from wherry.api.schema import Schema
from wherry.api.values import Json, RawExtension

ElementPath = tuple[str, ...]
FieldSet = frozenset[ElementPath]
_ITSELF = "."
MOST_CACHED_PATHS = 500
_MOST_CACHED_BYTES = 8192


class SchemaMismatch(ValueError):
    """A value does not have the shape that its schema gives it."""


@lru_cache(maxsize=256)
def of_names(names: tuple[str, ...]) -> ElementPath:
    return tuple(f"f:{name}" for name in names)


def spell(value: Json) -> str:
    """Encode a value as Go's JSON encoder does."""
    text = msgspec.json.encode(value, order="sorted").decode()
    return text.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


@lru_cache(maxsize=1024)
def _step_by(name: str, key: str) -> str:
    return f"k:{spell({name: key})}"


def step_to(item: Json, schema: Schema) -> str:
    """Return the path step to an element of a list that is not atomic."""
    if not schema.list_keys:
        if item is None or type(item) in (dict, list):
            raise SchemaMismatch("an element of a set must be a string, a number or a boolean")
        return f"v:{spell(item)}"
    if not isinstance(item, dict):
        raise SchemaMismatch("an element of a list with keys must be a map")
    if len(schema.list_keys) == 1 and type(key := item.get(schema.list_keys[0])) is str and len(key) < 256:
        return _step_by(schema.list_keys[0], key)
    fields = schema.items.fields if schema.items else {}
    keys = {}
    for name in schema.list_keys:
        if name in item:
            keys[name] = item[name]
        elif name in fields and fields[name].default is not None:
            keys[name] = fields[name].default
    if not keys:
        raise SchemaMismatch(f"an element of the list lacks its key, {' or '.join(schema.list_keys)}")
    return f"k:{spell(keys)}"


def show(steps: ElementPath) -> str:
    """Format a path, as in `.spec.containers[name="app"].image`."""

    def shown(step: str) -> str:
        kind, _, rest = step.partition(":")
        if kind == "k":
            return f"[{','.join(f'{key}={spell(value)}' for key, value in msgspec.json.decode(rest).items())}]"
        return {"f": ".{}", "v": "[={}]"}.get(kind, "[{}]").format(rest)

    return "".join(map(shown, steps))


def ancestors(paths: Iterable[ElementPath]) -> set[ElementPath]:
    found: set[ElementPath] = set()
    for steps in paths:
        while (steps := steps[:-1]) and steps not in found:
            found.add(steps)
    return found


def outside(paths: Iterable[ElementPath], roots: Iterable[ElementPath]) -> FieldSet:
    """Return the paths that are neither one of the roots nor below one."""
    kept = frozenset(paths)
    for root in roots:
        first, length = root[0], len(root)
        if below := [steps for steps in kept if steps and steps[0] == first and steps[:length] == root]:
            kept = kept.difference(below)
    return kept


def encode(paths: FieldSet) -> RawExtension:
    return _encode_cached(paths) if len(paths) < MOST_CACHED_PATHS else _encode(paths)


def decode(fields: RawExtension) -> FieldSet:
    return _decode_cached(fields) if len(fields.encoded) < _MOST_CACHED_BYTES else _decode(fields)


def _encode(paths: FieldSet) -> RawExtension:
    tree: dict[str, Json] = {}
    for steps in sorted(paths, reverse=True):  # Children first, so that a parent knows that it has some.
        node = tree
        for step in steps:
            node = node.setdefault(step, {})
        if node:
            node[_ITSELF] = {}
    return RawExtension.of(tree)


def _decode(fields: RawExtension) -> FieldSet:
    return frozenset(_members(fields.value, ()))


# Like objects have the same sets. A set takes ten times the memory of its encoding, so few are kept.
_encode_cached = lru_cache(maxsize=128)(_encode)
_decode_cached = lru_cache(maxsize=128)(_decode)


def _members(node: Json, at: ElementPath) -> Iterator[ElementPath]:
    if not isinstance(node, dict):
        raise SchemaMismatch("FieldsV1 holds only maps")
    if at and (not node or _ITSELF in node):
        yield at
    for step, child in node.items():
        if step != _ITSELF:
            yield from _members(child, (*at, _canonical(step)))


def _canonical(step: str) -> str:
    if step[1:2] != ":":
        raise SchemaMismatch(f"{step!r} is not a step of a path")
    if step[0] not in "kv":
        return step
    try:
        return step[:2] + spell(msgspec.json.decode(step[2:], type=dict if step[0] == "k" else object))
    except msgspec.DecodeError as error:
        raise SchemaMismatch(f"{step!r} is not a step of a path: {error}") from None
