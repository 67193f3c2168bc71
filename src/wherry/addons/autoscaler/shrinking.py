"""Decides which nodes the cluster can do without."""

from collections import Counter
from collections.abc import Iterable, Sequence

from wherry.addons.autoscaler.groups import Group
from wherry.addons.autoscaler.rehearsal import Rehearsal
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


class Tenancy(Frozen):
    """One member of a group, and what stands on it."""

    group: Group
    node: Node
    pods: Sequence[Pod]
    budgets: Sequence[PodDisruptionBudget]
    has_volumes: bool

    @property
    def name(self) -> str:
        return self.node.metadata.name

    @property
    def tenants(self) -> list[Pod]:
        """The pods that must be gone before the node is. A silent node will never report the end of a deleted one."""
        ready = conditions.find(self.node.status.conditions, "Ready")
        is_silent = ready and ready.status == "Unknown"
        live = (pod for pod in self.pods if not has_finished(pod) and not (is_silent and pod.is_terminating))
        return [pod for pod in live if not _belongs_to_node(pod)]

    @property
    def movers(self) -> list[Pod]:
        return [pod for pod in self.tenants if not pod.is_terminating]

    def utilisation(self) -> float:
        requested = sum((Counter(resources.requests(pod)) for pod in self.movers), Counter[str]())
        room = resources.in_milli(self.node.status.allocatable)
        return max((requested[name] / room[name] for name in requested if name in room), default=0)

    def obstacle(self) -> str:
        """Why it must stay, whatever room there is elsewhere."""
        if self.node.metadata.annotations.get(f"{_PREFIX}scale-down-disabled") == "true":
            return "its annotation scale-down-disabled forbids it"
        if self.has_volumes:
            return HOLDS_VOLUME
        staying = (pod for pod in self.pods if not (has_finished(pod) or pod.is_terminating))
        reasons = ((pod, _anchor(pod, self._budgets_of(pod))) for pod in staying)
        return next((f"the pod {'/'.join(pod.key)} {reason}" for pod, reason in reasons if reason), "")

    def is_within_budgets(self) -> bool:
        return all(budget.status.disruptions_allowed > 0 for pod in self.movers for budget in self._budgets_of(pod))

    def _budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        near = (budget for budget in self.budgets if budget.metadata.namespace == pod.metadata.namespace)
        return [budget for budget in near if selectors.of(budget.spec.selector).matches(pod.metadata.labels)]


def _belongs_to_node(pod: Pod) -> bool:
    return bool(pod.controlled_by and pod.controlled_by.kind in ("DaemonSet", "Node"))


def _anchor(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> str:
    notes, owner = pod.metadata.annotations, pod.controlled_by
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


def homes_of(volume: PersistentVolume) -> list[str]:
    """For an index: the one host, if any, to which the volume is tied."""
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    terms = required.node_selector_terms if required else ()
    rules = (rule for term in terms for rule in (*term.match_expressions, *term.match_fields) if rule.operator == "In")
    hosts = {name for rule in rules if rule.key in ("kubernetes.io/hostname", "metadata.name") for name in rule.values}
    return list(hosts) if len(hosts) == 1 else []


async def unneeded(idle: Sequence[Tenancy], leaving: Iterable[Tenancy], rehearsal: Rehearsal) -> list[Tenancy]:
    """Of the idle, in order, those that could all go: their pods fit elsewhere, and no group is left too small."""
    found, needed, names, gone = [], set[str](), {each.name for each in idle}, Counter[str]()
    for tenancy in leaving:
        gone[tenancy.group.name] += 1
        needed |= _vacate(tenancy, rehearsal, names) or set()
    for tenancy in idle:
        await checkpoint()
        group = tenancy.group
        if tenancy.name in needed or group.size - len(group.missed_since) - gone[group.name] <= group.stated.min:
            continue
        if (destinations := _vacate(tenancy, rehearsal, names)) is not None:
            found.append(tenancy)
            needed |= destinations
            gone[group.name] += 1
    return found


def _vacate(tenancy: Tenancy, rehearsal: Rehearsal, rather_not: set[str]) -> set[str] | None:
    """Where its pods go. None, with all as it was, if one fits nowhere."""
    destinations = set()
    rehearsal.remove_node(tenancy.name)
    for pod in tenancy.movers:
        if not (found := rehearsal.find_room(pod, rather_not)):
            rehearsal.restore_node(tenancy.node)
            for each in tenancy.movers:
                rehearsal.put(each, tenancy.name)
            return None
        rehearsal.put(pod, found)
        destinations.add(found)
    return destinations
