"""How fast the lost nodes of each zone may have their pods evicted.

When many nodes fall silent at once the fault is more likely in the network, and evicting would only do harm.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from wherry.api.types.core import Node

Zone = tuple[str, str]
USUAL_INTERVAL = timedelta(seconds=10)  # Upstream's --node-eviction-rate of 0.1.
_SECONDARY_INTERVAL = timedelta(seconds=100)  # Its --secondary-node-eviction-rate of 0.01.
_LARGE_ZONE = 50
_UNHEALTHY_SHARE, _FEWEST_UNHEALTHY = 0.55, 3
_EXCLUDED = "node.kubernetes.io/exclude-disruption"


def zone_of(node: Node) -> Zone:
    labels = node.metadata.labels
    region, zone = (
        labels.get(f"failure-domain.beta.kubernetes.io/{level}", labels.get(f"topology.kubernetes.io/{level}", ""))
        for level in ("region", "zone")
    )
    return region, zone


def counts_for_its_zone(node: Node) -> bool:
    return _EXCLUDED not in node.metadata.labels


@dataclass
class ZoneHealth:
    ready: int = 0
    not_ready: int = 0

    @property
    def interval(self) -> timedelta | None:
        """The time between the evictions of two nodes, or None if there are to be none."""
        size = self.ready + self.not_ready
        is_unhealthy = self.not_ready >= _FEWEST_UNHEALTHY and self.not_ready / size >= _UNHEALTHY_SHARE
        if not is_unhealthy or not self.ready:  # A zone that is wholly lost has its pods moved to the others.
            return USUAL_INTERVAL
        return _SECONDARY_INTERVAL if size > _LARGE_ZONE else None


def health_by_zone(nodes: Iterable[tuple[Node, bool]]) -> dict[Zone, ZoneHealth]:
    """Count the nodes, each of which comes with whether it is ready."""
    zones: dict[Zone, ZoneHealth] = {}
    for node, is_ready in nodes:
        if counts_for_its_zone(node):
            health = zones.setdefault(zone_of(node), ZoneHealth())
            health.ready += is_ready
            health.not_ready += not is_ready
    return zones


def is_fully_disrupted(zones: Mapping[Zone, ZoneHealth]) -> bool:
    return bool(zones) and not any(health.ready for health in zones.values())
