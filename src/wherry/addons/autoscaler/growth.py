"""Decides which groups grow, and by how much."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from wherry.addons.autoscaler.groups import Group
from wherry.addons.autoscaler.rehearsal import Rehearsal
from wherry.api import conditions
from wherry.api.pods import is_active
from wherry.api.types.core import Node, Pod
from wherry.clock import checkpoint

_EXPENDABLE_BELOW = -10


@dataclass
class Growth:
    added: Counter[str] = field(default_factory=Counter)  # By group, as are the pods that it is for.
    pods: dict[str, list[Pod]] = field(default_factory=dict)
    hopeless: list[tuple[Pod, str]] = field(default_factory=list)


def needs_room(pod: Pod) -> bool:
    """One that has been promised room by preemption does not."""
    scheduled = conditions.find(pod.status.conditions, "PodScheduled")
    if pod.spec.node_name or not scheduled or scheduled.reason != "Unschedulable":
        return False
    return is_active(pod) and not pod.status.nominated_node_name and (pod.spec.priority or 0) >= _EXPENDABLE_BELOW


def _cost(template: Node) -> tuple[float, ...]:
    """A machine with devices is the last resort of a pod that can do without."""
    room = template.status.allocatable
    return any("/" in name for name in room), float(room.get("cpu", 0)), float(room.get("memory", 0))


async def plan(groups: Sequence[Group], pending: Iterable[Pod], rehearsal: Rehearsal) -> Growth:
    """Pods first take the room that is there or on its way, so that nothing is asked for twice."""
    growth, planned = Growth(), dict[str, str]()
    costs = {group.name: _cost(group.template("")) for group in groups}

    def size(group: Group) -> int:
        return group.size + growth.added[group.name]

    def add(group: Group, pod: Pod | None) -> str | None:
        name = f"{group.name}:{size(group)}"  # No Node can have such a name.
        rehearsal.add_node(group.template(name))
        if pod and rehearsal.find_room(pod) != name:
            rehearsal.remove_node(name)
            return None
        growth.added[group.name] += 1
        planned[name] = group.name
        return name

    for group in groups:
        for member in group.coming:
            if node := group.nodes.get(member):
                rehearsal.remove_node(node.metadata.name)
            rehearsal.add_node(group.template(f"{group.name}:coming:{member}"))
        while not group.resting_until and size(group) < group.stated.min:
            add(group, None)
    for pod in sorted(pending, key=lambda pod: (-(pod.spec.priority or 0), pod.key)):
        await checkpoint()
        found, obstacles = rehearsal.find_room(pod), []
        for group in () if found else sorted(groups, key=lambda group: (costs[group.name], size(group), group.name)):
            if group.resting_until:
                obstacles.append(f"{group.name} has lately failed to grow")
            elif size(group) >= group.stated.max:
                obstacles.append(f"{group.name} is at its max")
            elif found := add(group, pod):
                break
            else:
                obstacles.append(f"it would not fit a new node of {group.name}")
        if not found:
            growth.hopeless.append((pod, "; ".join(obstacles) or "there is no node group"))
            continue
        rehearsal.put(pod, found)
        if found in planned:
            growth.pods.setdefault(planned[found], []).append(pod)
    return growth
