"""Regular expressions in RE2's syntax, matched in linear time."""

from wherry.api import regex
from wherry.api.cel.costs import CallCost, by_size, same_size, scan
from wherry.api.cel.overloads import define


def _vet(_: object, pattern: object, *__: object) -> None:
    if isinstance(pattern, str):
        regex.compiled(pattern)


def _matches(text: str, pattern: str) -> bool:
    return regex.compiled(pattern).search(text.encode()) is not None


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    compiled = regex.compiled(pattern)
    data = text.encode()
    at = 0
    previous_end = -1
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
    define("matches(string, string) -> bool", _matches, CallCost(_TEST.charge), _vet),
    define(".matches(string, string) -> bool", _matches, _TEST, _vet),
    define(
        ".find(string, string) -> string", lambda text, pattern: "".join(_find_all(text, pattern, 1)), _SEARCH, _vet
    ),
    define(".findAll(string, string) -> list(string)", _find_all, _SEARCH, _vet),
    define(".findAll(string, string, int) -> list(string)", _find_all, _SEARCH, _vet),
)
