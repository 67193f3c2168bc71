"""Keeps what one resource's objects use of a quota, so that a recount measures only those that have changed."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime

from wherry.api.amounts import Amounts, added
from wherry.api.quantity import Quantity
from wherry.api.types.objects import Object
from wherry.kinds.quota_usage import counted_until

# The notation is part of it, since a sum is spelled as its terms are.
_Usage = tuple[tuple[str, Quantity, str], ...]


class Tally:
    def __init__(self, objects: Iterable[Object], measure: Callable[[Object], Amounts]) -> None:
        self._measure = measure
        self._changed: dict[str, Object | None] = {obj.metadata.name: obj for obj in objects}
        self._usage_of: dict[str, _Usage] = {}
        self._counts: Counter[_Usage] = Counter()
        self._shared: dict[_Usage, _Usage] = {}
        self._terminating: dict[str, Object] = {}  # These stop counting with time, and with no change.

    def note(self, name: str, obj: Object | None) -> None:
        self._changed[name] = obj

    def total(self) -> Amounts:
        changed, self._changed = {**self._terminating, **self._changed}, {}
        for name, obj in changed.items():
            self._put(name, obj)
        total: Amounts = {}
        for usage, count in self._counts.items():
            total = added(total, {name: amount * count for name, amount, _ in usage})
        return total

    def deadlines(self) -> list[datetime]:
        return [due for obj in self._terminating.values() if (due := counted_until(obj))]

    def _put(self, name: str, obj: Object | None) -> None:
        self._terminating.pop(name, None)
        if (before := self._usage_of.pop(name, None)) is not None:
            self._counts[before] -= 1
            if not self._counts[before]:
                del self._counts[before], self._shared[before]
        if not obj:
            return
        usage: _Usage = tuple((key, amount, amount.notation) for key, amount in self._measure(obj).items())
        usage = self._usage_of[name] = self._shared.setdefault(usage, usage)
        self._counts[usage] += 1
        if obj.is_terminating:
            self._terminating[name] = obj
