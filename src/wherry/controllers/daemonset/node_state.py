"""Works out the state of a DaemonSet on one node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from wherry.api.counts import scaled
from wherry.api.pods import has_finished, is_active, is_ready
from wherry.api.types import core
from wherry.api.types.apps import DaemonSet, RollingUpdateDaemonSet
from wherry.api.types.core import Node, Pod, Toleration
from wherry.api.types.objects import Key
from wherry.controllers.util import pods
from wherry.controllers.util.history import REVISION
from wherry.placement import affinity, taints

_GENERATION, _GENERATION_LABEL = "deprecated.daemonset.template.generation", "pod-template-generation"
_NAME = "metadata.name"


def _tolerating(effect: str, *names: str) -> tuple[Toleration, ...]:
    return tuple(Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect) for name in names)


_DEFAULT_TOLERATIONS = (
    *_tolerating("NoExecute", "not-ready", "unreachable"),
    *_tolerating("NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
)
_HOST_NETWORK_TOLERATIONS = _tolerating("NoSchedule", "network-unavailable")


class NodeFlag(Enum):
    # What the status counts.
    DESIRED = auto()
    SCHEDULED = auto()
    MISSCHEDULED = auto()
    READY = auto()
    AVAILABLE = auto()
    UPDATED = auto()
    # What calls for action.
    NEEDS_POD = auto()
    HAS_SURPLUS = auto()
    ENDED = auto()
    OLD_AND_SERVING = auto()
    OLD_AND_BROKEN = auto()
    OLD_AND_UNWANTED = auto()
    SURGING = auto()
    SERVING = auto()
    UNAVAILABLE = auto()  # It uses up `maxUnavailable`.


@dataclass
class NodeState:
    flags: set[NodeFlag] = field(default_factory=set)
    surplus: Sequence[Pod] = ()
    ended: Sequence[Pod] = ()
    outdated: Pod | None = None
    revisions: Sequence[str] = ()
    due: datetime | None = None  # When time alone will change it.


def node_of(pod: Pod) -> str:
    """Return the name of the node that the pod is bound to, or pinned to by its node affinity."""
    node_affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    required = node_affinity.required_during_scheduling_ignored_during_execution if node_affinity else None
    fields = (each for term in required.node_selector_terms for each in term.match_fields) if required else ()
    names = (each.values[0] for each in fields if (each.key, each.operator, len(each.values)) == (_NAME, "In", 1))
    return pod.spec.node_name or next(names, "")


@dataclass(frozen=True)
class DaemonSetGeneration:
    """One generation of a DaemonSet, with the hash of its current revision."""

    daemon_set: DaemonSet
    revision: str

    @property
    def identity(self) -> tuple[str, int, str]:
        return self.daemon_set.metadata.uid, self.daemon_set.metadata.generation, self.revision

    @cached_property
    def _pod(self) -> Pod:
        pod = pods.from_template(self.daemon_set.spec.template, self.daemon_set)
        given = _DEFAULT_TOLERATIONS + (_HOST_NETWORK_TOLERATIONS if pod.spec.host_network else ())
        own = tuple(
            lasting if (lasting := each.replace(toleration_seconds=None)) in given else each
            for each in pod.spec.tolerations
        )
        tolerations = (*own, *(each for each in given if each not in own))
        generation = self.daemon_set.metadata.annotations.get(_GENERATION, "0")
        labels = {**pod.metadata.labels, REVISION: self.revision, _GENERATION_LABEL: generation}
        return pod.replace(spec=pod.spec.replace(tolerations=tolerations)).with_metadata(labels=labels)

    def pod_for(self, node: str) -> Pod:
        """Build the pod for a node. Node affinity pins it there, and the scheduler binds it like any other."""
        term = core.NodeSelectorTerm(
            match_fields=(core.NodeSelectorRequirement(key=_NAME, operator="In", values=(node,)),)
        )
        pod_affinities = self._pod.spec.affinity or core.Affinity()
        pinned = (pod_affinities.node_affinity or core.NodeAffinity()).replace(
            required_during_scheduling_ignored_during_execution=core.NodeSelector(node_selector_terms=(term,))
        )
        return self._pod.replace(spec=self._pod.spec.replace(affinity=pod_affinities.replace(node_affinity=pinned)))

    @property
    def rolling_update(self) -> RollingUpdateDaemonSet | None:
        strategy = self.daemon_set.spec.update_strategy
        return strategy.rolling_update if strategy.type == "RollingUpdate" else None

    @property
    def surges(self) -> bool:
        return bool(self.rolling_update and scaled(self.rolling_update.max_surge, 100, round_up=True))

    def _is_updated(self, pod: Pod) -> bool:
        labels = self._pod.metadata.labels
        return any(pod.metadata.labels.get(key) == labels[key] for key in (REVISION, _GENERATION_LABEL))

    def should_run(self, node: Node) -> tuple[bool, bool]:
        """Return whether a pod should start on the node, and whether one may keep running there."""
        spec = self._pod.spec
        if spec.node_name not in ("", node.metadata.name) or not affinity.admits(spec, node):
            return False, False
        barring = taints.untolerated(node.spec.taints, spec.tolerations)
        return not barring, all(taint.effect != "NoExecute" for taint in barring)

    def node_state(self, node: Node | None, present: Sequence[Pod], now: datetime) -> NodeState:
        # A pod that is being deleted keeps its place until it has ended.
        placed = [pod for pod in present if not (pod.is_terminating and has_finished(pod))]
        placed.sort(
            key=lambda pod: (not pod.spec.node_name, str(pod.metadata.creation_timestamp), self._is_updated(pod))
        )
        live = [pod for pod in placed if not pod.is_terminating]
        running = list(filter(is_active, live))
        moments = {pod.key: pods.available_from(pod, self.daemon_set.spec.min_ready_seconds, now) for pod in placed}
        serving = {key for key, moment in moments.items() if moment and moment <= now}
        state = NodeState(revisions=[pod.metadata.labels.get(REVISION, "") for pod in present])
        state.due = min((moment for moment in moments.values() if moment and moment > now), default=None)
        is_wanted, may_stay = self.should_run(node) if node else (False, False)
        if may_stay:
            state.ended = list(filter(has_finished, live))
            self._classify_running(state, running, serving, is_wanted=is_wanted)
        else:  # Those on a node that is gone are left to the pod garbage collector.
            state.surplus = [pod for pod in live if node or not pod.spec.node_name]
        counted = placed[0] if is_wanted and placed else None
        is_serving = any(pod.key in serving for pod in running)
        facts = {
            NodeFlag.DESIRED: is_wanted,
            NodeFlag.SCHEDULED: counted,
            NodeFlag.MISSCHEDULED: node and placed and not is_wanted,
            NodeFlag.READY: counted and is_ready(counted),
            NodeFlag.AVAILABLE: counted and counted.key in serving,
            NodeFlag.UPDATED: counted and self._is_updated(counted),
            NodeFlag.NEEDS_POD: is_wanted and not (running if self.surges else placed),
            NodeFlag.HAS_SURPLUS: state.surplus,
            NodeFlag.ENDED: state.ended,
            NodeFlag.SERVING: is_serving,
            NodeFlag.UNAVAILABLE: (is_wanted or placed) and not (is_serving and len(live) == 1),
        }
        state.flags.update(flag for flag, holds in facts.items() if holds)
        return state

    def _classify_running(self, state: NodeState, running: list[Pod], serving: set[Key], *, is_wanted: bool) -> None:
        eligible = running if self.surges else running[:1]
        new = next(filter(self._is_updated, eligible), None)
        old = next((pod for pod in eligible if not self._is_updated(pod)), None)
        if old and new and (new.key in serving or not is_ready(old)):
            old = None
        state.surplus = [pod for pod in running if pod is not old and pod is not new]
        if old and new:
            state.flags.add(NodeFlag.SURGING)
        elif old and (is_wanted or not self.surges):
            state.outdated = old
            state.flags.add(NodeFlag.OLD_AND_SERVING if old.key in serving else NodeFlag.OLD_AND_BROKEN)
        elif old and old.key in serving:
            state.outdated = old
            state.flags.add(NodeFlag.OLD_AND_UNWANTED)
        elif old:  # It does not serve, and will get no successor.
            state.surplus = [*state.surplus, old]
