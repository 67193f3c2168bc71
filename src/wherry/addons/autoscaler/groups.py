"""What is known of each node group: which members have registered, which are awaited, and whether it is in back-off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, NodeSpec, NodeStatus
from wherry.api.types.meta import ObjectMeta
from wherry.cloud import NodeGroup, marks

_USUAL_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_USUAL_CAPACITY = {"pods": "110", "ephemeral-storage": "100Gi"}
_NOT_YET = (
    marks.UNINITIALIZED,
    marks.STARTING,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
)
_MOST_DOUBLINGS = 3


def is_in_service(node: Node) -> bool:
    is_held_back = any(taint.key.startswith(_NOT_YET) for taint in node.spec.taints)
    return conditions.is_true(node.status.conditions, "Ready") and not is_held_back


@dataclass
class Group:
    stated: NodeGroup
    nodes: dict[str, Node] = field(default_factory=dict)  # By provider ID, as are the next two.
    arrived: set[str] = field(default_factory=set)
    missed_since: dict[str, datetime] = field(default_factory=dict)  # Those yet to arrive, or whose Node has gone.
    sample: Node | None = None  # The last member seen in service, with only the labels that all have had.
    failures: int = 0
    backoff_until: datetime | None = None

    @property
    def name(self) -> str:
        return self.stated.name

    @property
    def size(self) -> int:
        return len(self.stated.members)

    @property
    def coming(self) -> Sequence[str]:
        return [member for member in self.missed_since if member not in self.arrived]

    def update(self, stated: NodeGroup, nodes: Mapping[str, Node], now: datetime, timeout: timedelta) -> None:
        earlier = self.missed_since
        self.stated = stated
        self.missed_since = {}
        self.nodes = {member: nodes[member] for member in stated.members if member in nodes}
        self.arrived &= set(stated.members)
        for member in stated.members:
            node = self.nodes.get(member)
            if node and is_in_service(node):
                shared = node.metadata.labels.items() & (self.sample or node).metadata.labels.items()
                self.sample = node.with_metadata(labels=dict(shared))
                self.failures = 0 if member in earlier else self.failures
                self.arrived.add(member)
            elif node and member not in earlier and (node.metadata.creation_timestamp or now) + timeout <= now:
                self.arrived.add(member)  # It came before this process did, and has failed since.
            if not (node and member in self.arrived):
                self.missed_since[member] = earlier.get(member, now)
        if self.backoff_until and self.backoff_until <= now:
            self.backoff_until = None

    def fail(self, now: datetime, first_backoff: timedelta) -> None:
        if not self.backoff_until:
            self.backoff_until = now + first_backoff * 2 ** min(self.failures, _MOST_DOUBLINGS)
            self.failures += 1

    def template(self, name: str) -> Node:
        """Return a new member, as it will be once it is in service."""
        stated = self.stated
        sample = self.sample
        amounts = {key: Quantity.parse(amount) for key, amount in {**_USUAL_CAPACITY, **stated.capacity}.items()}
        learned = sample.metadata.labels if sample else {}
        return Node(
            metadata=ObjectMeta(
                name=name, labels={**_USUAL_LABELS, **learned, **stated.labels, "kubernetes.io/hostname": name}
            ),
            spec=NodeSpec(taints=tuple(map(marks.parse_taint, stated.taints))),
            status=NodeStatus(allocatable={**amounts, **(sample.status.allocatable if sample else {})}),
        )
