"""Translates the matches of an HTTPRoute's or a GRPCRoute's rule."""

import re
from collections.abc import Iterable

from wherry.frozen import replace
from wherry.routing import text
from wherry.routing.gateway.types import GrpcMethod, NamedValue, PathMatch, RouteMatch
from wherry.routing.model import Match, ValueMatch
from wherry.routing.text import Unsupported

_SEGMENT = "[^/]+"


def translate(match: RouteMatch) -> Match:
    """Translate one match. Raises Unsupported."""
    method = match.method
    path = _of_grpc(method) if isinstance(method, GrpcMethod) else match.path
    if isinstance(method, str) and not re.fullmatch("[A-Z]*", method):
        raise Unsupported(f"{method!r} is not a method")
    return replace(
        _of_path(path),
        method=method if isinstance(method, str) else "",
        headers=_values(match.headers, ignores_case=True),
        query=_values(match.query_params, ignores_case=False),
    )


def _of_path(path: PathMatch) -> Match:
    value = text.one_line(path.value)
    if path.type == "RegularExpression":
        return Match("Regex", text.regex(value).pattern, len(text.literal_start(value).rstrip("/")))
    if path.type not in ("Exact", "PathPrefix") or not value.startswith("/"):
        raise Unsupported(f"the path {value!r} of type {path.type!r} is not supported")
    return Match("Exact", value) if path.type == "Exact" else Match("Prefix", value.rstrip("/"))


def _of_grpc(call: GrpcMethod) -> PathMatch:
    """Return the path of a call, which is its service and then its method."""
    if call.type == "RegularExpression":
        service, method = (text.regex(each).pattern or _SEGMENT for each in (call.service, call.method))
        return PathMatch(call.type, f"/(?:{service})/(?:{method})")
    if call.service:
        return PathMatch("Exact" if call.method else "PathPrefix", f"/{call.service}/{call.method}")
    return PathMatch("RegularExpression", f"/{_SEGMENT}/{re.escape(call.method) or _SEGMENT}")


def _values(matches: Iterable[NamedValue], *, ignores_case: bool) -> tuple[ValueMatch, ...]:
    """Of several entries with one name, only the first counts."""
    found: dict[str, ValueMatch] = {}
    for each in matches:
        if each.type not in ("Exact", "RegularExpression"):
            raise Unsupported(f"a match of type {each.type!r} is not supported")
        is_regex = each.type == "RegularExpression"
        name = text.header_name(each.name.lower() if ignores_case else each.name)
        value = text.regex(each.value).pattern if is_regex else text.one_line(each.value)
        found.setdefault(name, ValueMatch(name, value, is_regex))
    return tuple(found.values())
