"""The decision itself: from a pod and the fleet, the best node, or why there is none."""

from collections import Counter
from dataclasses import dataclass

from wherry.api.types.core import Pod
from wherry.scheduler.fleet import Berth, Fleet
from wherry.scheduler.plugins.nodes import Suitability
from wherry.scheduler.plugins.resources import Resources

PLUGINS = (Suitability, Resources)
_ENOUGH_CANDIDATES = 100  # In a large cluster, a choice among so many is as good as one among all.


@dataclass(frozen=True)
class NoRoom:
    message: str


def choose(pod: Pod, fleet: Fleet, start: int) -> Berth | NoRoom:
    """The search begins at `start` and wraps around, and the first of equals wins."""
    berths = fleet.berths
    if not berths:
        return NoRoom("no nodes available to schedule pods")
    plugins = [plugin(pod, fleet) for plugin in PLUGINS]
    candidates: list[Berth] = []
    objections: Counter[str] = Counter()
    for offset in range(len(berths)):
        berth = berths[(start + offset) % len(berths)]
        if found := next(filter(None, (plugin.objections(berth) for plugin in plugins)), None):
            objections.update(found)
            continue
        candidates.append(berth)
        if len(candidates) == _ENOUGH_CANDIDATES:
            break
    if not candidates:
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in objections.items()))
        return NoRoom(f"0/{len(berths)} nodes are available: {reasons}.")
    return max(candidates, key=lambda berth: sum(plugin.weight * plugin.score(berth) for plugin in plugins))
