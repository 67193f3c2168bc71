"""Firewall rules as data, so that what has changed can be told from what has not.

Only addresses, numbers, digests and our own words ever go into a rule. No text of a user's does.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Protocol


class Slot(NamedTuple):
    kind: Literal["set", "chain", "hook", "entry"]
    name: str
    key: str = ""  # Of an entry, which is a set's element, or one of the rules of a chain whose order is free.


Rules = Mapping[Slot, str]


def chain(name: str, *rules: str) -> dict[Slot, str]:
    """Return a chain of these rules, without the empty ones."""
    return {Slot("chain", name): "\n".join(filter(None, rules))}


def entry(holder: str, key: str, value: str = "") -> dict[Slot, str]:
    return {Slot("entry", holder, key): value}


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def of_kind(rules: Rules, kind: str) -> Iterable[tuple[Slot, str]]:
    return ((slot, text) for slot, text in rules.items() if slot.kind == kind)


class Dialect(Protocol):
    """Writes one table's rules. Each write is atomic, or raises OSError."""

    async def rewrite(self, rules: Rules) -> None:
        """Replace whatever was there with these rules."""

    async def change(self, old: Rules, new: Rules) -> None:
        """Turn the old rules into the new. Both hold only the slots that differ."""

    async def dry_run(self, rules: Rules) -> None:
        """Raise as `rewrite` would, and change nothing that a packet meets."""

    async def wait_for_change(self) -> None:
        """Return when `is_intact` is worth asking."""

    async def is_intact(self) -> bool: ...

    def close(self) -> None: ...
