"""Finds the least harmful set of lesser pods whose departure would make room for a pod."""

import math
from collections.abc import Sequence
from itertools import islice

from wherry.api import selectors
from wherry.api.types.core import Pod
from wherry.api.types.policy import PodDisruptionBudget
from wherry.frozen import Frozen
from wherry.scheduler.choice import NoRoom, first_objector
from wherry.scheduler.fleet import Berth, priority
from wherry.scheduler.plugins.base import Plugin, View

_ENOUGH_OPTIONS = 100


class Preemption(Frozen):
    berth: Berth
    victims: Sequence[Pod]
    broken_budgets: int

    @property
    def harm(self) -> tuple[float, ...]:
        priorities = [priority(victim) for victim in self.victims if not victim.is_terminating]
        highest = max(priorities, default=-(2**31))
        earliest = min((_started(victim) for victim in self.victims if priority(victim) == highest), default=math.inf)
        return self.broken_budgets, highest, len(priorities), sum(priorities), -earliest


def _started(pod: Pod) -> float:
    return pod.status.start_time.timestamp() if pod.status.start_time else math.inf


def cheapest(pod: Pod, refusal: NoRoom, view: View) -> Preemption | None:
    """As in Kubernetes, a disruption budget is broken only where there is no other way."""
    if pod.spec.preemption_policy == "Never":
        return None
    options = (option for berth in refusal.hopeful if (option := _on(berth, pod, refusal.plugins, view)))
    return min(islice(options, _ENOUGH_OPTIONS), key=lambda option: option.harm, default=None)


def _on(berth: Berth, pod: Pod, plugins: Sequence[Plugin], view: View) -> Preemption | None:
    """Take all lesser pods away, and then give back as many as still leave room, the dearest first."""
    lesser = [other for other in berth.pods.values() if priority(other) < priority(pod)]
    if not lesser:
        return None
    trial = berth.as_seen_by(pod).supposing()
    away: dict[str, Pod] = {}

    def move(other: Pod, count: int) -> None:
        if count > 0:
            trial.add(away.pop(other.metadata.uid))
        else:
            trial.remove(away.setdefault(other.metadata.uid, other))
        for plugin in plugins:
            plugin.suppose(other, berth, count)

    lesser.sort(key=lambda other: (other.is_terminating, -priority(other), _started(other)))
    protected = _protected(lesser, view)
    for other in lesser:
        move(other, -1)
    helps = not first_objector(plugins, trial)
    for other in sorted(lesser, key=lambda other: other.metadata.uid not in protected) if helps else ():
        move(other, 1)
        if first_objector(plugins, trial):
            move(other, -1)
    victims: list[Pod] = list(away.values())
    for victim in victims:
        move(victim, 1)
    return Preemption(berth, victims, sum(victim.metadata.uid in protected for victim in victims)) if helps else None


def _protected(pods: Sequence[Pod], view: View) -> set[str]:
    """Those that their budgets could not spare, if they went in this order. Upstream too begins with the dearest."""
    protected = set()
    spare: dict[str, int] = {}
    for pod in (pod for pod in pods if pod.metadata.labels and not pod.is_terminating):
        for budget in view.informers[PodDisruptionBudget].in_namespace(pod.metadata.namespace):
            selector = selectors.of(budget.spec.selector)  # Here, unlike in an eviction, an empty one covers nothing.
            is_granted = pod.metadata.name in budget.status.disrupted_pods
            if selector.requirements and selector.matches(pod.metadata.labels) and not is_granted:
                uid = budget.metadata.uid
                spare[uid] = spare.get(uid, budget.status.disruptions_allowed) - 1
                if spare[uid] < 0:
                    protected.add(pod.metadata.uid)
    return protected
