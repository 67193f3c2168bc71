"""Finds some fields of the built-in types, wherever they occur in an object.

A field is named by its type in the schema table, as in `core.PodSpec.hostnameOverride`. The ways to it are worked out
once for each type, so a search looks only at the parts of an object that can hold it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from operator import is_
from typing import Any, TypeVar, cast

import msgspec

from wherry.api import schema
from wherry.api.causes import FieldPath
from wherry.api.values import Json, Struct
from wherry.frozen import Frozen

S = TypeVar("S", bound=Struct)
_Test = Callable[[Struct, Struct | None], bool]


class _Step(Frozen):
    """A field that is sought, or that leads to some."""

    key: str  # In JSON.
    attribute: str
    unset: object
    sought: str  # Its full name, if it is sought itself.
    container: str  # `[]`, `{}`, or nothing.
    inner: "tuple[_Step, ...]"


class Found(Frozen):
    field: str
    at: FieldPath
    value: Any


class FieldSearch:
    def __init__(self, fields: frozenset[str]) -> None:
        self._fields = fields
        self._by_name: dict[str, tuple[_Step, ...]] = {}
        self._by_class: dict[type, tuple[_Step, ...]] = {}
        self._tests: dict[type, _Test] = {}

    def _steps(self, cls: type[Struct]) -> tuple[_Step, ...]:
        if cls not in self._by_class:
            package, _, module = cls.__module__.rpartition(".")
            name = f"{module}.{cls.__name__}"
            is_built_in = package == schema.BUILT_IN and name in schema.definitions()
            self._by_class[cls] = self._steps_of(name) if is_built_in and self._fields else ()
        return self._by_class[cls]

    def _steps_of(self, name: str) -> tuple[_Step, ...]:
        if name not in self._by_name:
            self._by_name[name] = ()  # Only a definition's JSON schema contains itself, and it has no sought fields.
            self._by_name[name] = tuple(self._each_step(name))
        return self._by_name[name]

    def _each_step(self, name: str) -> Iterator[_Step]:
        for key, facts in schema.definitions()[name]["fields"].items():
            held, sought = facts["type"].lstrip("[]{}"), f"{name}.{key}"
            inner = self._steps_of(held) if "." in held else ()
            if inner or sought in self._fields:
                blank = _blank(name)
                attribute = blank.__struct_fields__[blank.__struct_encode_fields__.index(key)]
                container = facts["type"].removesuffix(held)
                yield _Step(
                    key, attribute, getattr(blank, attribute), sought * (sought in self._fields), container, inner
                )

    def is_in_plain(self, value: Json, cls: type[Struct]) -> bool:
        """Return whether JSON that is meant as a `cls` has any of the fields, even if only as null."""
        return _is_in_plain(value, self._steps(cls))

    def is_in(self, struct: S, unless_shared_with: S | None = None) -> bool:
        """Return whether any of the fields is set. The top-level parts that another struct shares are passed over."""
        if type(struct) not in self._tests:
            self._tests[type(struct)] = _compiled(self._steps(type(struct)))
        return self._tests[type(struct)](struct, unless_shared_with)

    def each(self, struct: Struct) -> Iterator[Found]:
        """Yield the fields that are set."""
        if self.is_in(struct):
            yield from _each(struct, self._steps(type(struct)), FieldPath())

    def cleared(self, struct: S) -> S:
        """Unset the fields. All else stays shared, and a struct that has none is returned as it is."""
        return _replaced(struct, self._steps(type(struct)), None)

    def replaced(self, struct: S, change: Callable[[Any], object]) -> S:
        """Pass the value of each field that is set through `change`. What it returns as it is stays shared."""
        return _replaced(struct, self._steps(type(struct)), change) if self.is_in(struct) else struct


@cache
def _blank(name: str) -> Struct:
    module, _, cls = name.partition(".")
    blank: Struct = getattr(import_module(f"{schema.BUILT_IN}.{module}"), cls)()
    return blank


@cache
def absent_from(minor: int) -> FieldSearch:
    """Return the search for the fields that the structs have, and a release does not."""
    return FieldSearch(
        frozenset(
            f"{name}.{key}"
            for name, definition in schema.definitions().items()
            for key, facts in definition["fields"].items()
            if ("since" in facts or "until" in facts) and not schema.is_in_release(facts, minor)
        )
    )


def _is_in_plain(value: Json, steps: tuple[_Step, ...]) -> bool:
    if type(value) is not dict:
        return False
    for step in steps:
        if step.key not in value:
            continue
        if step.sought:
            return True
        held = value[step.key]
        members = held if type(held) is list else held.values() if step.container and type(held) is dict else (held,)
        for member in members:
            if _is_in_plain(member, step.inner):
                return True
    return False


def _compiled(steps: tuple[_Step, ...]) -> _Test:
    """Turn the steps into one function. It runs twice for each write, and is four times as quick as a walk."""
    if not steps:
        return lambda *_: False
    lines = ["def test(held0, other):"]
    unset_values: list[object] = []
    for step in steps:
        lines.append(f" if other is None or held0.{step.attribute} is not other.{step.attribute}:")
        lines += _source(step, 0, "  ", unset_values)
    scope: dict[str, Any] = {"unset": unset_values}
    exec("\n".join([*lines, " return False"]), scope)  # The names in it come from the schema table alone.
    return cast(_Test, scope["test"])


def _source(step: _Step, depth: int, indent: str, unset_values: list[object]) -> Iterator[str]:
    value, held = f"held{depth}.{step.attribute}", f"held{depth + 1}"
    if step.sought:
        yield f"{indent}if {value} != unset[{len(unset_values)}]: return True"
        unset_values.append(step.unset)
        return
    opening = {"": f"if {held} := {value}:", "[]": f"for {held} in {value}:", "{}": f"for {held} in {value}.values():"}
    yield indent + opening[step.container]
    for inner in step.inner:
        yield from _source(inner, depth + 1, indent + " ", unset_values)


def _each(struct: Struct, steps: tuple[_Step, ...], above: FieldPath) -> Iterator[Found]:
    for step in steps:
        held, at = getattr(struct, step.attribute), above / step.key
        if step.sought:
            if held != step.unset:
                yield Found(step.sought, at, held)
        elif held and not step.container:
            yield from _each(held, step.inner, at)
        elif held:
            for index, member in enumerate(held) if step.container == "[]" else held.items():
                yield from _each(member, step.inner, at[index])


def _replaced(struct: S, steps: tuple[_Step, ...], change: Callable[[Any], object] | None) -> S:
    changes: dict[str, object] = {}
    for step in steps:
        held = new = getattr(struct, step.attribute)
        if step.sought:
            if held != step.unset:
                new = change(held) if change else step.unset
        elif not held:
            continue
        elif not step.container:
            new = _replaced(held, step.inner, change)
        else:
            members = held if step.container == "[]" else held.values()
            changed = [_replaced(member, step.inner, change) for member in members]
            if not all(map(is_, changed, members)):
                new = tuple(changed) if step.container == "[]" else dict(zip(held, changed, strict=True))
        if new is not held:
            changes[step.attribute] = new
    return msgspec.structs.replace(struct, **changes) if changes else struct
