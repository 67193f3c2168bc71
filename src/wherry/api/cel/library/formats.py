"""Named string formats: `format.dns1123Label().validate(name)`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from wherry.api.cel import types
from wherry.api.cel.costs import CallCost, scan
from wherry.api.cel.errors import EvalError
from wherry.api.cel.library.urls import is_url
from wherry.api.cel.overloads import define
from wherry.api.cel.times import parse_timestamp
from wherry.api.cel.values import NOTHING, Maybe

_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


@dataclass(frozen=True, slots=True)
class Format:
    cel_type: ClassVar = types.FORMAT
    accepts: Callable[[str], object]
    rule: str

    def validate(self, text: str) -> Maybe:
        return NOTHING if self.accepts(text) else Maybe([f"must be {self.rule}"])

    def as_prefix(self) -> "Format":
        """Return this format for a name's prefix, which may end in a dash because a suffix will follow."""
        return Format(lambda text: self.accepts(text[:-2] + "a" if text[1:].endswith("-") else text), self.rule)


def _matching(pattern: str, rule: str, longest: int | None = None) -> Format:
    return Format(lambda text: (longest is None or len(text) <= longest) and re.fullmatch(pattern, text), rule)


def _is_date(text: str) -> bool:
    try:
        parse_timestamp(f"{text}T00:00:00Z")
    except (ValueError, EvalError):
        return False
    return True


def _is_date_time(text: str) -> bool:
    date, _, clock = text.upper().partition("T")
    return _is_date(date) and bool(
        re.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]\d\d:\d\d)", clock, re.ASCII)
    )


NAME_FORMATS = {
    "dns1123Label": _matching(_LABEL, "at most 63 lower-case letters, digits or '-', with no '-' at either end", 63),
    "dns1123Subdomain": _matching(_SUBDOMAIN, "a lower-case domain name of at most 253 characters", 253),
    "dns1035Label": _matching(f"(?=[a-z]){_LABEL}", "a DNS label that starts with a lower-case letter", 63),
}
_FORMATS = {
    **NAME_FORMATS,
    **{f"{name}Prefix": named.as_prefix() for name, named in NAME_FORMATS.items()},
    "qualifiedName": _matching(
        f"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_WORD}", f"an optional domain name and '/', then {_WORD_RULE}", 317
    ),
    "labelValue": _matching(f"(?:{_WORD})?", f"empty, or {_WORD_RULE}"),
    "uri": Format(is_url, "an absolute URL or an absolute path"),
    "uuid": _matching("(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", "a UUID"),
    "byte": _matching("(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/][A-Za-z0-9+/=])", "base64"),
    "date": Format(_is_date, "a date such as 2006-01-02"),
    "datetime": Format(_is_date_time, "a date and time such as 2006-01-02T15:04:05Z"),
}
_VALIDATION = CallCost(lambda _, text: scan(len(text) + 1) * 8, lambda _, text: scan(text.size) * 32)

OVERLOADS = (
    *(define(f"format.{name}() -> format", partial(_FORMATS.get, name)) for name in _FORMATS),
    define("format.named(string) -> optional(format)", lambda name: Maybe(_FORMATS.get(name), name in _FORMATS)),
    define(".validate(format, string) -> optional(list(string))", Format.validate, _VALIDATION),
)
