"""The form of a plugin, and what it can look at."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from wherry.api.types.core import Pod
from wherry.api.types.objects import Object
from wherry.client.context import Informers
from wherry.frozen import Frozen, field
from wherry.scheduler.cache import NodeInfo, SchedulerCache


class ExtenderResult(Frozen):
    """What someone outside the scheduler says of the nodes for one pod, by their names."""

    objections: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)  # These come before all others, which break their ties.


class Handle(Frozen):
    cache: SchedulerCache
    informers: Informers
    extender_result: ExtenderResult = ExtenderResult()


class Edit(NamedTuple):
    old: Object
    new: Object
    subresource: str = ""


class Unschedulable(Exception):
    """No node would do until something else has happened. The message says what."""


class Plugin:
    """Made anew for each pod that it concerns, so that it can work out once what holds for all nodes."""

    weight: ClassVar[int] = 1
    reads: ClassVar[tuple[type[Object], ...]] = ()  # A change to one of these may lift its objections.
    counts_other_pods: ClassVar[bool] = False  # So may the arrival of a pod, and not only its departure.
    yields_to_preemption: ClassVar[bool] = True

    def __init__(self, pod: Pod, handle: Handle) -> None:
        self.pod, self.handle = pod, handle

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return True

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        """Each in the words of a pod's `Unschedulable` condition, where they follow a count of nodes."""
        return ()

    def score(self, node_infos: Sequence[NodeInfo]) -> Sequence[float]:
        """Each from 0 to 1. Empty if all are as good."""
        return ()

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        """As if that pod had come (1) or gone (-1). For what the plugin has counted beyond the berth itself."""

    def edits(self, node_info: NodeInfo) -> Iterable[Edit]:
        """What must be written before the pod can go there."""
        return ()

    def awaited(self) -> str:
        """What the pod must still wait for after those edits, if anything."""
        return ""


def normalize(values: Sequence[float]) -> list[float]:
    """From 0 for the least to 1 for the greatest."""
    least, spread = min(values), max(values) - min(values)
    return [(value - least) / spread if spread else 0 for value in values]
