"""Classifies each HTTP request into a flow and a priority level, and makes it wait for its seats."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.flowcontrol import FlowSchema, PriorityLevelConfiguration
from wherry.api.types.meta import StatusDetails
from wherry.clock import RealClock, checkpoint
from wherry.frozen import replace
from wherry.metrics import Values, counter, gauge
from wherry.server.api import ApiServer
from wherry.server.chains.authorization import MASTERS, STREAMS, AccessAttributes
from wherry.server.flowcontrol import matching
from wherry.server.flowcontrol.priority_level import PriorityLevel, Rejected

_OBJECTS_PER_SEAT = 1000
_MOST_SEATS = 10
# A request that takes longer is waiting for a webhook or a slow client, and no longer keeps the server busy.
_MOST_SECONDS_SEATED = 5
_LONGEST_USUAL_PATH = 512  # What a longer one asks for is not remembered.
_SEATS = gauge("apiserver_flowcontrol_nominal_limit_seats", "Seats of a level.", "priority_level")
_TAKEN = gauge("apiserver_flowcontrol_current_executing_seats", "Seats that are taken.", "priority_level")
_WAITING = gauge("apiserver_flowcontrol_current_inqueue_requests", "Requests that wait.", "priority_level")
_REJECTED = counter(
    "apiserver_flowcontrol_rejected_requests_total", "Answers of 429.", "flow_schema", "priority_level", "reason"
)


class Classification(NamedTuple):
    """The FlowSchema that matches a request, and the priority level that it names."""

    schema: FlowSchema
    level: PriorityLevelConfiguration

    @property
    def headers(self) -> dict[str, str]:
        return {
            "X-Kubernetes-PF-FlowSchema-UID": self.schema.metadata.uid,
            "X-Kubernetes-PF-PriorityLevel-UID": self.level.metadata.uid,
        }


class PriorityAndFairness:
    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry
        self._seats = server.settings.max_requests_inflight
        self._levels: dict[str, PriorityLevel] = {}
        self._classifications: list[Classification] = []
        self._is_stale = True
        self._rejections: Counter[Values] = Counter()
        self._cached_match = lru_cache(maxsize=1024)(self._match)
        for of in (FlowSchema, PriorityLevelConfiguration):
            self._registry[of].collection.observers.append(lambda _: setattr(self, "_is_stale", True))

    def _configure(self) -> None:
        self._is_stale = False
        configured = {each.metadata.name: each for each in self._registry.peek_all(PriorityLevelConfiguration)}
        limited = {name: each.spec.limited for name, each in configured.items() if each.spec.limited}
        total = sum(each.nominal_concurrency_shares or 0 for each in limited.values()) or 1
        self._levels = {name: self._levels.get(name) or PriorityLevel() for name in limited}
        for name, each in limited.items():
            seats = math.ceil(self._seats * (each.nominal_concurrency_shares or 0) / total)
            may_borrow = each.borrowing_limit_percent != 0
            self._levels[name].configure(max(seats, may_borrow), each.limit_response.queuing)
        schemas = sorted(
            self._registry.peek_all(FlowSchema), key=lambda each: (each.spec.matching_precedence, each.key)
        )
        pairs = ((each, configured.get(each.spec.priority_level_configuration.name)) for each in schemas)
        self._classifications = [Classification(schema, level) for schema, level in pairs if level]
        self._cached_match.cache_clear()

    def _match(self, name: str, groups: tuple[str, ...], access: AccessAttributes) -> Classification | None:
        user = User(name, groups)
        return next((each for each in self._classifications if matching.matches(each.schema, user, access)), None)

    def classify(self, user: User, access: AccessAttributes) -> Classification | None:
        """Find a request's FlowSchema and priority level. There is none only if the catch-all was deleted."""
        if self._is_stale:
            self._configure()
        is_usual = access.resource and len(access.path) < _LONGEST_USUAL_PATH
        if not is_usual:
            return self._match(user.name, user.groups, access)
        return self._cached_match(user.name, user.groups, replace(access, name="", path="", labels="", fields=""))

    def limits(self, classification: Classification, user: User, access: AccessAttributes) -> bool:
        """Return whether a request needs seats. An administrator's never does, so bad settings can be fixed."""
        return (
            bool(classification.level.spec.limited) and MASTERS not in user.groups and access.subresource not in STREAMS
        )

    @asynccontextmanager
    async def seated(self, classification: Classification, user: User, access: AccessAttributes) -> AsyncIterator[None]:
        """Hold a request's seats while it runs, or a watch's while it starts. Raises a 429."""
        name = classification.level.metadata.name
        level = self._levels[name]
        seats = [self._seats_needed(access)]  # Emptied by `leave`, so that they are given back only once.
        try:
            await level.enter(matching.flow_of(classification.schema, user, access), seats[0])
        except Rejected as rejection:
            schema = classification.schema.metadata.name
            self._rejections[schema, name, str(rejection)] += 1
            message = f"Too many requests, please try again later: priority level {name} is full"
            raise ApiError(429, message, details=StatusDetails(retry_after_seconds=1)) from None

        def leave() -> None:
            if seats:
                level.leave(seats.pop())

        timer = RealClock().call_later(_MOST_SECONDS_SEATED, leave)
        try:
            await checkpoint()  # Many requests never wait, and so would each be done before the next was counted.
            if access.verb == "watch":
                leave()
            yield
        finally:
            timer.cancel()
            leave()

    def _seats_needed(self, access: AccessAttributes) -> int:
        storage = self._registry.find(access.group, access.version, access.resource)
        is_wide = storage and access.verb in ("list", "deletecollection") and not access.name
        return min(1 + len(storage.collection) // _OBJECTS_PER_SEAT, _MOST_SEATS) if storage and is_wide else 1

    def metrics(self) -> Iterator[str]:
        if self._is_stale:
            self._configure()
        levels: dict[Values, PriorityLevel] = {(name,): each for name, each in self._levels.items()}
        yield from _SEATS.lines({name: each.limit for name, each in levels.items()})
        yield from _TAKEN.lines({name: each.taken for name, each in levels.items()})
        yield from _WAITING.lines({name: each.waiting for name, each in levels.items()})
        yield from _REJECTED.lines(self._rejections)
