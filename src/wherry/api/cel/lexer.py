"""Splits an expression into tokens."""

import math
import re
from typing import Literal, NamedTuple

from wherry.api.cel.errors import CompileError

KEYWORDS = frozenset({"true", "false", "null", "in"})
RESERVED = KEYWORDS | {
    *("as", "break", "const", "continue", "else", "for", "function", "if", "import"),
    *("let", "loop", "package", "namespace", "return", "var", "void", "while"),
}

_TOKEN = re.compile(
    r"""
      (?P<space>[ \t\r\n\f]+|//[^\n]*)
    | (?P<double>[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
    | (?P<integer>(?:0x[0-9a-fA-F]+|[0-9]+)[uU]?)
    | (?P<quote>[bB]?[rR]?(?:"{3}|'{3}|"|'))
    | (?P<name>[a-zA-Z_][a-zA-Z0-9_]*)
    | (?P<symbol>[=!<>]=|&&|\|\||[-+*/%!<>?:.,()\[\]{}])
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\([abfnrtv\\?"'`]|[0-3][0-7]{2}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})""")
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Token(NamedTuple):
    kind: Literal["int", "uint", "double", "text", "name", "symbol", "end"]
    text: str
    at: int
    value: object = None


def tokenize(source: str) -> list[Token]:
    if surrogate := re.search("[\ud800-\udfff]", source):
        raise CompileError("the expression is not valid Unicode", source, surrogate.start())
    tokens, at = [], 0
    while at < len(source):
        match = _TOKEN.match(source, at)
        if not match:
            raise CompileError(f"unexpected character {source[at]!r}", source, at)
        text, end = match[0], match.end()
        match match.lastgroup:
            case "double" | "integer":
                tokens.append(_number(source, match))
            case "quote":
                value, end = _quoted(source, match)
                tokens.append(Token("text", source[at:end], at, value))
            case "name":
                tokens.append(Token("name", text, at))
            case "symbol":
                tokens.append(Token("symbol", text, at))
        at = end
    return [*tokens, Token("end", "", len(source))]


def _number(source: str, match: re.Match[str]) -> Token:
    text, at = match[0], match.start()
    if match.lastgroup == "double":
        if math.isfinite(float(text)):
            return Token("double", text, at, float(text))
    elif len(digits := text.rstrip("uU").removeprefix("0x").lstrip("0")) <= 20:
        value = int(digits or "0", 16 if text.startswith("0x") else 10)
        return Token("uint" if text[-1] in "uU" else "int", text, at, value)
    raise CompileError("this number is out of range", source, at)


def _quoted(source: str, opening: re.Match[str]) -> tuple[str | bytes, int]:
    quote = opening[0].lstrip("bBrR")
    raw, binary = "r" in opening[0].lower(), "b" in opening[0].lower()
    content, at = bytearray(), opening.end()
    while not source.startswith(quote, at):
        if at == len(source) or (source[at] in "\r\n" and len(quote) == 1):
            raise CompileError("this string has no closing quote", source, opening.start())
        if source[at] == "\\" and not raw:
            escape = _ESCAPE.match(source, at)
            if not escape or not (unescaped := _unescape(escape[1], binary)):
                raise CompileError("invalid escape sequence; write \\\\ for a backslash, or use r'...'", source, at)
            content += unescaped
            at = escape.end()
        else:
            content += b"\n" if source[at] == "\r" else source[at].encode()
            at += 2 if source.startswith("\r\n", at) else 1
    return bytes(content) if binary else content.decode(), at + len(quote)


def _unescape(escape: str, binary: bool) -> bytes | None:
    if len(escape) == 1:
        return _CONTROLS.get(escape, escape).encode()
    code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
    if binary:
        return None if escape[0] in "uU" else bytes([code])
    return None if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF else chr(code).encode()
