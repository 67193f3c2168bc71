"""Absolute URLs and absolute paths."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from operator import attrgetter
from typing import ClassVar
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from wherry.api.cel import types
from wherry.api.cel.costs import REWRITE, CallCost, bulk
from wherry.api.cel.overloads import define, succeeds
from wherry.api.cel.values import shown

_PARTS = re.compile(r"(?:([a-zA-Z][a-zA-Z0-9+.-]*):)?(?://([^/?]*))?([^?]*)(?:\?(.*))?")
_AUTHORITY = re.compile(
    r"(?:([\w.:~!$&'()*+,;=%@-]*)@)?((?:[\w.:~!$&'()*+,;=<>\"\[\]-]|[^\x00-\x7f]|%25|%[89a-fA-F][0-9a-fA-F])*)",
    re.ASCII,
)
_HOST = re.compile(r"(?:\[(.*)\]|(?!\[)(.*(?=:)|[^:]*))(?::([0-9]*))?")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")
_ESCAPED_PATH = re.compile(r"[\w.~!$&'()*+,;=:@/%\[\]-]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Url:
    cel_type: ClassVar = types.URL
    scheme: str
    user: str
    host: str
    hostname: str
    port: str
    path: str
    query: str
    fragment: str


def parse_url(text: str) -> Url:
    invalid = ValueError(f"{shown(text)} is neither an absolute URL nor an absolute path")
    located, _, fragment = text.partition("#")
    parts = _PARTS.fullmatch(located)
    if not parts or re.search(r"[\x00-\x1f\x7f]", text) or not (parts[1] or text.startswith("/") or text == "*"):
        raise invalid
    scheme, authority, path, query = parts.groups(default="")
    login = _AUTHORITY.fullmatch(authority)
    if not login or _BAD_ESCAPE.search(f"{authority} {path} {fragment}") or not (host := _HOST.fullmatch(login[2])):
        raise invalid
    if authority and text.startswith(f"{scheme}://{authority}#"):
        raise invalid
    if host[1] is not None and not succeeds(IPv6Address)(host[1].partition("%25")[0]):
        raise invalid
    if not path.startswith(("/", "*")):
        path = ""
    elif not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe="$&+,/:;=@")
    name = unquote(host[1] or host[2] or "")
    return Url(scheme.lower(), login[1] or "", unquote(login[2]), name, host[3] or "", path, query, fragment)


def is_url(text: str) -> bool:
    """Evaluate `isURL`. Unlike `url`, it knows no fragment, needs a scheme for a host, and skips a query's escapes."""
    if re.search(r"[\x00-\x1f\x7f]", text):
        return False
    if re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*:[^/]", text):
        return True
    located = text.partition("?")[0]
    if text.startswith("*"):
        return text == "*"
    if re.match(r"[^/]*://[^/]*#", located):
        return False
    return succeeds(parse_url)(("/." if located.startswith("//") else "") + located.replace("#", "_"))


def _query(url: Url) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in url.query.split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return values


OVERLOADS = (
    define("url(string) -> url", parse_url, REWRITE),
    define("isURL(string) -> bool", is_url, CallCost(lambda text: 1 + bulk(len(text)))),
    define(".getScheme(url) -> string", attrgetter("scheme")),
    define(".getHost(url) -> string", attrgetter("host")),
    define(".getHostname(url) -> string", attrgetter("hostname")),
    define(".getPort(url) -> string", attrgetter("port")),
    define(".getEscapedPath(url) -> string", attrgetter("path")),
    define(".getQuery(url) -> map(string, list(string))", _query, CallCost(lambda url: 1 + bulk(len(url.query)))),
)
