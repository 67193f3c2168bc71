"""Conversions between the standard types."""

import math
import re
from decimal import Decimal
from typing import Any

from wherry.api.cel import times
from wherry.api.cel.costs import REWRITE, CallCost, SizeRange, by_size, scan
from wherry.api.cel.overloads import define
from wherry.api.cel.types import Type
from wherry.api.cel.values import SECOND, Record, Timestamp, checked_int, checked_uint, kind_of, shown

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_DOUBLE = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|([+-]?inf(?:inity)?|nan)", re.IGNORECASE)


def spell_double(number: float) -> str:
    """Format a double in the fewest digits that read back the same, with an exponent if it is large or small."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    digits = Decimal(repr(number)).normalize()
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{digits.scaleb(-digits.adjusted()):f}e{digits.adjusted():+03}"


def _whole(text: str, sign: str) -> int:
    if not re.fullmatch(f"{sign}[0-9]{{1,400}}", text):
        raise ValueError(f"{shown(text)} is not a whole number")
    return int(text)


def _truncate(number: float, above: float, below: float) -> int:
    if not above < number < below:
        raise ValueError(f"integer overflow: {spell_double(number)} is out of range")
    return int(number)


def _double(text: str) -> float:
    match = _DOUBLE.fullmatch(text)
    if not match or (math.isinf(float(text)) and not match[1]):
        raise ValueError(f"{shown(text)} is not a number that fits a double")
    return float(text)


def _bool(text: str) -> bool:
    if text not in _BOOLS:
        raise ValueError(f"{shown(text)} is neither true nor false")
    return _BOOLS[text]


def _unchanged(value: Any) -> Any:
    return value


OVERLOADS = (
    *(
        define(f"{name}({name}) -> {name}", _unchanged)
        for name in ("bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration")
    ),
    define("dyn(A) -> dyn", _unchanged, CallCost(result=lambda of: SizeRange(of.size, item=of.item))),
    define("type(A) -> type", lambda value: Type(value.name if type(value) is Record else kind_of(value))),
    define("bool(string) -> bool", _bool),
    define("int(uint) -> int", lambda number: checked_int(int(number))),
    define("int(double) -> int", lambda number: _truncate(number, -(2.0**63), 2.0**63)),
    define("int(string) -> int", lambda text: checked_int(_whole(text, "[+-]?"))),
    define("int(timestamp) -> int", lambda moment: moment.nanos // SECOND),
    define("int(duration) -> int", lambda span: span.nanos),
    define("uint(int) -> uint", checked_uint),
    define("uint(double) -> uint", lambda number: checked_uint(_truncate(number, -math.ulp(0), 2.0**64))),
    define("uint(string) -> uint", lambda text: checked_uint(_whole(text, ""))),
    define("double(int) -> double", float),
    define("double(uint) -> double", float),
    define("double(string) -> double", _double),
    define("string(bool) -> string", lambda truth: "true" if truth else "false"),
    define("string(int) -> string", str),
    define("string(uint) -> string", str),
    define("string(double) -> string", spell_double),
    define("string(bytes) -> string", bytes.decode, REWRITE),
    define("string(timestamp) -> string", times.spell_timestamp),
    define("string(duration) -> string", times.spell_duration),
    define("bytes(string) -> bytes", str.encode, by_size(scan, lambda text: SizeRange(4 * text.size))),
    define("timestamp(int) -> timestamp", lambda seconds: Timestamp(seconds * SECOND)),
    define("timestamp(string) -> timestamp", times.parse_timestamp),
    define("duration(string) -> duration", times.parse_duration),
)
