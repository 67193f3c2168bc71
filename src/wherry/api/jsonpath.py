"""The part of JSONPath that printer columns use: fields, indexes, slices, wildcards, descent and filters."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from wherry.api.values import Json

Step = Callable[[Json], Iterable[Json]]

_STEP = re.compile(
    r"""(?P<descent>\.(?=\.))
      | \.(?P<field>(?:\\.|[^.\[\]\\\s=!<>,])*)
      | \[(?: '(?P<quoted>[^']*)'
            | (?P<index>-?\d{1,9})
            | (?P<start>-?\d{0,9}):(?P<stop>-?\d{0,9}) | (?P<all>\*)
            | \?\(\s*@(?P<subject>[^=!<>)]*?)\s*(?:(?P<sign>[=!<>]=|[<>])\s*(?P<operand>"[^"]*"|'[^']*'|[^\s)]+)\s*)?\)
          )\]""",
    re.VERBOSE,
)
_SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class JsonPath:
    def __init__(self, text: str) -> None:
        """Parse a path. Raises ValueError."""
        self._steps: list[Step] = []
        position = 0
        while position < len(text):
            match = _STEP.match(text, position)
            if not match:
                raise ValueError(f"{text!r} is not a JSON path, from {text[position:]!r} on")
            self._steps.append(_step(match))
            position = match.end()

    def find(self, value: Json) -> list[Json]:
        found: Iterable[Json] = [value]
        for step in self._steps:
            found = {id(child): child for parent in found for child in step(parent)}.values()
        return list(found)

    def first(self, value: Json) -> Json:
        """Return the first value that the path finds, or None."""
        return next(iter(self.find(value)), None)


def _step(match: re.Match[str]) -> Step:
    if match["descent"]:
        return _descendants
    if match["all"] or match["field"] == "*":
        return _children
    if match["subject"] is not None:
        return partial(_filtered, JsonPath(match["subject"]), match["sign"], _literal(match["operand"] or ""))
    if match["index"]:
        index = int(match["index"])
        return lambda value: value[index : index + 1 or None] if isinstance(value, list) else ()
    if match["start"] is not None:
        span = slice(*(int(bound) if bound.strip("-") else None for bound in (match["start"], match["stop"])))
        return lambda value: value[span] if isinstance(value, list) else ()
    name = match["quoted"] or re.sub(r"\\(.)", r"\1", match["field"] or "")
    return lambda value: [value] if not name else [value[name]] if isinstance(value, dict) and name in value else ()


def _children(value: Json) -> Iterable[Json]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _descendants(value: Json) -> Iterator[Json]:
    yield value
    for child in _children(value):
        yield from _descendants(child)


def _literal(text: str) -> Json:
    if re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
        return float(text)
    return {"true": True, "false": False}.get(text, text.strip("\"'"))


def _filtered(subject: JsonPath, sign: str | None, operand: Json, value: Json) -> Iterator[Json]:
    for item in value if isinstance(value, list) else ():
        found = subject.first(item)
        is_comparable = isinstance(found, str) if isinstance(operand, str) else isinstance(found, int | float)
        if found is not None and (not sign or (is_comparable and _SIGNS[sign](found, operand))):
            yield item
