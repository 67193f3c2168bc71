"""Counters and histograms, in the text format that Prometheus reads."""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

MEDIA = "text/plain; version=0.0.4; charset=utf-8"
Labels = tuple[tuple[str, str], ...]


def sample(name: str, labels: Labels, value: float) -> str:
    def escaped(text: str) -> str:
        return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

    spelled = ",".join(f'{key}="{escaped(text)}"' for key, text in labels)
    return f"{name}{{{spelled}}} {value}\n" if labels else f"{name} {value}\n"


def heading(name: str, type: str, description: str) -> str:
    return f"# HELP {name} {description}\n# TYPE {name} {type}\n"


def family(name: str, type: str, description: str, samples: Mapping[Labels, float]) -> Iterable[str]:
    return heading(name, type, description), *(sample(name, labels, value) for labels, value in samples.items())


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts: dict[Labels, Counter[int]] = {}
        self._sums: dict[Labels, float] = {}

    def observe(self, labels: Labels, value: float) -> None:
        if labels not in self._counts:
            self._counts[labels] = Counter()
            self._sums[labels] = 0
        self._counts[labels][bisect.bisect_left(self._bounds, value)] += 1
        self._sums[labels] += value

    def lines(self, name: str, description: str) -> Iterator[str]:
        yield heading(name, "histogram", description)
        for labels, counts in self._counts.items():
            totals = accumulate(counts[bucket] for bucket in range(len(self._bounds) + 1))
            for bound, total in zip((*map(str, self._bounds), "+Inf"), totals, strict=True):
                yield sample(f"{name}_bucket", (*labels, ("le", bound)), total)
            yield sample(f"{name}_sum", labels, self._sums[labels])
            yield sample(f"{name}_count", labels, counts.total())
