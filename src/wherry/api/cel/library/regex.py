"""Regular expressions in RE2's syntax, matched in linear time."""

import re
from functools import lru_cache
from typing import Any

from wherry.api.cel.overloads import define
from wherry.api.cel.prices import Price, by_size, same_size, scan
from wherry.api.cel.values import shown


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    import re2

    if "\\C" in re.findall(r"\\Q.*?(?:\\E|$)|\\.", pattern, re.DOTALL):
        raise ValueError(f"{shown(pattern)} is not a valid regular expression: \\C is not supported")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"{shown(pattern)} is not a valid regular expression: {reason[:100]}") from None


def _vet(_: object, pattern: object, *__: object) -> None:
    if isinstance(pattern, str):
        _compiled(pattern)


def _matches(text: str, pattern: str) -> bool:
    return _compiled(pattern).search(text.encode()) is not None


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    compiled, data, at, previous_end = _compiled(pattern), text.encode(), 0, -1
    while len(found) != limit and at <= len(data) and (match := compiled.search(data, at)):
        start, end = match.span()
        # An empty match does not count where it touches the one before, or falls inside a character.
        if end > start or (start != previous_end and (start == len(data) or data[start] & 0xC0 != 0x80)):
            found.append(match[0].decode())
        at, previous_end = end + (start == end), end
    return found


_SEARCH = by_size(lambda text, pattern, *_: scan(text + 1) * ((pattern + 3) // 4), same_size)
_TEST = by_size(lambda text, pattern: scan(text + 1) * ((pattern + 3) // 4))

OVERLOADS = (
    define("matches(string, string) -> bool", _matches, Price(_TEST.charge), _vet),
    define(".matches(string, string) -> bool", _matches, _TEST, _vet),
    define(
        ".find(string, string) -> string", lambda text, pattern: "".join(_find_all(text, pattern, 1)), _SEARCH, _vet
    ),
    define(".findAll(string, string) -> list(string)", _find_all, _SEARCH, _vet),
    define(".findAll(string, string, int) -> list(string)", _find_all, _SEARCH, _vet),
)
