"""Holds sets of completion indexes as intervals, so that a million cost no more than ten."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from wherry.kinds.batch.job import indexes

_ANY_INDEX = 2**31


class Indexes:
    def __init__(self, intervals: Iterable[range] = ()) -> None:
        self._intervals: list[range] = []
        for each in sorted(filter(None, intervals), key=lambda each: each.start):
            if self._intervals and each.start <= (last := self._intervals[-1]).stop:
                self._intervals[-1] = range(last.start, max(last.stop, each.stop))
            else:
                self._intervals.append(each)

    @classmethod
    def parse(cls, text: str | None, completions: int) -> "Indexes":
        """Parse the indexes of a status, without those that the Job lost when it was scaled down."""
        return cls(range(each.start, min(each.stop, completions)) for each in indexes.parse(text or "", _ANY_INDEX))

    @classmethod
    def of(cls, members: Iterable[int]) -> "Indexes":
        return cls(range(index, index + 1) for index in members)

    def __len__(self) -> int:
        return sum(map(len, self._intervals))

    def __contains__(self, index: int) -> bool:
        place = bisect_right(self._intervals, index, key=lambda each: each.start)
        return place > 0 and index in self._intervals[place - 1]

    def __or__(self, other: "Indexes") -> "Indexes":
        return Indexes(self._intervals + other._intervals)

    def __str__(self) -> str:
        return ",".join(
            f"{each[0]}-{each[-1]}" if len(each) > 2 else ",".join(map(str, each)) for each in self._intervals
        )

    def shared_with(self, other: "Indexes") -> int:
        return len(self) + len(other) - len(self | other)

    def absent_below(self, stop: int) -> Iterator[int]:
        start = 0
        for each in self._intervals:
            yield from range(start, min(each.start, stop))
            start = each.stop
        yield from range(start, stop)
