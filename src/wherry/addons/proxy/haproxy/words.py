"""Spells values for HAProxy's configuration, so that none can be read as anything but one value.

HAProxy reads a line in layers: into words, and then a word as an expression, a format or a regular expression. Users'
text goes in as hex wherever HAProxy can take that, and is otherwise escaped for each layer.
"""

import hashlib
import re
from collections.abc import Iterable
from urllib.parse import quote

_NAME = re.compile(r"[\w@+.-]+", re.ASCII)
_SPECIAL = re.compile(rb"[^\w/.,:;=@+*?!^|&~%()\[\]<>-]")
# It bounds the backtracking of one match, so that no route's expression can hold up the others.
_REGEX_OPTIONS = "(*LIMIT_MATCH=100000)(?s)"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def name(text: str) -> str:
    """Return a name that needs no escaping in any layer. Raises ValueError for any other."""
    if not _NAME.fullmatch(text):
        raise ValueError(f"{text!r} cannot be a name in the proxy's configuration")
    return text


def word(text: str) -> str:
    """Escape text for the first layer."""
    if "\0" in text:
        raise ValueError(f"{text!r} cannot be a word in the proxy's configuration")
    return _SPECIAL.sub(lambda found: b"\\x%02x" % found[0][0], text.encode()).decode() or "''"


def hexed(data: bytes | str) -> str:
    """Spell data as the converter `hex` does."""
    return (data.encode() if isinstance(data, str) else data).hex().upper()


def literal(text: str) -> str:
    """Return a format that gives this text."""
    return f"%[bin({hexed(text)})]" if text else "''"


def whole_regex(pattern: str) -> str:
    return word(rf"{_REGEX_OPTIONS}^(?:{pattern})\z")


def path_format(pieces: Iterable[str | int]) -> str:
    """Return a format that gives a path, in which a number stands for a group of a regular expression."""
    spelled = (
        f"\\{piece}" if isinstance(piece, int) else quote(piece, safe="/%:@!$&'()*+,;=").replace("%", "%%")
        for piece in pieces
    )
    return word("".join(spelled))
