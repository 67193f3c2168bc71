"""Finds the fields that differ between two states of an object."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from wherry.api.managedfields.fieldpath import ElementPath, step_to
from wherry.api.schema import ANY, Schema
from wherry.api.values import Json

ABSENT: Any = object()  # Unlike `null`, which is a value that someone can own.
_encode = msgspec.json.Encoder(order="sorted").encode


def is_divisible(value: Json, schema: Schema) -> bool:
    """Return whether the parts of a value can have owners of their own."""
    if schema.atomic:
        return False
    if isinstance(value, dict):
        return schema.type in ("object", "any")
    return isinstance(value, list) and schema.type == "list"


def elements(items: Json, schema: Schema) -> Mapping[str, list[Json]]:
    """Group a list's elements by their path step. Several at one step are duplicates."""
    found: dict[str, list[Json]] = {}
    for item in items if isinstance(items, list) else ():
        found.setdefault(step_to(item, schema), []).append(item)
    return found


def _gather(value: Json, into: set[ElementPath], schema: Schema, at: ElementPath) -> None:
    """Add the paths of a value and all its parts to a set. This runs for every field of every new object."""
    into.add(at)
    if not value or schema.atomic:
        return
    if type(value) is list and schema.type == "list":
        for step, items in elements(value, schema).items():
            _gather(items[0] if len(items) == 1 else None, into, schema.items or ANY, at + (step,))  # noqa: RUF005
    elif type(value) is dict and schema.type in ("object", "any"):
        for key, child in value.items():
            here = at + ("f:" + key,)  # noqa: RUF005 (Unpacking takes twice as long.)
            if child and type(child) in (dict, list):
                _gather(child, into, schema.child(key) or ANY, here)
            else:
                into.add(here)


def is_same(old: Json, new: Json) -> bool:
    """Compare two JSON values. Unlike `==`, this tells `true` from `1` at any depth."""
    return old is new or bool(old == new and _encode(old) == _encode(new))


@dataclass
class Difference:
    is_same: Callable[[Json, Json], bool]
    added: set[ElementPath] = field(default_factory=set)
    modified: set[ElementPath] = field(default_factory=set)
    removed: set[ElementPath] = field(default_factory=set)

    def _walk(self, old: Json, new: Json, schema: Schema, at: ElementPath) -> None:
        if old is ABSENT:
            if new is not ABSENT:
                _gather(new, self.added, schema, at)
            return
        if new is ABSENT:
            _gather(old, self.removed, schema, at)
            return
        if self.is_same(old, new):
            return
        old_parts = old if old and is_divisible(old, schema) else None
        new_parts = new if new and is_divisible(new, schema) else None
        if not (old_parts or new_parts) or not all(v is None or is_divisible(v, schema) for v in (old, new)):
            self.modified.add(at)
        if not (old_parts or new_parts):
            return
        if schema.type == "list":
            self._walk_lists(elements(old_parts, schema), elements(new_parts, schema), schema.items or ANY, at)
            return
        old_parts, new_parts = old_parts or {}, new_parts or {}
        for key in old_parts | new_parts:
            before, after = old_parts.get(key, ABSENT), new_parts.get(key, ABSENT)
            if not self.is_same(before, after):
                self._walk(before, after, schema.child(key) or ANY, (*at, f"f:{key}"))

    def _walk_lists(
        self, old: Mapping[str, list[Json]], new: Mapping[str, list[Json]], items: Schema, at: ElementPath
    ) -> None:
        for step in {*old, *new}:
            before, after = old.get(step, [ABSENT]), new.get(step, [ABSENT])
            here = (*at, step)
            # Duplicates are owned as one.
            if len(before) > 1 and len(after) > 1:
                if not self.is_same(before, after):
                    self.modified.add(here)
            elif len(before) > 1:
                self.removed.add(here)
                self._walk(ABSENT, after[0], items, here)
            elif len(after) > 1:
                self._walk(before[0], ABSENT, items, here)
                self.added.add(here)
            else:
                self._walk(before[0], after[0], items, here)


def compare(old: Json, new: Json, schema: Schema, *, is_typed: bool = False) -> Difference:
    """Find the added, modified and removed fields. Values from structs are typed, so `==` will do for them."""
    difference = Difference(operator.eq if is_typed else is_same)
    difference._walk(old, new, schema, ())
    return difference
