"""Parses a method and a URL into what they ask for, like upstream's RequestInfo."""

from collections.abc import Mapping
from urllib.parse import unquote

from wherry.api import durations, errors, names, selectors
from wherry.frozen import Frozen, replace
from wherry.server.chains.authorization import STREAMS, AccessAttributes

_LONGEST_TIMEOUT = 86400
_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def is_on(value: str | None) -> bool:
    """Read a boolean query parameter as Kubernetes does."""
    return value is not None and value.lower() not in ("0", "false")


def timeout_of(access: AccessAttributes, query: Mapping[str, str]) -> float:
    """Return a request's timeout in seconds, or 0 if it has none."""
    if not (text := query.get("timeout")) or access.verb == "watch" or access.subresource in STREAMS:
        return 0
    try:
        return min(abs(durations.nanoseconds(text)) / durations.SECOND, _LONGEST_TIMEOUT)
    except ValueError as error:
        raise errors.bad_request(f"invalid timeout specified in the request URL: {error}") from None


class Route(Frozen):
    access: AccessAttributes
    namespace: str = ""  # These two as the path has them.
    name: str = ""
    rest: str = ""  # What follows the subresource, still quoted.


def route(method: str, raw_path: str, query: Mapping[str, str]) -> Route:
    quoted = raw_path.strip("/").split("/")
    parts = [unquote(part) for part in quoted] if "%" in raw_path else quoted
    root = {"api": 2, "apis": 3}.get(parts[0], len(parts))
    if len(parts) <= root:
        return Route(AccessAttributes(method.lower(), path=unquote(raw_path)))
    group = parts[1] if root == 3 else ""
    version = parts[root - 1]
    parts = parts[root:]
    verb = _VERBS.get(method, method.lower())
    if parts[0] == "watch" and verb == "get" and len(parts) > 1:
        verb, parts = "watch", parts[1:]
    namespace = ""
    if parts[0] == "namespaces" and len(parts) > 2 and parts[2] not in ("status", "finalize"):
        namespace, parts = parts[1], parts[2:]
    resource, name, subresource = (*parts, "", "")[:3]
    for text in (namespace, name):
        if problem := names.path_segment(text):
            raise errors.bad_request(f"the name {text!r} {problem}")
    rest = "/".join(quoted[len(quoted) - len(parts) + 3 :]) if len(parts) > 3 else ""
    if not name and verb == "get":
        verb = "watch" if is_on(query.get("watch")) else "list"
    elif not name and verb == "delete":
        verb = "deletecollection"
    inside = namespace or (name if (group, resource) == ("", "namespaces") else "")
    access = AccessAttributes(verb, group, version, resource, subresource, inside, name, unquote(raw_path))
    if verb in ("list", "watch", "deletecollection"):
        access = replace(access, labels=query.get("labelSelector", ""), fields=query.get("fieldSelector", ""))
    if verb in ("list", "watch") and not name and access.fields:  # Rights to one name allow a list of just that name.
        access = replace(access, name=selectors.parse_fields(access.fields).only_value("metadata.name") or "")
    return Route(access, namespace, name, rest)
