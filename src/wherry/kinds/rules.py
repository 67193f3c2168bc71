"""Small checks that the rules of many kinds are made of. Each yields nothing if the value is fine."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from wherry.api import names
from wherry.api.causes import Cause, Path

Causes = Iterator[Cause]


class _Signed(Protocol):
    def __float__(self) -> float: ...


def text(value: str, rule: names.Rule, at: Path) -> Causes:
    if problem := rule(value):
        yield at.invalid(problem, value)


def required_text(value: str | None, rule: names.Rule, at: Path) -> Causes:
    if value:
        yield from text(value, rule, at)
    else:
        yield at.required()


def optional_text(value: str | None, rule: names.Rule, at: Path) -> Causes:
    if value:
        yield from text(value, rule, at)


def one_of(value: str | None, choices: Collection[str], at: Path) -> Causes:
    """None passes: it is a field that is not set."""
    if value is not None and value not in choices:
        yield at.unsupported(value, choices)


def non_negative(value: _Signed | None, at: Path) -> Causes:
    if value is not None and float(value) < 0:
        yield at.invalid("must be greater than or equal to 0", value)


def between(value: int | None, least: int, most: int, at: Path) -> Causes:
    if value is not None and not least <= value <= most:
        yield at.invalid(f"must be between {least} and {most}, inclusive", value)


def unchanged(new: object, old: object, at: Path) -> Causes:
    if new != old:
        yield at.immutable()


def repeats(values: Iterable[object]) -> Iterator[tuple[int, object]]:
    """The index and value of each one that has stood before."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield index, value
        seen.add(value)


def required_choice(value: str | None, choices: Collection[str], at: Path) -> Causes:
    if not value:
        yield at.required(f"choose one of {', '.join(choices)}")
    elif value not in choices:
        yield at.unsupported(value, choices)
