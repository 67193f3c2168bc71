"""The form of a plugin."""

from wherry.api.types.core import Pod
from wherry.scheduler.fleet import Berth, Fleet


class Plugin:
    """Made anew for each pod, so that it can work out once what holds for all nodes."""

    weight = 1

    def __init__(self, pod: Pod, fleet: Fleet) -> None:
        self.pod = pod

    def objections(self, berth: Berth) -> list[str]:
        """Each in the words of a pod's `Unschedulable` condition, where they follow a count of nodes."""
        return []

    def score(self, berth: Berth) -> float:
        """From 0 to 1."""
        return 0
