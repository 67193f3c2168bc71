"""Makes chosen requests fail, on purpose. It wraps the server's verbs, and so sees callers of every kind."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from wherry.api.errors import ApiError
from wherry.api.requests import PatchType
from wherry.clock import RealClock
from wherry.server.call import Call
from wherry.server.registry import Registry
from wherry.server.rest.watching import Watch
from wherry.tasks import Tasks

R = TypeVar("R")
WRITES = ("create", "update", "patch", "delete", "deletecollection")
VERBS = ("get", "list", "watch", *WRITES)


class Injected(ApiError):
    """The error that an injected fault raises."""


@dataclass(eq=False, kw_only=True)
class Rule:
    """Says which requests fail, and how. A field that is None matches anything, or sets no limit."""

    verb: str
    resource: str  # As in `deployments.apps`.
    name: str | None = None
    namespace: str | None = None
    subresource: str | None = None
    user: str | None = None
    times: int | None = None
    code: int | None = None
    delay: float = 0
    loses_reply: bool = False
    fired: int = 0

    @property
    def cuts_watches(self) -> bool:
        """Whether the rule ends open watches, rather than keeping new ones from opening."""
        return self.verb == "watch" and (self.code == 410 or not (self.code or self.delay))

    def is_for(self, call: Call) -> bool:
        """Return whether the caller matches. The end of a name will do, as in `shop/operator`."""
        if self.user is None:
            return call.origin != "component"
        return f":{call.user.name}".endswith((f":{self.user}", f":{self.user.replace('/', ':')}"))

    def error(self, call: Call) -> Injected:
        request, code = call.request, self.code or 504
        what = "lost the reply to" if self.loses_reply else "failed"
        reason = "AlreadyExists" if (code, request.verb) == (409, "create") else None
        return Injected(code, f"an injected fault {what} this {request.verb} of {self.resource}", reason)


class Faults:
    def __init__(self, registry: Registry, tasks: Tasks) -> None:
        self._registry, self._tasks = registry, tasks
        self.rules: list[Rule] = []
        self.watches: dict[Watch, Call] = {}  # Those that are open.

    def add(self, rule: Rule) -> None:
        self.rules.append(rule)
        if rule.cuts_watches:
            victims = [(watch, call) for watch, call in self.watches.items() if self._matches(rule, call)]
            rule.times = rule.times or len(victims) or 1  # Or a client would come back and be cut without end.
            for watch, call in victims[: rule.times]:
                rule.fired += 1
                watch.end(rule.error(call) if rule.code else None)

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
            rule.resource == request.resource.name
            and rule.fired != rule.times
            and rule.verb in ("*", *self._verbs(call))
            and rule.name in (None, request.name or (request.body and request.body.metadata.name))
            and rule.namespace in (None, request.namespace)
            and rule.subresource in (None, request.subresource)
            and rule.is_for(call)
        )

    def _fire(self, call: Call) -> Rule | None:
        """Return the newest rule that matches, and count its use."""
        rule = next((rule for rule in reversed(self.rules) if self._matches(rule, call)), None)
        if rule:
            rule.fired += 1
        return rule

    async def _delay(self, call: Call, seconds: float) -> None:
        """Delay a request. An outside caller waits in real time, as it may be the one who moves the clock."""
        if call.origin == "outside":
            over = asyncio.Event()
            RealClock().call_later(seconds, over.set)
            await over.wait()
        else:
            await self._tasks.sleep(seconds)

    async def around(self, call: Call, work: Callable[[Call], Awaitable[R]]) -> R:
        rule = self._fire(call) if self.rules else None
        if not rule:
            return await work(call)
        if rule.delay:
            await self._delay(call, rule.delay)
        if rule.loses_reply:
            await work(call)
        elif not rule.code:
            return await work(call)
        raise rule.error(call)

    def watching(self, call: Call, opening: AbstractAsyncContextManager[Watch]) -> AbstractAsyncContextManager[Watch]:
        rule = self._fire(call)
        if rule and rule.code and not (rule.cuts_watches or rule.delay):
            raise rule.error(call)
        return self._watching(call, opening, rule)

    @asynccontextmanager
    async def _watching(
        self, call: Call, opening: AbstractAsyncContextManager[Watch], rule: Rule | None
    ) -> AsyncIterator[Watch]:
        if rule and rule.delay:
            await self._delay(call, rule.delay)
        if rule and rule.code:
            raise rule.error(call)
        async with opening as watch:
            if rule and rule.cuts_watches:
                watch.initial.clear()
                watch.end()
            self.watches[watch] = call
            try:
                yield watch
            finally:
                del self.watches[watch]
