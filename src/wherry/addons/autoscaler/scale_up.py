"""Decides which groups grow, and by how much."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from wherry.addons.autoscaler.groups import Group
from wherry.addons.autoscaler.snapshot import ClusterSnapshot
from wherry.api import conditions
from wherry.api.pods import is_active
from wherry.api.types.core import Node, Pod
from wherry.clock import checkpoint

_EXPENDABLE_BELOW = -10


@dataclass
class ScaleUpPlan:
    added: Counter[str] = field(default_factory=Counter)  # By group, as are the pods that it is for.
    pods: dict[str, list[Pod]] = field(default_factory=dict)
    unhelpable: list[tuple[Pod, str]] = field(default_factory=list)


def is_unschedulable(pod: Pod) -> bool:
    """Tell whether a pod needs a new node. One that has been promised room by preemption does not."""
    scheduled = conditions.find(pod.status.conditions, "PodScheduled")
    if pod.spec.node_name or not scheduled or scheduled.reason != "Unschedulable":
        return False
    return is_active(pod) and not pod.status.nominated_node_name and (pod.spec.priority or 0) >= _EXPENDABLE_BELOW


def _cost(template: Node) -> tuple[float, ...]:
    """Rank a group's machines by cost. A machine with devices is the last resort of a pod that can do without."""
    allocatable = template.status.allocatable
    return (
        any("/" in name for name in allocatable),
        float(allocatable.get("cpu", 0)),
        float(allocatable.get("memory", 0)),
    )


async def plan(groups: Sequence[Group], pending: Iterable[Pod], snapshot: ClusterSnapshot) -> ScaleUpPlan:
    """Plan a scale-up. Pods first take the room that is there or on its way, so that nothing is asked for twice."""
    result = ScaleUpPlan()
    planned = dict[str, str]()
    costs = {group.name: _cost(group.template("")) for group in groups}

    def size(group: Group) -> int:
        return group.size + result.added[group.name]

    def add(group: Group, pod: Pod | None) -> str | None:
        name = f"{group.name}:{size(group)}"  # No Node can have such a name.
        snapshot.add_node(group.template(name))
        if pod and snapshot.find_room(pod) != name:
            snapshot.remove_node(name)
            return None
        result.added[group.name] += 1
        planned[name] = group.name
        return name

    for group in groups:
        for member in group.coming:
            if node := group.nodes.get(member):
                snapshot.remove_node(node.metadata.name)
            snapshot.add_node(group.template(f"{group.name}:coming:{member}"))
        while not group.backoff_until and size(group) < group.stated.min:
            add(group, None)
    for pod in sorted(pending, key=lambda pod: (-(pod.spec.priority or 0), pod.key)):
        await checkpoint()
        found = snapshot.find_room(pod)
        problems = []
        options = [] if found else sorted(groups, key=lambda group: (costs[group.name], size(group), group.name))
        for group in options:
            if group.backoff_until:
                problems.append(f"{group.name} has lately failed to grow")
            elif size(group) >= group.stated.max:
                problems.append(f"{group.name} is at its max")
            elif found := add(group, pod):
                break
            else:
                problems.append(f"it would not fit a new node of {group.name}")
        if not found:
            result.unhelpable.append((pod, "; ".join(problems) or "there is no node group"))
            continue
        snapshot.put(pod, found)
        if found in planned:
            result.pods.setdefault(planned[found], []).append(pod)
    return result
