"""Small checks that the rules of many kinds are made of. Each yields nothing if the value is fine."""

from collections.abc import Collection, Iterable, Iterator, Sized
from typing import Any, Protocol, TypeVar

import msgspec

from wherry.api import names
from wherry.api.causes import Cause, FieldPath
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.values import Struct

Causes = Iterator[Cause]
_Item = TypeVar("_Item")
_Holder = TypeVar("_Holder", bound=Struct)


class _Signed(Protocol):
    def __float__(self) -> float: ...


RATCHETED = "Ratcheted"  # The reason of a cause that refuses no update, and is sent as a warning.


def ratcheted(cause: Cause) -> Cause:
    return cause.replace(reason=RATCHETED)


def text(value: str, rule: names.Rule, at: FieldPath) -> Causes:
    if problem := rule(value):
        yield at.invalid(problem, value)


def required_text(value: str | None, rule: names.Rule, at: FieldPath) -> Causes:
    if value:
        yield from text(value, rule, at)
    else:
        yield at.required()


def optional_text(value: str | None, rule: names.Rule, at: FieldPath) -> Causes:
    if value:
        yield from text(value, rule, at)


def one_of(value: str | None, choices: Collection[str], at: FieldPath) -> Causes:
    """Check that a value is one of the choices. None passes, as it is a field that is not set."""
    if value is not None and value not in choices:
        yield at.unsupported(value, choices)


def non_negative(value: _Signed | None, at: FieldPath) -> Causes:
    if value is not None and float(value) < 0:
        yield at.invalid("must be greater than or equal to 0", value)


def between(value: int | None, least: int, most: int, at: FieldPath) -> Causes:
    if value is not None and not least <= value <= most:
        yield at.invalid(f"must be between {least} and {most}, inclusive", value)


def unchanged(new: object, old: object, at: FieldPath) -> Causes:
    if new != old:
        yield at.immutable()


def repeats(values: Iterable[object]) -> Iterator[tuple[int, object]]:
    """Yield the index and value of each item that has occurred before."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield index, value
        seen.add(value)


def required_choice(value: str | None, choices: Collection[str], at: FieldPath) -> Causes:
    if not value:
        yield at.required(f"choose one of {', '.join(choices)}")
    elif value not in choices:
        yield at.unsupported(value, choices)


def positive(value: _Signed | None, at: FieldPath) -> Causes:
    if value is not None and float(value) <= 0:
        yield at.invalid("must be greater than 0", value)


def spelled_fields(struct: Struct) -> dict[str, Any]:
    """Return a struct's fields by their JSON names."""
    return dict(zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True))


def differing_fields(struct: Struct, other: Struct) -> list[str]:
    theirs = spelled_fields(other)
    return [field for field, value in spelled_fields(struct).items() if value != theirs[field]]


def set_fields(struct: Struct) -> list[str]:
    return differing_fields(struct, type(struct)())


def text_if_set(value: str | None, rule: names.Rule, at: FieldPath) -> Causes:
    """Check a text unless it is None. Unlike `optional_text`, this checks an empty text too."""
    if value is not None:
        yield from text(value, rule, at)


def indexed(items: Iterable[_Item], at: FieldPath) -> Iterator[tuple[_Item, FieldPath]]:
    return ((item, at[index]) for index, item in enumerate(items))


def at_most(items: Sized, most: int, at: FieldPath) -> Causes:
    if len(items) > most:
        yield at.too_many(len(items), most)


def no_longer(value: str | bytes, most: int, at: FieldPath) -> Causes:
    if len(value.encode() if isinstance(value, str) else value) > most:
        yield at.too_long(most)


def distinct(values: Iterable[object], at: FieldPath, field: str = "") -> Causes:
    """Check that the items of a list, or one field of each, are unique."""
    for index, value in repeats(values):
        yield (at[index] / field if field else at[index]).duplicate(value)


def embedded(value: str, holder: type[_Holder], field: str = "") -> _Holder | None:
    """Read the JSON in an annotation as a struct, or as one of its fields. Return None if it does not fit."""
    try:
        plain = json.parse(value.encode())
        return json.from_plain({field: plain} if field else plain, holder)
    except ApiError:
        return None
