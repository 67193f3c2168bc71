"""The four parts of a provider. It has any of them, and each of its methods must be safe to repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Instance:
    """The machine behind a Node."""

    provider_id: str
    addresses: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By type, such as `InternalIP`.
    zone: str = ""
    region: str = ""
    instance_type: str = ""
    is_shut_down: bool = False


@dataclass(frozen=True, kw_only=True)
class NodeGroup:
    """Machines that are alike, and what the Node of a new one would look like."""

    name: str
    min: int = 0
    max: int
    members: Sequence[str] = ()  # Provider IDs, also of those that have only been asked for.
    capacity: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[str] = ()  # As in `gpu=true:NoSchedule`.


class Instances(Protocol):
    async def instance(self, node: dict[str, Any], /) -> Instance | None:
        """Describe the machine behind a Node.

        Return None only if it is gone for certain: its Node is then deleted. If in doubt, raise.
        """


class Routes(Protocol):
    async def routes(self) -> Mapping[str, str]:
        """Return, for each range that has a route, the name of the node that it leads to."""

    async def add_route(self, cidr: str, node: dict[str, Any], /) -> None: ...

    async def remove_route(self, cidr: str, /) -> None: ...


class LoadBalancers(Protocol):
    async def ensure_load_balancer(self, service: dict[str, Any], nodes: list[dict[str, Any]], /) -> Sequence[str]:
        """Make or update the Service's load balancer, and return its IP addresses or host names."""

    async def remove_load_balancer(self, service: dict[str, Any], /) -> None:
        """Remove the Service's load balancer, if it has one."""


class NodeGroups(Protocol):
    async def node_groups(self) -> Sequence[NodeGroup]: ...

    async def grow(self, group: str, size: int, /) -> None:
        """Ask for machines until the group has so many members. It need not wait for them."""

    async def remove_instance(self, group: str, provider_id: str, /) -> None:
        """Shrink the group by this member, if it still has it."""
