"""`Fault`: a rule of failure that holds for the length of a `with` block."""

from collections.abc import Callable, Coroutine
from typing import Any, Self

from wherry.extensions.kinds import KindMatcher
from wherry.server.api import ApiServer
from wherry.server.faults import VERBS, WRITES, Rule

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
        await self._catch_up(self._rule.verb == "watch")  # Or watches that are about to open would be missed.
        self._add()

    def _add(self) -> None:
        server = self._server()
        resource = KindMatcher(self._kind, server.registry).resource
        self._rule.resource, self._rule.fired = resource.name if resource else self._kind.lower(), 0
        server.faults.add(self._rule)

    def _remove(self, *, is_judged: bool) -> None:
        rule = self._rule
        self._server().faults.rules.remove(rule)
        if is_judged and not rule.fired:
            narrowed = ", ".join(f"{key}={value!r}" for key in _CONDITIONS if (value := getattr(rule, key)) is not None)
            hint = "" if rule.user else ". Built-in controllers are spared unless user= names one"
            raise AssertionError(
                f"the fault never fired: nobody asked to {rule.verb} {rule.resource}"
                f"{f' with {narrowed}' if narrowed else ''}{hint}"
            )
