"""Keeps the latest requests that a server was sent, each with its outcome, for a test to look at."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from wherry.api.types.objects import Object
from wherry.clock import Clock
from wherry.server.audit.auditor import AuditContext

MOST_REQUESTS, MOST_BUILT_IN_REQUESTS = 200_000, 10_000


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    """One request to the API, in the words that RBAC uses for it."""

    time: datetime
    """When it arrived, by the cluster's clock."""
    user: str
    verb: str
    resource: str
    """As in `pods` or `deployments.apps`."""
    subresource: str
    namespace: str
    name: str
    code: int
    """The HTTP status. It is 200 for a request that is still open, such as a watch."""
    message: str
    """Why it was refused, if it was."""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.resource, self.subresource)))
        name = self.name if self.resource == "namespaces" else "/".join(filter(None, (self.namespace, self.name)))
        return " ".join(filter(None, (self.verb, resource, name, f"by {self.user}: {self.code}", self.message)))


def _logged(time: datetime, audit: AuditContext) -> LoggedRequest:
    access, failure = audit.access, audit.failure
    body = audit.reply if isinstance(audit.reply, Object) else audit.call and audit.call.request.body
    return LoggedRequest(
        time=time,
        user=(audit.impersonated or audit.user).name,
        verb=access.verb,
        resource=f"{access.resource}.{access.group}" if access.group else access.resource,
        subresource=access.subresource,
        namespace=access.namespace,
        name=access.name or (body.metadata.name if body else ""),
        code=failure.code if failure else audit.code,
        message=failure.message if failure else "",
    )


class RequestLog:
    """Built-in components have a bound of their own, so that their many requests do not push out the others."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._numbers = itertools.count()
        self._open: dict[int, tuple[int, datetime, AuditContext, bool]] = {}
        self._others: deque[tuple[int, LoggedRequest]] = deque(maxlen=MOST_REQUESTS)
        self._built_in: deque[tuple[int, LoggedRequest]] = deque(maxlen=MOST_BUILT_IN_REQUESTS)

    def begin(self, audit: AuditContext, *, is_built_in: bool = False) -> None:
        if audit.access.resource:
            self._open[id(audit)] = next(self._numbers), self._clock.now(), audit, is_built_in

    def end(self, audit: AuditContext) -> None:
        if opened := self._open.pop(id(audit), None):
            number, time, _, is_built_in = opened
            (self._built_in if is_built_in else self._others).append((number, _logged(time, audit)))

    def requests(self, *, with_built_in: bool) -> Iterator[LoggedRequest]:
        """Yield the requests in the order in which they arrived."""
        still_open = [
            (number, _logged(time, audit))
            for number, time, audit, is_built_in in self._open.values()
            if with_built_in or not is_built_in
        ]
        ended = sorted([*self._others, *(self._built_in if with_built_in else ())])
        return (request for _, request in heapq.merge(ended, still_open))
