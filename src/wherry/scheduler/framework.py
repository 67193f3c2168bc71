"""Defines the interface of a scheduler plugin, and the handle through which it reads the cluster."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import ClassVar, NamedTuple

from wherry.api.types.core import Pod
from wherry.api.types.objects import Object
from wherry.client.context import Context, Informers
from wherry.frozen import Frozen, field
from wherry.scheduler.cache import NodeInfo, SchedulerCache


class ExtenderResult(Frozen):
    """What the extender says about the nodes for one pod, by node name."""

    objections: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)  # These come before all others, which break their ties.


class Handle(Frozen):
    cache: SchedulerCache
    context: Context
    extender_result: ExtenderResult = ExtenderResult()

    @property
    def informers(self) -> Informers:
        return self.context.informers


class Edit(NamedTuple):
    old: Object | None  # None for an object that is to be created.
    new: Object
    subresource: str = ""


class Unschedulable(Exception):
    """The pod fits no node until something else has happened. The message says what."""


class Gated(Unschedulable):
    """As `Unschedulable`, where upstream's PreEnqueue holds the pod back. Its status then shows no attempt."""


class Plugin:
    """A filter and scorer for one pod. Its constructor does the work of upstream's PreFilter and PreScore."""

    weight: ClassVar[int] = 1
    reads: ClassVar[tuple[type[Object], ...]] = ()  # A change to one of these may let a refused pod fit.
    counts_other_pods: ClassVar[bool] = False  # So may the arrival of a pod, and not only its departure.
    yields_to_preemption: ClassVar[bool] = True

    def __init__(self, pod: Pod, handle: Handle) -> None:
        self.pod, self.handle = pod, handle

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return True

    @staticmethod
    def may_fit_beside(arrived: Pod, pod: Pod) -> bool:
        """Return whether a pod that this plugin has refused may fit, now that another is on a node."""
        return True

    @staticmethod
    def may_fit_after(old: Pod, new: Pod, pod: Pod) -> bool:
        """Return the same, now that another pod has new labels or is terminating."""
        return True

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        """Return why the node does not fit, in the words that follow a count of nodes in the pod's condition."""
        return ()

    def score(self, node_infos: Sequence[NodeInfo]) -> Sequence[float]:
        """Return a score from 0 to 1 for each node, or nothing if all are as good."""
        return ()

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        """Update the plugin's own counts as if a pod had been added (1) or removed (-1), for preemption."""

    def edits(self, node_info: NodeInfo) -> Iterable[Edit]:
        """Return the changes that must be written before the pod is bound to the node."""
        return ()

    def awaited(self) -> str:
        """Describe what the pod must still wait for after those edits, if anything."""
        return ""

    def deadline(self) -> datetime | None:
        """Return when to look at a waiting pod again, even if nothing has changed."""
        return None


def normalize(values: Sequence[float]) -> list[float]:
    """Scale values so that the least is 0 and the greatest is 1."""
    least = min(values)
    spread = max(values) - min(values)
    return [(value - least) / spread if spread else 0 for value in values]


def shares_of_greatest(values: Sequence[float]) -> list[float]:
    """Scale values so that the greatest is 1, and 0 stays 0."""
    greatest = max(values) or 1
    return [value / greatest for value in values]
