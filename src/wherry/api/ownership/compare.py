"""Which fields differ between two versions of an object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wherry.api.ownership.paths import Steps, step_to
from wherry.api.schema import ANY, Schema
from wherry.api.values import Json

ABSENT: Any = object()  # Unlike `null`, which is a value that someone can own.


def is_divisible(value: Json, schema: Schema) -> bool:
    """Whether the parts of a value can have owners of their own."""
    if schema.atomic:
        return False
    if isinstance(value, dict):
        return schema.type in ("object", "any")
    return isinstance(value, list) and schema.type == "list"


def elements(items: Json, schema: Schema) -> Mapping[str, list[Json]]:
    """A list's elements by the step to each. More than one at a step are duplicates."""
    found: dict[str, list[Json]] = {}
    for item in items if isinstance(items, list) else ():
        found.setdefault(step_to(item, schema), []).append(item)
    return found


@dataclass
class Difference:
    added: set[Steps] = field(default_factory=set)
    modified: set[Steps] = field(default_factory=set)
    removed: set[Steps] = field(default_factory=set)

    def _walk(self, old: Json, new: Json, schema: Schema, at: Steps) -> None:
        if old == new and type(old) is type(new):
            return
        old_parts = old if old and is_divisible(old, schema) else None
        new_parts = new if new and is_divisible(new, schema) else None
        if old is ABSENT:
            self.added.add(at)
        elif new is ABSENT:
            self.removed.add(at)
        elif not (old_parts or new_parts) or not all(v is None or is_divisible(v, schema) for v in (old, new)):
            self.modified.add(at)
        if not (old_parts or new_parts):
            return
        if schema.type == "list":
            self._walk_lists(elements(old_parts, schema), elements(new_parts, schema), schema.items or ANY, at)
            return
        old_parts, new_parts = old_parts or {}, new_parts or {}
        for key in old_parts | new_parts:
            self._walk(
                old_parts.get(key, ABSENT), new_parts.get(key, ABSENT), schema.child(key) or ANY, (*at, f"f:{key}")
            )

    def _walk_lists(
        self, old: Mapping[str, list[Json]], new: Mapping[str, list[Json]], items: Schema, at: Steps
    ) -> None:
        for step in {*old, *new}:
            before, after, here = old.get(step, [ABSENT]), new.get(step, [ABSENT]), (*at, step)
            # Duplicates are owned as one.
            if len(before) > 1 and len(after) > 1:
                if before != after:
                    self.modified.add(here)
            elif len(before) > 1:
                self.removed.add(here)
                self._walk(ABSENT, after[0], items, here)
            elif len(after) > 1:
                self._walk(before[0], ABSENT, items, here)
                self.added.add(here)
            else:
                self._walk(before[0], after[0], items, here)


def compare(old: Json, new: Json, schema: Schema) -> Difference:
    difference = Difference()
    difference._walk(old, new, schema, ())
    return difference
