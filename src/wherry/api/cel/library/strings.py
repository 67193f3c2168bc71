"""Searching, cutting and joining strings."""

import string
from collections.abc import Sequence
from typing import Any

from wherry.api.cel.costs import REWRITE, SCAN, CallCost, SizeRange, bulk, by_size, scan
from wherry.api.cel.errors import EvalError
from wherry.api.cel.overloads import define
from wherry.api.cel.values import size_of

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
QUOTED = {ord(char): f"\\{letter}" for char, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _position(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise EvalError(f"index out of range: {index}, in a string of {len(text)} characters")
    return index


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if _position(text, start) > _position(text, end):
        raise EvalError(f"a substring cannot start at {start} and end at {end}")
    return text[start:end]


def _index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    return text.find(part, _position(text, min(start, len(text))))


def _last_index_of(text: str, part: str, start: int) -> int:
    if not part:
        return start
    return -1 if start >= len(text) else text.rfind(part, 0, _position(text, start) + len(part))


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    if separator:
        return text.split(separator, max(limit - 1, -1))
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def _join(items: Sequence[Any], separator: str = "") -> str:
    if not all(type(item) is str for item in items):
        raise EvalError("no such overload: join() takes a list of strings")
    return separator.join(items)


def _replaced_extent(text: SizeRange, old: SizeRange, new: SizeRange, *_: SizeRange) -> SizeRange:
    shortest = old.size if old.constant else 0
    if shortest == 0:
        return SizeRange(text.size + (text.size + 1) * new.size)
    return SizeRange(text.size if new.size <= shortest else -(-text.size // shortest) * new.size)


def _replace_charge(text: str, old: str, new: str, limit: int = -1) -> int:
    count = text.count(old)
    return scan(2 * len(text)) + bulk(len(new) * (count if limit < 0 else min(count, limit)))


def _split_extent(text: SizeRange, _: SizeRange, limit: SizeRange | None = None) -> SizeRange:
    return SizeRange(limit.constant % 2**64 if limit and isinstance(limit.constant, int) else text.size)


def _joined_extent(items: SizeRange, separator: SizeRange | None = None) -> SizeRange:
    item = (items.declared and items.items()) or SizeRange()
    return SizeRange(items.size * item.size + max(items.size - 1, 0) * (separator.size if separator else 0))


_AFFIX = CallCost(lambda text, _: scan(len(text)), lambda _, affix: scan(affix.size))
_QUOTE = by_size(scan, lambda text: SizeRange(2 * text.size + 2))
_REPLACE = CallCost(_replace_charge, lambda text, *_: scan(2 * text.size), _replaced_extent)
_SPLIT = by_size(lambda text, *_: scan(2 * text), _split_extent)
_JOIN = CallCost(
    lambda items, separator="": scan(2 * (sum(map(size_of, items)) + len(separator) * max(len(items) - 1, 0))),
    lambda *extents: scan(_joined_extent(*extents).size),
    _joined_extent,
)

OVERLOADS = (
    define(".contains(string, string) -> bool", str.__contains__, by_size(lambda text, part: scan(text) * scan(part))),
    define(".startsWith(string, string) -> bool", str.startswith, _AFFIX),
    define(".endsWith(string, string) -> bool", str.endswith, _AFFIX),
    define(".charAt(string, int) -> string", lambda text, index: text[_position(text, index) : index + 1]),
    define(".indexOf(string, string) -> int", _index_of, SCAN),
    define(".indexOf(string, string, int) -> int", _index_of, SCAN),
    define(".lastIndexOf(string, string) -> int", str.rfind, SCAN),
    define(".lastIndexOf(string, string, int) -> int", _last_index_of, SCAN),
    define(".lowerAscii(string) -> string", lambda text: text.translate(_LOWER), REWRITE),
    define(".upperAscii(string) -> string", lambda text: text.translate(_UPPER), REWRITE),
    define(".trim(string) -> string", lambda text: text.strip(_SPACE), REWRITE),
    define(".substring(string, int) -> string", _substring, REWRITE),
    define(".substring(string, int, int) -> string", _substring, REWRITE),
    define(".replace(string, string, string) -> string", str.replace, _REPLACE),
    define(".replace(string, string, string, int) -> string", str.replace, _REPLACE),
    define(".split(string, string) -> list(string)", _split, _SPLIT),
    define(".split(string, string, int) -> list(string)", _split, _SPLIT),
    define(".join(list(string)) -> string", _join, _JOIN),
    define(".join(list(string), string) -> string", _join, _JOIN),
    define("strings.quote(string) -> string", lambda text: f'"{text.translate(QUOTED)}"', _QUOTE),
)
