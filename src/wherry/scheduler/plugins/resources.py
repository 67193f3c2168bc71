"""A pod's requests must fit, and the emptiest node is the best."""

from wherry.api.types.core import Pod
from wherry.scheduler.fleet import Berth, Fleet, demand
from wherry.scheduler.plugins.base import Plugin


class Resources(Plugin):
    def __init__(self, pod: Pod, fleet: Fleet) -> None:
        self._demand = demand(pod)

    def objections(self, berth: Berth) -> list[str]:
        return [
            "Too many pods" if name == "pods" else f"Insufficient {name}"
            for name, amount in self._demand.items()
            if berth.requested[name] + amount > berth.allocatable.get(name, 0)
        ]

    def score(self, berth: Berth) -> float:
        """The count of pods takes part, so that pods without requests spread too."""
        names = ("cpu", "memory", "pods")
        used = (
            (berth.requested[name] + self._demand.get(name, 0)) / (berth.allocatable.get(name) or 1) for name in names
        )
        return 1 - sum(min(share, 1) for share in used) / len(names)
