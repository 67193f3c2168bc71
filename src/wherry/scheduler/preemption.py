"""Finds the least harmful set of lower-priority pods whose eviction would make room for a pod."""

import math
from collections.abc import Sequence
from itertools import islice

from wherry.api import selectors
from wherry.api.types.core import Pod
from wherry.api.types.policy import PodDisruptionBudget
from wherry.frozen import Frozen
from wherry.scheduler.cache import NodeInfo, priority
from wherry.scheduler.framework import Handle, Plugin
from wherry.scheduler.schedule_one import FitError, run_filters

_ENOUGH_OPTIONS = 100


class Candidate(Frozen):
    node_info: NodeInfo
    victims: Sequence[Pod]
    broken_budgets: int

    @property
    def cost(self) -> tuple[float, ...]:
        priorities = [priority(victim) for victim in self.victims if not victim.is_terminating]
        highest = max(priorities, default=-(2**31))
        earliest = min((_started(victim) for victim in self.victims if priority(victim) == highest), default=math.inf)
        return self.broken_budgets, highest, len(priorities), sum(priorities), -earliest


def _started(pod: Pod) -> float:
    return pod.status.start_time.timestamp() if pod.status.start_time else math.inf


def find_candidate(pod: Pod, refusal: FitError, handle: Handle) -> Candidate | None:
    """Return the best node and victims. As upstream, it breaks a disruption budget only if there is no other way."""
    if pod.spec.preemption_policy == "Never":
        return None
    options = (
        option
        for node_info in refusal.preemptible
        if (option := _select_victims(node_info, pod, refusal.plugins, handle))
    )
    return min(islice(options, _ENOUGH_OPTIONS), key=lambda option: option.cost, default=None)


def _select_victims(node_info: NodeInfo, pod: Pod, plugins: Sequence[Plugin], handle: Handle) -> Candidate | None:
    """Remove all pods of lower priority, and then put back as many as still leave room, the most important first."""
    lower = [other for other in node_info.pods.values() if priority(other) < priority(pod)]
    if not lower:
        return None
    trial = node_info.as_seen_by(pod).clone()
    away: dict[str, Pod] = {}

    def move(other: Pod, count: int) -> None:
        if count > 0:
            trial.add(away.pop(other.metadata.uid))
        else:
            trial.remove(away.setdefault(other.metadata.uid, other))
        for plugin in plugins:
            plugin.simulate(other, node_info, count)

    lower.sort(key=lambda other: (other.is_terminating, -priority(other), _started(other)))
    protected = _protected(lower, handle)
    for other in lower:
        move(other, -1)
    helps = not run_filters(plugins, trial)
    for other in sorted(lower, key=lambda other: other.metadata.uid not in protected) if helps else ():
        move(other, 1)
        if run_filters(plugins, trial):
            move(other, -1)
    victims: list[Pod] = list(away.values())
    for victim in victims:
        move(victim, 1)
    return Candidate(node_info, victims, sum(victim.metadata.uid in protected for victim in victims)) if helps else None


def _selector(budget: PodDisruptionBudget) -> selectors.Selector | None:
    """Here, unlike in an eviction, an empty selector covers nothing."""
    return selectors.of(budget.spec.selector) or None


def _protected(pods: Sequence[Pod], handle: Handle) -> set[str]:
    """Return the UIDs of the pods whose eviction, in this order, would violate a PodDisruptionBudget."""
    protected = set()
    spare: dict[str, int] = {}
    for pod in (pod for pod in pods if pod.metadata.labels and not pod.is_terminating):
        for budget in handle.informers[PodDisruptionBudget].selecting(_selector, pod):
            if pod.metadata.name not in budget.status.disrupted_pods:
                uid = budget.metadata.uid
                spare[uid] = spare.get(uid, budget.status.disruptions_allowed) - 1
                if spare[uid] < 0:
                    protected.add(pod.metadata.uid)
    return protected
