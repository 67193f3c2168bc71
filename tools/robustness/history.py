"""What the clients asked and were told. Every write has a value of its own, so a value names its write."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Change(NamedTuple):
    revision: int
    key: str
    value: str | None  # None for a deletion.


@dataclass
class Write:
    """A compare-and-swap from `expected` to `value`, where None means absent."""

    key: str
    expected: str | None
    value: str | None
    began: float
    ended: float
    outcome: Literal["done", "refused", "unknown"]  # One that is unknown may happen at any later time, or never.
    revision: int = 0


@dataclass
class Read:
    """A get, or with a revision a list."""

    keys: tuple[str, ...]
    found: list[Change]
    began: float
    ended: float
    revision: int = 0

    def value_of(self, key: str) -> str | None:
        return next((each.value for each in self.found if each.key == key), None)


@dataclass
class Watch:
    """It is resumed from its last event, on any server, until it gets a 410."""

    since: int
    events: list[Change] = field(default_factory=list)

    @property
    def position(self) -> int:
        return self.events[-1].revision if self.events else self.since


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    watches: list[Watch] = field(default_factory=list)

    def __str__(self) -> str:
        outcomes = [write.outcome for write in self.writes]
        counts = ", ".join(f"{outcomes.count(each)} {each}" for each in ("done", "refused", "unknown"))
        events = sum(len(watch.events) for watch in self.watches)
        return f"writes: {counts}; {len(self.reads)} reads; {events} events in {len(self.watches)} watches"
