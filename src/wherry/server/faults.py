"""Makes chosen requests fail, on purpose. It wraps the server's verbs, and so sees callers of every kind."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, TypeVar

from wherry.api.errors import ApiError
from wherry.api.requests import PatchType
from wherry.api.types.meta import StatusDetails
from wherry.clock import RealClock
from wherry.server.call import Call
from wherry.server.registry import Registry
from wherry.server.rest.watching import Watch
from wherry.tasks import Signal, Tasks

R = TypeVar("R")
WRITES = ("create", "update", "patch", "delete", "deletecollection")
VERBS = ("get", "list", "watch", *WRITES)
UNTIL_REMOVED = math.inf


class Injected(ApiError):
    """The error that an injected fault raises."""


def is_named(user: str, wanted: str) -> bool:
    """Return whether a user has this name. The end of the name will do, as in `shop/operator`."""
    return f":{user}".endswith((f":{wanted}", f":{wanted.replace('/', ':')}"))


def accepts_stale_state(call: Call) -> bool:
    """Return whether upstream may answer a list or a watch from a cache that is behind."""
    return call.request.verb in ("list", "watch") and call.request.query.resource_version == "0"


class Programs(Protocol):
    """The callers that the cluster itself runs."""

    def runs(self, call: Call) -> bool:
        """Return whether the caller is one of them, and so follows the cluster's clock."""

    async def crash(self, call: Call, *, restarts: bool) -> None:
        """End the caller at once."""


@dataclass(eq=False, kw_only=True)
class Rule:
    """Says which requests fail, and how. A field that is None matches anything, or sets no limit."""

    verb: str
    resource: str  # As in `deployments.apps`, or `*`.
    name: str | None = None
    namespace: str | None = None
    subresource: str | None = None
    user: str | None = None
    nth: int = 1  # The first of the matching requests that is hit.
    times: int | None = None
    code: int | None = None
    delay: float = 0  # It holds back a watch's events, too.
    loses_reply: bool = False
    crash: Literal["before", "after"] | None = None
    restarts: bool = True  # Whether a caller that it has crashed is started again at once.
    merges: bool = False  # Whether a watch whose events it has held back expires, so that its client lists again.
    as_of: int | None = None  # The revision from which it answers the reads that accept a stale state.
    seen: int = 0
    fired: int = 0

    @property
    def cuts_watches(self) -> bool:
        """Whether the rule ends open watches, rather than keeping new ones from opening."""
        return self.verb == "watch" and (self.code == 410 or not (self.code or self.delay))

    @property
    def is_lag(self) -> bool:
        """Whether the rule makes watches late, and refuses none."""
        return self.verb == "watch" and bool(self.delay) and not self.code

    def is_for(self, call: Call) -> bool:
        if self.user is None:
            return call.origin != "component"
        return is_named(call.user.name, self.user)

    def error(self, call: Call) -> Injected:
        request, code = call.request, self.code or 504
        what = "lost the reply to" if self.loses_reply else "failed"
        reason = "AlreadyExists" if (code, request.verb) == (409, "create") else None
        details = StatusDetails(retry_after_seconds=1) if code == 429 else None
        return Injected(
            code, f"an injected fault {what} this {request.verb} of {request.resource.name}", reason, details
        )


class Faults:
    def __init__(self, registry: Registry, tasks: Tasks) -> None:
        self._registry, self._tasks = registry, tasks
        self._removals: dict[Rule, Signal] = {}  # The rules in force, oldest first.
        self.watches: dict[Watch, Call] = {}  # Those that are open.
        self.programs: Programs | None = None
        self.planned: Callable[[Call], Rule | None] | None = None  # It is asked first, about every request.

    def add(self, rule: Rule) -> None:
        self._removals[rule] = Signal(self._tasks)
        if rule.cuts_watches and rule.nth == 1:
            victims = [(watch, call) for watch, call in self.watches.items() if self._matches(rule, call)]
            rule.times = rule.times or len(victims) or 1  # Or a client would come back and be cut without end.
            for watch, call in victims[: rule.times]:
                rule.fired += 1
                watch.end(rule.error(call) if rule.code else None)

    def remove(self, rule: Rule) -> None:
        """End a rule, and let go of all that it holds until then."""
        self._removals.pop(rule).set()

    def _verbs(self, call: Call) -> tuple[str, ...]:
        request = call.request
        if not request.patch:
            return (request.verb,)
        collection = self._registry[request.resource].collection
        creates = request.patch.type == PatchType.APPLY and not collection.get(request.namespace, request.name)
        return "patch", "create" if creates else "update"

    def _matches(self, rule: Rule, call: Call) -> bool:
        request = call.request
        return (
            rule.resource in ("*", request.resource.name)
            and rule.fired != rule.times
            and (rule.verb in ("*", *self._verbs(call)) if rule.as_of is None else accepts_stale_state(call))
            and rule.name in (None, request.name or (request.body and request.body.metadata.name))
            and rule.namespace in (None, request.namespace)
            and rule.subresource in (None, request.subresource)
            and rule.is_for(call)
            and (not rule.crash or self._can_crash_at(call))
        )

    def _can_crash_at(self, call: Call) -> bool:
        return call.request.verb in WRITES and self.programs is not None and self.programs.runs(call)

    def _fire(self, call: Call) -> Rule | None:
        """Return the newest rule that matches, and count its use."""
        if self.planned and (planned := self.planned(call)):
            return planned
        for rule in reversed(self._removals):
            if self._matches(rule, call):
                rule.seen += 1
                if rule.seen >= rule.nth:
                    rule.fired += 1
                    return rule
        return None

    async def _delay(self, call: Call, rule: Rule) -> None:
        """Wait out a rule's delay. A caller outside waits in real time, as it may be the one who moves the clock."""
        if rule.delay == UNTIL_REMOVED:
            if removal := self._removals.get(rule):
                await removal.wait()
        elif call.origin != "outside" or (self.programs and self.programs.runs(call)):
            await self._tasks.sleep(rule.delay)
        else:
            over = asyncio.Event()
            RealClock().call_later(rule.delay, over.set)
            await over.wait()

    async def around(self, call: Call, work: Callable[[Call], Awaitable[R]]) -> R:
        rule = self._fire(call) if self._removals or self.planned else None
        if not rule:
            return await work(call)
        if rule.as_of is not None:
            call.stale_revision = rule.as_of
            return await work(call)
        if rule.delay:
            await self._delay(call, rule)
        if rule.crash == "after":
            with suppress(ApiError):  # The caller never learns how it went.
                await work(call)
        if rule.crash and self.programs:
            await self.programs.crash(call, restarts=rule.restarts)
        elif rule.loses_reply:
            await work(call)
        elif not rule.code:
            return await work(call)
        raise rule.error(call)

    def watching(
        self, call: Call, opening: Callable[[], AbstractAsyncContextManager[Watch]]
    ) -> AbstractAsyncContextManager[Watch]:
        rule = self._fire(call)
        if rule and rule.code and not (rule.cuts_watches or rule.delay):
            raise rule.error(call)
        return self._watching(call, opening, rule)

    @asynccontextmanager
    async def _watching(
        self, call: Call, opening: Callable[[], AbstractAsyncContextManager[Watch]], rule: Rule | None
    ) -> AsyncIterator[Watch]:
        if rule and rule.as_of is not None:
            call.stale_revision = rule.as_of
        elif rule and rule.delay:
            await self._delay(call, rule)
        if rule and rule.code:
            raise rule.error(call)
        async with opening() as watch:
            if rule and rule.cuts_watches:
                watch.initial.clear()
                watch.end()
            watch.before_events = partial(self._hold_events, call, watch)
            self.watches[watch] = call
            try:
                yield watch
            finally:
                del self.watches[watch]
                watch.before_events = None  # It refers to the watch, and a request must leave no cycle.

    async def _hold_events(self, call: Call, watch: Watch) -> None:
        """Wait while a rule keeps a watch's next events from its client."""
        for rule in list(self._removals):
            if rule.as_of is not None:
                # A cache that was behind for the list is still behind for the watch that follows it.
                if rule.fired and watch.since <= rule.as_of and rule.is_for(call):
                    await self._delay(call, rule)
            elif rule.delay and (rule.is_lag or rule.delay == UNTIL_REMOVED) and self._matches(rule, call):
                rule.fired += 1
                await self._delay(call, rule)
                if rule.merges:
                    raise ApiError(410, "too old resource version: an injected fault held this watch back")
