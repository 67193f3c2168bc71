"""How a DaemonSet stands on one node."""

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
from wherry.controllers.workloads import pods
from wherry.controllers.workloads.history import REVISION
from wherry.placement import affinity, taints

_GENERATION, _GENERATION_LABEL = "deprecated.daemonset.template.generation", "pod-template-generation"
_NAME = "metadata.name"


def _tolerating(effect: str, *names: str) -> tuple[Toleration, ...]:
    return tuple(Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect) for name in names)


_OF_EVERY_DAEMON = (
    *_tolerating("NoExecute", "not-ready", "unreachable"),
    *_tolerating("NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
)
_ON_THE_HOST_NETWORK = _tolerating("NoSchedule", "network-unavailable")


class Trait(Enum):
    # What the status counts.
    DESIRED = auto()
    SCHEDULED = auto()
    MISSCHEDULED = auto()
    READY = auto()
    AVAILABLE = auto()
    UPDATED = auto()
    # What calls for action.
    VACANT = auto()
    CROWDED = auto()
    ENDED = auto()
    OLD_AND_SERVING = auto()
    OLD_AND_BROKEN = auto()
    SURGING = auto()


@dataclass
class Site:
    traits: set[Trait] = field(default_factory=set)
    surplus: Sequence[Pod] = ()
    ended: Sequence[Pod] = ()
    outdated: Pod | None = None
    revisions: Sequence[str] = ()
    due: datetime | None = None  # When time alone will change it.


def node_of(pod: Pod) -> str:
    """Where it is, or is bound to go."""
    wish = pod.spec.affinity and pod.spec.affinity.node_affinity
    required = wish.required_during_scheduling_ignored_during_execution if wish else None
    fields = (each for term in required.node_selector_terms for each in term.match_fields) if required else ()
    names = (each.values[0] for each in fields if (each.key, each.operator, len(each.values)) == (_NAME, "In", 1))
    return pod.spec.node_name or next(names, "")


@dataclass(frozen=True)
class Daemon:
    """One generation of a DaemonSet."""

    daemon_set: DaemonSet
    revision: str

    @property
    def identity(self) -> tuple[str, int, str]:
        return self.daemon_set.metadata.uid, self.daemon_set.metadata.generation, self.revision

    @cached_property
    def _pod(self) -> Pod:
        pod = pods.from_template(self.daemon_set.spec.template, self.daemon_set)
        given = _OF_EVERY_DAEMON + (_ON_THE_HOST_NETWORK if pod.spec.host_network else ())
        own = tuple(each for each in pod.spec.tolerations if each.replace(toleration_seconds=None) not in given)
        generation = self.daemon_set.metadata.annotations.get(_GENERATION, "0")
        labels = {**pod.metadata.labels, REVISION: self.revision, _GENERATION_LABEL: generation}
        return pod.replace(spec=pod.spec.replace(tolerations=own + given)).with_metadata(labels=labels)

    def pod_for(self, node: str) -> Pod:
        """The scheduler places it like any other, but has only the one node to choose from."""
        term = core.NodeSelectorTerm(
            match_fields=(core.NodeSelectorRequirement(key=_NAME, operator="In", values=(node,)),)
        )
        wishes = self._pod.spec.affinity or core.Affinity()
        pinned = (wishes.node_affinity or core.NodeAffinity()).replace(
            required_during_scheduling_ignored_during_execution=core.NodeSelector(node_selector_terms=(term,))
        )
        return self._pod.replace(spec=self._pod.spec.replace(affinity=wishes.replace(node_affinity=pinned)))

    @property
    def pace(self) -> RollingUpdateDaemonSet | None:
        strategy = self.daemon_set.spec.update_strategy
        return strategy.rolling_update if strategy.type == "RollingUpdate" else None

    @property
    def surges(self) -> bool:
        return bool(self.pace and scaled(self.pace.max_surge, 100, round_up=True))

    def _is_updated(self, pod: Pod) -> bool:
        labels = self._pod.metadata.labels
        return any(pod.metadata.labels.get(key) == labels[key] for key in (REVISION, _GENERATION_LABEL))

    def _welcome(self, node: Node) -> tuple[bool, bool]:
        """Whether a pod should start there, and whether one may stay."""
        spec = self._pod.spec
        if spec.node_name not in ("", node.metadata.name) or not affinity.admits(spec, node):
            return False, False
        barring = taints.untolerated(node.spec.taints, spec.tolerations)
        return not barring, all(taint.effect != "NoExecute" for taint in barring)

    def survey(self, node: Node | None, present: Sequence[Pod], now: datetime) -> Site:
        live = [pod for pod in present if not pod.is_terminating]
        live.sort(key=lambda pod: (not pod.spec.node_name, str(pod.metadata.creation_timestamp), self._is_updated(pod)))
        site = Site(revisions=[pod.metadata.labels.get(REVISION, "") for pod in present])
        is_wanted, may_stay = self._welcome(node) if node else (False, False)
        if may_stay:
            site.ended = list(filter(has_finished, live))
            self._survey_running(site, list(filter(is_active, live)), now, is_wanted=is_wanted)
        else:  # Those on a node that is gone are left to the pod collector.
            site.surplus = [pod for pod in live if node or not pod.spec.node_name]
        facts = {
            Trait.DESIRED: is_wanted,
            Trait.SCHEDULED: is_wanted and live,
            Trait.MISSCHEDULED: node and live and not is_wanted,
            Trait.VACANT: is_wanted and not live and all(map(has_finished, present)),
            Trait.CROWDED: site.surplus,
            Trait.ENDED: site.ended,
        }
        site.traits.update(trait for trait, holds in facts.items() if holds)
        return site

    def _survey_running(self, site: Site, running: list[Pod], now: datetime, *, is_wanted: bool) -> None:
        if not running:
            return
        moments = {pod.key: pods.available_from(pod, self.daemon_set.spec.min_ready_seconds, now) for pod in running}
        serving = {key for key, moment in moments.items() if moment and moment <= now}
        site.due = min((moment for moment in moments.values() if moment and moment > now), default=None)
        eligible = running if self.surges else running[:1]
        new = next(filter(self._is_updated, eligible), None)
        old = next((pod for pod in eligible if not self._is_updated(pod)), None)
        if old and new and (new.key in serving or not is_ready(old)):
            old = None
        site.surplus = [pod for pod in running if pod is not old and pod is not new]
        site.outdated = old if not new and (is_wanted or not self.surges) else None
        first = running[0]
        facts = {
            Trait.READY: is_wanted and is_ready(first),
            Trait.AVAILABLE: is_wanted and first.key in serving,
            Trait.UPDATED: is_wanted and self._is_updated(first),
            Trait.OLD_AND_SERVING: site.outdated and site.outdated.key in serving,
            Trait.OLD_AND_BROKEN: site.outdated and site.outdated.key not in serving,
            Trait.SURGING: old and new,
        }
        site.traits.update(trait for trait, holds in facts.items() if holds)
