"""Applies an autoscaler's stabilization windows and scaling policies to its recommendations."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.counts import scaled
from wherry.api.types.autoscaling import HorizontalPodAutoscalerSpec, HPAScalingPolicy, HPAScalingRules

_DEFAULT_DOWN_WINDOW = 300
_LONGEST_PERIOD = 1800


class Bounded(NamedTuple):
    replicas: int
    reason: str
    message: str


def _within(seconds: int, now: datetime, log: list[tuple[datetime, int]]) -> list[tuple[datetime, int]]:
    cutoff = now - timedelta(seconds=seconds)
    return [entry for entry in log if entry[0] > cutoff]


def _window(rules: HPAScalingRules | None, usual: int) -> int:
    return usual if not rules or rules.stabilization_window_seconds is None else rules.stabilization_window_seconds


@dataclass
class ScalingHistory:
    recommendations: list[
        tuple[datetime, int]
    ]  # Begin with the present replicas, so that a restart causes no sudden drop.
    changes: list[tuple[datetime, int]] = field(default_factory=list)

    def note_change(self, change: int, now: datetime) -> None:
        self.changes = [*_within(_LONGEST_PERIOD, now, self.changes), (now, change)]

    def stabilized(self, spec: HorizontalPodAutoscalerSpec, present: int, recommended: int, now: datetime) -> int:
        """Record a recommendation, and return as many replicas as all those in the stabilization window agree on."""
        behavior = spec.behavior
        windows = (
            _window(behavior.scale_up if behavior else None, 0),
            _window(behavior.scale_down if behavior else None, _DEFAULT_DOWN_WINDOW),
        )
        up, down = (
            [recommended, *(count for _, count in _within(window, now, self.recommendations))] for window in windows
        )
        self.recommendations = [*_within(max(windows), now, self.recommendations), (now, recommended)]
        return min(max(present, min(up)), max(down))

    def bounded(self, spec: HorizontalPodAutoscalerSpec, present: int, wanted: int, now: datetime) -> Bounded:
        least = spec.min_replicas or 0
        most = spec.max_replicas
        behavior = spec.behavior
        ceiling = self._reach(behavior.scale_up, 1, present, now) if behavior else max(2 * present, 4)
        floor = self._reach(behavior.scale_down, -1, present, now) if behavior else 0
        if wanted > ceiling and ceiling < most:
            return Bounded(ceiling, "ScaleUpLimit", "more replicas are wanted than may be added at once")
        if wanted > most:
            return Bounded(most, "TooManyReplicas", "more replicas are wanted than maxReplicas")
        if wanted < floor and floor > least:
            return Bounded(floor, "ScaleDownLimit", "fewer replicas are wanted than may be reached at once")
        if wanted < least:
            return Bounded(least, "TooFewReplicas", "fewer replicas are wanted than minReplicas")
        return Bounded(wanted, "DesiredWithinRange", "the replicas that are wanted are within the limits")

    def _reach(self, rules: HPAScalingRules | None, sign: int, present: int, now: datetime) -> int:
        """Return the furthest replica count that the scaling policies allow, up (1) or down (-1)."""

        def distance(policy: HPAScalingPolicy) -> int:
            moved = sum(change for _, change in _within(policy.period_seconds, now, self.changes))
            share = f"{policy.value}%" if policy.type == "Percent" else policy.value
            return max(scaled(share, present - moved, round_up=True) - sign * moved, 0)

        if not rules or rules.select_policy == "Disabled":
            return present
        return present + sign * (min if rules.select_policy == "Min" else max)(map(distance, rules.policies))
