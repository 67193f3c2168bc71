"""Picks requests out of a server's log."""

from collections import Counter

from wherry.extensions.kinds import KindMatcher
from wherry.server.api import ApiServer
from wherry.server.faults import is_named
from wherry.server.request_log import LoggedRequest

_MOST_REFUSALS = 10


def matching(server: ApiServer, user: str | None, kind: str | None, **fields: object) -> list[LoggedRequest]:
    """Return the requests whose fields have the given values. A value of None matches anything."""
    if not server.request_log:
        raise RuntimeError("only a Cluster in memory keeps its requests. Use an audit log")
    if kind is not None:
        resource = KindMatcher(kind, server.registry).resource
        fields["resource"] = resource.name if resource else kind.lower()
    wanted = {name: value for name, value in fields.items() if value is not None}
    return [
        request
        for request in server.request_log.requests(with_built_in=user is not None)
        if (user is None or is_named(request.user, user))
        and all(getattr(request, name) == value for name, value in wanted.items())
    ]


def refusals(server: ApiServer) -> str:
    """Describe the requests that were forbidden, for the report of a failed test. Empty if there are none."""
    counts = Counter(request.message for request in matching(server, None, None, code=403))
    lines = [f"  {message}" + f" ({count} times)" * (count > 1) for message, count in counts.items()]
    more = [f"  And {len(lines) - _MOST_REFUSALS} more."] * (len(lines) > _MOST_REFUSALS)
    return "\n".join(["Refused requests:", *lines[:_MOST_REFUSALS], *more]) if lines else ""
