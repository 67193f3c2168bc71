"""The scheduler's metrics, under upstream's names."""

from collections.abc import Iterable

from wherry.api import conditions
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key
from wherry.clock import stopwatch
from wherry.metrics import SLOW, Metrics, Values, counter, gauge, histogram

_ALGORITHM_DURATION = histogram(
    "scheduler_scheduling_algorithm_duration_seconds", "Time to filter and score the nodes."
)
VOLUME_DURATION = histogram("scheduler_volume_scheduling_duration_seconds", "Time to reserve a pod's volumes.")
PREEMPTIONS = counter("scheduler_preemption_attempts_total", "Searches for pods to preempt.")
_ATTEMPTS = counter("scheduler_schedule_attempts_total", "Attempts to schedule a pod.", "profile", "result")
_ATTEMPT_DURATION = histogram(
    "scheduler_scheduling_attempt_duration_seconds", "Time of an attempt, with its binding.", "profile", "result"
)
_POD_DURATION = histogram(
    "scheduler_pod_scheduling_sli_duration_seconds", "Time from a pod's first attempt until it is bound.", bounds=SLOW
)
_PENDING = gauge("scheduler_pending_pods", "Pods that wait for a node.", "queue")


class Attempts:
    """Times the attempts to schedule each pod. It holds nothing until the metrics are on."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._began: dict[Key, tuple[float, float]] = {}  # A pod's first attempt, and its latest.

    def begin(self, pod: Pod) -> None:
        if self._metrics.is_on:
            now = stopwatch()
            self._began[pod.key] = self._began.get(pod.key, (now,))[0], now

    def decided(self, pod: Pod) -> None:
        if began := self._began.get(pod.key):
            self._metrics.observe(_ALGORITHM_DURATION, stopwatch() - began[1])

    def end(self, pod: Pod, result: str) -> None:
        if began := self._began.get(pod.key):
            now, labels = stopwatch(), (pod.spec.scheduler_name, result)
            self._metrics.add(_ATTEMPTS, *labels)
            self._metrics.observe(_ATTEMPT_DURATION, now - began[1], *labels)
            if result == "scheduled":
                self._metrics.observe(_POD_DURATION, now - began[0])
                self.forget(pod.key)

    def forget(self, key: Key) -> None:
        self._began.pop(key, None)


def pending_lines(pods: Iterable[Pod]) -> Iterable[str]:
    """Count the pods that have no node yet, by what they wait for."""
    counts: dict[Values, float] = dict.fromkeys([("active",), ("gated",), ("unschedulable",)], 0)
    for pod in pods:
        verdict = conditions.find(pod.status.conditions, "PodScheduled")
        is_refused = verdict and verdict.reason == "Unschedulable"
        counts[("gated" if pod.spec.scheduling_gates else "unschedulable" if is_refused else "active",)] += 1
    return _PENDING.lines(counts)
