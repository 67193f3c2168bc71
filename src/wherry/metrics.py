"""Counters, gauges and histograms, in the text format that Prometheus reads."""

import bisect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from wherry.clock import stopwatch

Values = tuple[str, ...]
"""The values of a metric's labels, in the order of their names."""

Collector = Callable[[], Iterable[str]]
"""Gives the lines of metrics that are worked out for each scrape."""

QUICK = (0.00001, 0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10)
SLOW = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metric(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()  # Of a histogram's buckets.

    @property
    def heading(self) -> str:
        is_misnamed = self.type == "counter" and not self.name.endswith("_total")  # A few of upstream's are.
        return f"# HELP {self.name} {self.help}\n# TYPE {self.name} {'untyped' if is_misnamed else self.type}\n"

    def lines(self, samples: Mapping[Values, float]) -> Iterator[str]:
        """Yield the lines of a counter or a gauge. One without samples has none."""
        if samples:
            yield self.heading
        for values, value in list(samples.items()):
            yield _sample(self.name, spelled(self.labels, values), value)

    def line(self, value: float, *values: str) -> str:
        """Return the text of a metric that has only this sample."""
        return "".join(self.lines({values: value}))


def counter(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "counter", help, labels)


def gauge(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "gauge", help, labels)


def histogram(name: str, help: str, *labels: str, bounds: tuple[float, ...] = QUICK) -> Metric:
    return Metric(name, "histogram", help, labels, bounds)


def spelled(labels: Iterable[str], values: Iterable[str]) -> str:
    """Return labels as they stand between a sample's braces."""
    escaped = (value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for value in values)
    return ",".join(f'{label}="{value}"' for label, value in zip(labels, escaped, strict=True))


def _sample(name: str, labels: str, value: float) -> str:
    return f"{name}{{{labels}}} {value}\n" if labels else f"{name} {value}\n"


class Histogram:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._series: dict[Values, list[float]] = {}  # The count of each bucket, and then the sum.

    def series(self, values: Values) -> list[float]:
        return self._series.get(values) or self._series.setdefault(values, [0] * (len(self._metric.bounds) + 2))

    def observe(self, value: float, values: Values) -> None:
        series = self.series(values)
        series[bisect.bisect_left(self._metric.bounds, value)] += 1
        series[-1] += value

    def lines(self, alias: Metric | None = None) -> Iterator[str]:
        """Yield its lines, under its own name or under that of `alias`."""
        metric = alias or self._metric
        bounds = (*map(str, metric.bounds), "+Inf")
        if self._series:
            yield metric.heading
        for values, (*counts, total) in list(self._series.items()):
            labels = spelled(metric.labels, values)
            opening = f"{metric.name}_bucket{{{labels}{',' if labels else ''}le="
            for bound, count in zip(bounds, accumulate(counts), strict=True):
                yield f'{opening}"{bound}"}} {count}\n'
            yield _sample(f"{metric.name}_sum", labels, total)
            yield _sample(f"{metric.name}_count", labels, sum(counts))


class Metrics:
    """The metrics of one component.

    It counts and observes nothing until it is on, which the first scrape turns it. A hot path looks at `is_on` itself,
    and so does not even read the time.
    """

    __slots__ = ("_declared", "_histograms", "_values", "collectors", "is_on", "remote_collectors")

    def __init__(self) -> None:
        self.is_on = False
        self.collectors: dict[str, Collector] = {}  # By subject, so that a part that starts anew replaces its own.
        self.remote_collectors: dict[str, Callable[[], Awaitable[Iterable[str]]]] = {}  # They ask another process.
        self._declared: set[tuple[tuple[Metric, ...], Values]] = set()
        self._values: dict[Metric, dict[Values, float]] = {}
        self._histograms: dict[Metric, Histogram] = {}

    def declare(self, metrics: tuple[Metric, ...], *values: str) -> None:
        """Have these series show as zero before anything has happened, so that the first event is an increase."""
        self._declared.add((metrics, values))

    def _histogram(self, metric: Metric) -> Histogram:
        return self._histograms.get(metric) or self._histograms.setdefault(metric, Histogram(metric))

    def add(self, metric: Metric, *values: str, amount: float = 1) -> None:
        if self.is_on:
            samples = self._values.setdefault(metric, {})
            samples[values] = samples.get(values, 0) + amount

    def set(self, metric: Metric, value: float, *values: str) -> None:
        """Set a gauge, also before the first scrape."""
        self._values.setdefault(metric, {})[values] = value

    def observe(self, metric: Metric, value: float, *values: str) -> None:
        if self.is_on:
            self._histogram(metric).observe(value, values)

    @contextmanager
    def timing(self, metric: Metric, *values: str) -> Iterator[None]:
        began = stopwatch()
        try:
            yield
        finally:
            self.observe(metric, stopwatch() - began, *values)

    async def scrape(self) -> Iterator[str]:
        """Return every line. They are made as they are read, so metrics may change between two of them."""
        self.is_on = True
        while self._declared:
            metrics, values = self._declared.pop()
            for metric in metrics:
                if metric.type == "histogram":
                    self._histogram(metric).series(values)
                else:
                    self.add(metric, *values, amount=0)
        remote = [await collector() for collector in list(self.remote_collectors.values())]
        return chain(self._lines(), *remote)

    def _lines(self) -> Iterator[str]:
        for metric, samples in list(self._values.items()):
            yield from metric.lines(samples)
        for each in list(self._histograms.values()):
            yield from each.lines()
        for collector in list(self.collectors.values()):
            yield from collector()
