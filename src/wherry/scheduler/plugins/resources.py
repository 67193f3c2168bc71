"""A pod's requests and host ports must fit, and the emptiest node is the best."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.placement.ports import first_taken, host_ports
from wherry.scheduler.fleet import Berth, demand
from wherry.scheduler.plugins.base import Plugin, View


class Resources(Plugin):
    def __init__(self, pod: Pod, view: View) -> None:
        self._demand, self._ports = demand(pod), host_ports(pod)

    def objections(self, berth: Berth) -> list[str]:
        if self._ports and first_taken(self._ports, berth.pods.values()):
            return ["node(s) didn't have free ports for the requested pod ports"]
        return [
            "Too many pods" if name == "pods" else f"Insufficient {name}"
            for name, amount in self._demand.items()
            if berth.requested[name] + amount > berth.allocatable.get(name, 0)
        ]

    def scores(self, berths: Sequence[Berth]) -> list[float]:
        return [self._score(berth) for berth in berths]

    def _score(self, berth: Berth) -> float:
        """The count of pods takes part, so that pods without requests spread too. Lopsided use counts against it."""
        cpu, memory, pods = (
            min((berth.requested[name] + self._demand.get(name, 0)) / (berth.allocatable.get(name) or 1), 1)
            for name in ("cpu", "memory", "pods")
        )
        return 1 - (cpu + memory + pods + abs(cpu - memory) / 2) / 3.5
