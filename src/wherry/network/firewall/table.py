"""Keeps the kernel true to a set of rules, by the smallest change."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from wherry.backoff import back_off
from wherry.network.firewall.rules import Dialect, Rules, Slot
from wherry.tasks import Tasks

K = TypeVar("K", bound=Hashable)
log = logging.getLogger(__name__)


def _together(*parts: Rules) -> Rules:
    return {slot: text for rules in parts for slot, text in rules.items()}


class FirewallTable(Generic[K]):
    """Fixed rules, and a part for each key. Parts may share a slot, if they agree on what is in it.

    Until the first `flush` the kernel keeps what an earlier process left, so that traffic flows on across a restart.
    """

    def __init__(self, tasks: Tasks, dialect: Dialect, fixed: Rules, purpose: str) -> None:
        self._tasks = tasks
        self._dialect = dialect
        self._fixed = fixed
        self._purpose = purpose
        self._parts: dict[K, Rules] = {}  # As written.
        self._users: Counter[Slot] = Counter()
        self._pending: dict[K, Rules] = {}
        self._is_in_sync = False  # Whether the kernel is known to hold `_parts`.
        self._is_guarded = False
        self._lock = asyncio.Lock()
        self._fallback: Callable[[K], Rules] = lambda _: {}

    def fall_back_on(self, fallback: Callable[[K], Rules]) -> None:
        """Set what stands in for a part that the kernel refuses. Otherwise nothing does."""
        self._fallback = fallback

    def put(self, key: K, rules: Rules) -> None:
        self._pending[key] = rules

    async def flush(self) -> dict[K, OSError]:
        """Write what is pending, and return the parts that the kernel refused.

        Raises OSError if it takes no rules at all.
        """
        async with self._lock:
            taken = dict(self._pending)
            changes = {key: rules for key, rules in taken.items() if rules != self._parts.get(key, {})}
            refused = await self._write_what_goes(changes) if changes or not self._is_in_sync else {}
            self._pending = {key: rules for key, rules in self._pending.items() if rules is not taken.get(key)}
        if not self._is_guarded:
            self._is_guarded = True
            self._tasks.spawn(self._guard(), f"guard of the rules for {self._purpose}")
        return refused

    async def _write_what_goes(self, changes: Mapping[K, Rules]) -> dict[K, OSError]:
        """Write the parts that the kernel accepts, and return the others.

        Until one write succeeds whole, the kernel keeps what it has.
        """
        for _ in range(2 if self._is_in_sync else 1):  # A change can fail because someone has altered the table.
            try:
                await self._write(changes)
            except OSError as error:
                log.debug("rules for %s were refused: %s", self._purpose, error)
            else:
                return {}
        await self._dialect.dry_run(self._fixed)
        refused = await self._find_refused(list(changes.items()))
        await self._write({**changes, **{key: self._fallback(key) for key in refused}})
        return refused

    async def _find_refused(self, parts: Sequence[tuple[K, Rules]]) -> dict[K, OSError]:
        try:
            await self._dialect.dry_run(_together(self._fixed, *(rules for _, rules in parts)))
        except OSError as error:
            if len(parts) < 2:
                return {key: error for key, _ in parts}
            return await self._find_refused(parts[::2]) | await self._find_refused(parts[1::2])
        return {}

    async def _write(self, changes: Mapping[K, Rules]) -> None:
        before = _together(*(self._parts.get(key, {}) for key in changes))
        after = _together(*changes.values())
        users = Counter(slot for rules in changes.values() for slot in rules)
        users.subtract(slot for key in changes for slot in self._parts.get(key, {}))
        was_in_sync = self._is_in_sync
        self._is_in_sync = False
        if was_in_sync:
            unused = {slot for slot in before if not self._users[slot] + users[slot]}
            old = {slot: text for slot, text in before.items() if slot in unused or after.get(slot, text) != text}
            new = {slot: text for slot, text in after.items() if slot in old or not self._users[slot]}
            if old or new:
                await self._dialect.change(old, new)
        else:
            await self._dialect.rewrite(_together(self._fixed, *{**self._parts, **changes}.values()))
        self._is_in_sync = True
        self._record(changes, users)

    def _record(self, changes: Mapping[K, Rules], users: Mapping[Slot, int]) -> None:
        for key, rules in changes.items():
            self._parts[key] = rules
            if not rules:
                del self._parts[key]
        for slot, more in users.items():
            self._users[slot] += more
            if not self._users[slot]:
                del self._users[slot]

    async def _guard(self) -> None:
        failures = 0
        try:
            while True:
                if self._is_in_sync and not failures:
                    with self._tasks.idle():
                        await self._dialect.wait_for_change()
                try:
                    await self._repair()
                    failures = 0
                except OSError as error:
                    log.error("the rules for %s cannot be restored: %s", self._purpose, error)
                    failures += 1
                    await self._tasks.sleep(back_off(failures, first=0.05, longest=2))
        finally:
            self._dialect.close()

    async def _repair(self) -> None:
        async with self._lock:
            if not await self._dialect.is_intact():
                log.warning("another program removed or altered the rules for %s. They are put back", self._purpose)
                self._is_in_sync = False
            if not self._is_in_sync:
                await self._write({})
