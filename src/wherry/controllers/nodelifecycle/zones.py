"""Limits how fast the lost nodes of each zone have their pods evicted.

When many nodes fall silent at once the fault is more likely in the network, and evicting would only do harm.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from wherry.api.types.core import Node
from wherry.frozen import Frozen

Zone = tuple[str, str]
_FEWEST_UNHEALTHY = 3
_LONGEST_INTERVAL = 2**32  # Keeps a node's turn inside the calendar.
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


class EvictionRates(Frozen):
    """How many lost nodes of a zone may be tainted in a second. The fields are upstream's flags."""

    node_eviction_rate: float = 0.1
    secondary_node_eviction_rate: float = 0.01
    large_cluster_size_threshold: int = 50
    unhealthy_zone_threshold: float = 0.55

    def interval(self, zone: ZoneHealth) -> timedelta | None:
        """Return the time between the evictions of two nodes, or None if there are to be none."""
        size = zone.ready + zone.not_ready
        is_unhealthy = zone.not_ready >= _FEWEST_UNHEALTHY and zone.not_ready / size >= self.unhealthy_zone_threshold
        rate = self.node_eviction_rate
        if is_unhealthy and zone.ready:  # A zone that is wholly lost has its pods moved to the others, as usual.
            rate = self.secondary_node_eviction_rate if size > self.large_cluster_size_threshold else 0
        return timedelta(seconds=min(1 / rate, _LONGEST_INTERVAL)) if rate > 0 else None


def health_by_zone(nodes: Iterable[tuple[Node, bool]]) -> dict[Zone, ZoneHealth]:
    """Count the ready and the unready nodes of each zone. Each node comes paired with whether it is ready."""
    zones: dict[Zone, ZoneHealth] = {}
    for node, is_ready in nodes:
        if counts_for_its_zone(node):
            health = zones.setdefault(zone_of(node), ZoneHealth())
            health.ready += is_ready
            health.not_ready += not is_ready
    return zones


def is_fully_disrupted(zones: Mapping[Zone, ZoneHealth]) -> bool:
    return bool(zones) and not any(health.ready for health in zones.values())
