"""Decides which nodes the cluster can do without."""

from collections import Counter
from collections.abc import Iterable, Sequence

from wherry.addons.autoscaler.groups import Group
from wherry.addons.autoscaler.snapshot import ClusterSnapshot
from wherry.api import conditions, selectors
from wherry.api.pods import has_finished
from wherry.api.types.core import Node, PersistentVolume, Pod
from wherry.api.types.policy import PodDisruptionBudget
from wherry.clock import checkpoint
from wherry.frozen import Frozen
from wherry.placement import resources

HOLDS_VOLUME = "it holds a volume that no other node can reach"
_PREFIX = "cluster-autoscaler.kubernetes.io/"
# A Job is not among them: an eviction counts against its retries, and its pod will end by itself.
_RECREATING = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")}


class ScaleDownCandidate(Frozen):
    """One member of a group, with its pods, their budgets and its volumes."""

    group: Group
    node: Node
    pods: Sequence[Pod]
    budgets: Sequence[PodDisruptionBudget]
    has_volumes: bool

    @property
    def name(self) -> str:
        return self.node.metadata.name

    @property
    def workload_pods(self) -> list[Pod]:
        """The pods that must be gone before the node is. A silent node will never report the end of a deleted one."""
        ready = conditions.find(self.node.status.conditions, "Ready")
        is_silent = ready and ready.status == "Unknown"
        live = (pod for pod in self.pods if not has_finished(pod) and not (is_silent and pod.is_terminating))
        return [pod for pod in live if not _belongs_to_node(pod)]

    @property
    def pods_to_move(self) -> list[Pod]:
        return [pod for pod in self.workload_pods if not pod.is_terminating]

    def utilisation(self) -> float:
        requested = sum((Counter(resources.requests(pod)) for pod in self.pods_to_move), Counter[str]())
        allocatable = resources.in_milli(self.node.status.allocatable)
        return max((requested[name] / allocatable[name] for name in requested if name in allocatable), default=0)

    def problem(self) -> str:
        """Return why the node must stay, whatever room there is elsewhere."""
        if self.node.metadata.annotations.get(f"{_PREFIX}scale-down-disabled") == "true":
            return "its annotation scale-down-disabled forbids it"
        if self.has_volumes:
            return HOLDS_VOLUME
        staying = (pod for pod in self.pods if not (has_finished(pod) or pod.is_terminating))
        reasons = ((pod, _blocking_reason(pod, self._budgets_of(pod))) for pod in staying)
        return next((f"the pod {'/'.join(pod.key)} {reason}" for pod, reason in reasons if reason), "")

    def is_within_budgets(self) -> bool:
        return all(
            budget.status.disruptions_allowed > 0 for pod in self.pods_to_move for budget in self._budgets_of(pod)
        )

    def _budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        near = (budget for budget in self.budgets if budget.metadata.namespace == pod.metadata.namespace)
        return [budget for budget in near if selectors.of(budget.spec.selector).matches(pod.metadata.labels)]


def _belongs_to_node(pod: Pod) -> bool:
    return bool(pod.controlled_by and pod.controlled_by.kind in ("DaemonSet", "Node"))


def _blocking_reason(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> str:
    notes = pod.metadata.annotations
    owner = pod.controlled_by
    consent = notes.get(f"{_PREFIX}safe-to-evict")
    if consent == "false":
        return "is marked as not safe to evict"
    if _belongs_to_node(pod):
        return ""
    if len(budgets) > 1:
        return "has several disruption budgets"
    if consent == "true":
        return ""
    if not owner or (owner.api_version, owner.kind) not in _RECREATING:
        return "might not be made again"
    if pod.metadata.namespace == "kube-system" and not budgets:
        return "is of the system, and has no disruption budget"
    spare = {name.strip() for name in notes.get(f"{_PREFIX}safe-to-evict-local-volumes", "").split(",")}
    local = (
        each for each in pod.spec.volumes if each.host_path or (each.empty_dir and each.empty_dir.medium != "Memory")
    )
    return next((f"keeps data on the node, in {each.name}" for each in local if each.name not in spare), "")


def hosts_of(volume: PersistentVolume) -> list[str]:
    """Return the one host, if any, to which the volume is tied, as an index wants it."""
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    terms = required.node_selector_terms if required else ()
    rules = (rule for term in terms for rule in (*term.match_expressions, *term.match_fields) if rule.operator == "In")
    hosts = {name for rule in rules if rule.key in ("kubernetes.io/hostname", "metadata.name") for name in rule.values}
    return list(hosts) if len(hosts) == 1 else []


async def unneeded(
    idle: Sequence[ScaleDownCandidate], leaving: Iterable[ScaleDownCandidate], snapshot: ClusterSnapshot
) -> list[ScaleDownCandidate]:
    """Return the idle nodes that could all go, in order: their pods fit elsewhere, and no group is left too small."""
    found = []
    needed = set[str]()
    names = {each.name for each in idle}
    gone = Counter[str]()
    for candidate in leaving:
        gone[candidate.group.name] += 1
        needed |= _simulate_removal(candidate, snapshot, names) or set()
    for candidate in idle:
        await checkpoint()
        group = candidate.group
        if candidate.name in needed or group.size - len(group.missed_since) - gone[group.name] <= group.stated.min:
            continue
        if (destinations := _simulate_removal(candidate, snapshot, names)) is not None:
            found.append(candidate)
            needed |= destinations
            gone[group.name] += 1
    return found


def _simulate_removal(
    candidate: ScaleDownCandidate, snapshot: ClusterSnapshot, rather_not: set[str]
) -> set[str] | None:
    """Remove a node from the snapshot, and return where its pods go.

    If one fits nowhere, it returns None with all as it was.
    """
    destinations = set()
    snapshot.remove_node(candidate.name)
    for pod in candidate.pods_to_move:
        if not (found := snapshot.find_room(pod, rather_not)):
            snapshot.restore_node(candidate.node)
            for each in candidate.pods_to_move:
                snapshot.put(each, candidate.name)
            return None
        snapshot.put(pod, found)
        destinations.add(found)
    return destinations
