"""Checks the pieces of users' text that go into the model."""

import re
import warnings

_HEADER_NAME = re.compile(r"[\w.-]{1,256}", re.ASCII)
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LITERAL_START = re.compile(r"[^\\.^$*+?()\[\]{}|]*")
_LONGEST = 4096


class Unsupported(Exception):
    """A value cannot be served. The message says which, and why."""


def header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise Unsupported(f"the name {name!r} may have only letters, digits, '-', '_' and '.'")
    return name


def one_line(value: str) -> str:
    if len(value) > _LONGEST:
        raise Unsupported(f"a value is longer than {_LONGEST} characters")
    if _CONTROLS.search(value):
        raise Unsupported(f"{value!r} has a control character")
    return value


def regex(pattern: str) -> re.Pattern[str]:
    """Compile a regular expression. One that compiles alone cannot close the group into which it is put."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of POSIX classes, which the proxy does know.
            return re.compile(one_line(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise Unsupported(f"{pattern!r} is not a regular expression: {error}") from None


def literal_start(pattern: str) -> str:
    found = _LITERAL_START.match(pattern.removeprefix("^"))
    return found[0] if found else ""
