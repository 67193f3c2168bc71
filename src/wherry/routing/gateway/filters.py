"""Translates the filters and the time-outs of an HTTPRoute's or a GRPCRoute's rule."""

from collections.abc import Iterable, Iterator
from typing import Literal

from wherry.api import durations
from wherry.routing import hosts, text
from wherry.routing.gateway.types import HeaderFilter, NamedValue, PathModifier, RouteFilter, Timeouts, UrlFilter
from wherry.routing.model import Filter, HeaderChanges, Match, PathRewrite, Redirect
from wherry.routing.text import Unsupported

_USUAL_PORTS = {"http": 80, "https": 443}
_REDIRECTS = (301, 302, 303, 307, 308)
# A change to one of these could make a message end elsewhere, on a connection that other routes use too.
_FRAMING = ("connection", "content-length", "transfer-encoding", "upgrade")


def translate(filters: Iterable[RouteFilter], match: Match) -> Iterator[Filter]:
    """Yield what the filters do to a request that has met this match. Raises Unsupported."""
    for each in filters:
        if each.type == "RequestHeaderModifier":
            yield _header_changes("request", each.request_header_modifier)
        elif each.type == "ResponseHeaderModifier":
            yield _header_changes("response", each.response_header_modifier)
        elif each.type == "URLRewrite":
            if host := _host(each.url_rewrite):
                yield HeaderChanges("request", set=(("host", host),))
            yield from _path_change(each.url_rewrite.path, match)
        elif each.type == "RequestRedirect":
            yield from _path_change(each.request_redirect.path, match)
        else:
            raise Unsupported(f"the filter {each.type!r} is not supported")


def redirect(filters: Iterable[RouteFilter], listener_scheme: str, listener_port: int) -> Redirect | None:
    """Return where the filters send a client, if they do. Raises Unsupported."""
    for wanted in (each.request_redirect for each in filters if each.type == "RequestRedirect"):
        if wanted.scheme not in ("", *_USUAL_PORTS) or wanted.status_code not in _REDIRECTS:
            raise Unsupported("a redirect's scheme or status is not supported")
        port = wanted.port or _USUAL_PORTS.get(wanted.scheme, listener_port)
        return Redirect(wanted.status_code, wanted.scheme or listener_scheme, _host(wanted), port)
    return None


def read_seconds(timeouts: Timeouts) -> float:
    """Return the shorter of a rule's time-outs, or 0 if it has none. Raises Unsupported."""
    try:
        stated = [durations.nanoseconds(each) / 1e9 for each in (timeouts.request, timeouts.backend_request) if each]
    except ValueError:
        raise Unsupported("a time-out must be a duration such as 30s") from None
    return min((each for each in stated if each > 0), default=0)


def _host(wanted: UrlFilter) -> str:
    if wanted.hostname and not (hosts.is_valid(wanted.hostname) and hosts.is_exact(wanted.hostname)):
        raise Unsupported(f"{wanted.hostname!r} is not a host name")
    return wanted.hostname


def _changeable(name: str) -> str:
    if name.lower() in _FRAMING:
        raise Unsupported(f"the header {name} cannot be changed")
    return text.header_name(name)


def _header_changes(of: Literal["request", "response"], wanted: HeaderFilter) -> HeaderChanges:
    def pairs(headers: Iterable[NamedValue]) -> tuple[tuple[str, str], ...]:
        return tuple((_changeable(each.name), text.one_line(each.value)) for each in headers)

    return HeaderChanges(of, pairs(wanted.set), pairs(wanted.add), tuple(map(_changeable, wanted.remove)))


def _path_change(wanted: PathModifier | None, match: Match) -> Iterator[PathRewrite]:
    if not wanted:
        return
    if wanted.type == "ReplaceFullPath":
        yield PathRewrite(".*", (text.one_line(wanted.replace_full_path),))
    elif wanted.type == "ReplacePrefixMatch" and match.path_type == "Prefix":
        # By the number of its segments, since a client may have encoded them.
        pattern = f"(?:/[^/]*){{{match.path.count('/')}}}(.*)"
        yield PathRewrite(pattern, (text.one_line(wanted.replace_prefix_match).rstrip("/"), 1))
    else:
        raise Unsupported(f"a path's change of type {wanted.type!r} does not go with this match")
