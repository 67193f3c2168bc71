"""String formatting, as in `'%s has %d'.format([name, count])`."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from wherry.api.cel import times, types
from wherry.api.cel.costs import CallCost, bulk, scan
from wherry.api.cel.library.conversions import spell_double
from wherry.api.cel.library.strings import QUOTED
from wherry.api.cel.overloads import define
from wherry.api.cel.values import Duration, Timestamp, kind_of, size_of, walk

_CLAUSE = re.compile(r"%(?:%|(?:\.([0-9]{1,3}))?(.?))", re.DOTALL)
_WHOLE = ("int", "uint")
_PRINTABLE = (*_WHOLE, "double", "bool", "string", "bytes", "list", "map", "null_type", "type")
_ACCEPTED = {
    "s": (*_PRINTABLE, types.TIMESTAMP.name, types.DURATION.name),
    "d": _WHOLE,
    "o": _WHOLE,
    "b": (*_WHOLE, "bool"),
    "x": (*_WHOLE, "string", "bytes"),
    "X": (*_WHOLE, "string", "bytes"),
    "f": ("double", "string"),
    "e": ("double", "string"),
}
_NOT_FINITE = {"NaN": "NaN", "Infinity": "∞", "-Infinity": "-∞"}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+")


def _check(template: str, kinds: Sequence[str]) -> int:
    """Returns how many arguments the template takes."""
    verbs = [clause[2] for clause in _CLAUSE.finditer(template) if clause[0] != "%%"]
    if len(verbs) > len(kinds):
        raise ValueError(f"the format string needs {len(verbs)} arguments, but has {len(kinds)}")
    for verb, kind in zip(verbs, kinds, strict=False):
        if verb not in _ACCEPTED:
            raise ValueError(f"%{verb} is not a formatting clause; write %% for a percent sign")
        if kind not in (*_ACCEPTED[verb], "dyn"):
            raise ValueError(f"%{verb} cannot format a value of type {kind}")
    return len(verbs)


def _vet(template: object, args: object) -> None:
    if isinstance(template, str) and isinstance(args, list):
        needed = _check(template, [arg.name for arg in args])
        if needed < len(args):
            raise ValueError(f"the format string needs {needed} arguments, but has {len(args)}")


def _format(template: str, args: Sequence[Any]) -> str:
    _check(template, list(map(kind_of, args)))
    pending = iter(args)
    return _CLAUSE.sub(
        lambda clause: "%" if clause[0] == "%%" else _render(clause[2], int(clause[1] or 6), next(pending)), template
    )


def _render(verb: str, precision: int, value: Any) -> str:
    if verb == "s":
        return _text(value)
    if verb in "fe":
        return _decimal(verb, precision, value)
    if isinstance(value, int):
        return format(int(value), verb)
    digits = (value.encode() if isinstance(value, str) else bytes(value)).hex()
    return digits.upper() if verb == "X" else digits


def _decimal(verb: str, precision: int, value: float | str) -> str:
    if isinstance(value, str) or not math.isfinite(value):
        name = value if isinstance(value, str) else json.dumps(value)
        if name not in _NOT_FINITE:
            raise ValueError(f"%{verb} cannot format a value of type string")
        return _NOT_FINITE[name]
    if verb == "f":
        return f"{value:,.{precision}f}"
    mantissa, _, exponent = f"{value:e}".partition("e")
    return f"{mantissa}\u00d710{exponent.translate(_SUPERSCRIPT)}".rjust(precision)


def _text(value: Any) -> str:
    match kind := kind_of(value):
        case "list":
            return f"[{', '.join(map(_nested, value))}]"
        case "map":
            return f"{{{', '.join(sorted(f'{_nested(key)}:{_nested(value[key])}' for key in value))}}}"
        case "bool" | "null_type":
            return json.dumps(value)
        case "double":
            return spell_double(value)
        case "bytes":
            return str(value, "utf-8")
        case types.TIMESTAMP.name:
            return times.spell_timestamp(value)
        case types.DURATION.name:
            return times.spell_duration(value)
    if kind not in _PRINTABLE:
        raise ValueError(f"%s cannot format a value of type {kind}")
    return str(value)


def _escaped(char: str) -> str:
    return QUOTED.get(ord(char)) or (char if char.isprintable() else char.encode("unicode_escape").decode())


def _nested(value: Any) -> str:
    """Format a value inside a list or a map, where it is written more like a literal."""
    match value:
        case str():
            return '"' + "".join(map(_escaped, value)) + '"'
        case bytes():
            return f"b{_nested(_text(value))}"
        case float():
            return f"{value:.6f}" if math.isfinite(value) else f'"{spell_double(value)}"'
        case Timestamp() | Duration():
            return f'{type(value).__name__.lower()}("{_text(value)}")'
    return _text(value)


_PRICE = CallCost(
    lambda template, args: scan(len(template)) + bulk(sum(map(size_of, walk(args)))),
    lambda template, _: scan(template.size),
)

OVERLOADS = (define(".format(string, list(dyn)) -> string", _format, _PRICE, _vet),)
