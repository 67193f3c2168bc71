"""`Fault`: a rule of failure that holds for the length of a `with` block."""

from collections.abc import Callable, Coroutine
from typing import Any, Self

from wherry.extensions.kinds import KindMatcher
from wherry.server.api import ApiServer
from wherry.server.faults import UNTIL_REMOVED, VERBS, WRITES, Rule

_CONDITIONS = ("name", "namespace", "subresource", "user")


def check(rule: Rule) -> None:
    if rule.verb not in (*VERBS, "*"):
        raise ValueError(f"the verb must be * or one of {', '.join(VERBS)}, not {rule.verb!r}")
    if rule.code is not None and not 400 <= rule.code < 600:
        raise ValueError(f"code must be an HTTP status from 400 to 599, not {rule.code}")
    if rule.times is not None and rule.times < 1:
        raise ValueError(f"times must be 1 or more, not {rule.times}")
    if not rule.delay >= 0:
        raise ValueError(f"delay must be a number of seconds, not {rule.delay}")
    if rule.loses_reply and rule.verb not in WRITES:
        raise ValueError(f"only a write can lose its reply: {', '.join(WRITES)}")
    if rule.nth < 1:
        raise ValueError(f"nth counts from 1, and cannot be {rule.nth}")
    if rule.crash not in (None, "before", "after"):
        raise ValueError(f'crash must be "before" or "after", not {rule.crash!r}')
    if rule.crash and rule.verb not in (*WRITES, "*"):
        raise ValueError(f"a crash comes before or after a write: {', '.join(WRITES)}")
    if rule.merges and rule.verb != "watch":
        raise ValueError("only a watch can merge changes")
    if rule.as_of is not None and rule.verb != "list":
        raise ValueError("only a list can be stale")


class Fault:
    """What `fail` returns. It holds inside a `with` block or, for an `AsyncCluster`, an `async with` block too."""

    def __init__(
        self,
        rule: Rule,
        server: Callable[[], ApiServer],
        catch_up: Callable[[bool], Coroutine[Any, Any, None]],
        run: Callable[[Coroutine[Any, Any, None]], None] | None,
    ) -> None:
        """Wrap a rule.

        `catch_up(True)` settles, `catch_up(False)` does so only if the run must repeat, and `run` blocks on the loop.
        """
        self._rule, self._server, self._catch_up, self._run = rule, server, catch_up, run
        self._kind = rule.resource

    @property
    def fired(self) -> int:
        """How many requests it has hit."""
        return self._rule.fired

    def __enter__(self) -> Self:
        if self._run:
            self._run(self._begin())
        else:
            self._add()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._run:
            self._run(self.__aexit__(error_type))
        else:
            self._remove(is_judged=not error_type)

    async def __aenter__(self) -> Self:
        await self._begin()
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        try:
            if not error_type:
                await self._catch_up(not self.fired)
        except BaseException:
            self._remove(is_judged=False)
            raise
        self._remove(is_judged=not error_type)

    async def _begin(self) -> None:
        await self._catch_up(
            self._rule.verb == "watch" or self._rule.delay == UNTIL_REMOVED
        )  # Or watches that are about to open would be missed.
        self._add()

    def _add(self) -> None:
        server = self._server()
        rule = self._rule
        resource = None if self._kind == "*" else KindMatcher(self._kind, server.registry).resource
        rule.resource = resource.name if resource else self._kind.lower()
        rule.seen = rule.fired = 0
        if rule.as_of is not None:
            rule.as_of = server.store.revision
        server.faults.add(rule)

    def _remove(self, *, is_judged: bool) -> None:
        rule = self._rule
        self._server().faults.remove(rule)
        if is_judged and not rule.fired:
            raise AssertionError(f"the fault never fired: {_why_not(rule)}")


def _why_not(rule: Rule) -> str:
    narrowed = ", ".join(f"{key}={value!r}" for key in _CONDITIONS if (value := getattr(rule, key)) is not None)
    request = f"{rule.verb} {rule.resource}" + (f" with {narrowed}" if narrowed else "")
    if rule.seen:
        return f"nth is {rule.nth}, but only {rule.seen} asked to {request}"
    if rule.as_of is not None:
        return f"nobody asked to {request} at resourceVersion=0. Kubernetes answers no other list from a stale cache"
    hint = ". Only what `run` has started, and controllers, can be crashed" if rule.crash else ""
    hint += "" if rule.user else ". Built-in controllers are spared unless user= names one"
    return f"nobody asked to {request}{hint}"
