"""What a cluster needs of the host's firewall."""

from collections.abc import Sequence
from typing import NamedTuple

from wherry.frozen import Frozen
from wherry.kinds.addresses import Address, Network


class Opening(NamedTuple):
    """Something on the host that pods must reach. What is left out matches anything."""

    protocol: str = ""
    port: int = 0
    address: Address | Network | None = None


class ClusterTraffic(Frozen):
    """Packets from these ranges may be forwarded. Of the host, they reach the openings and what a Service leads to."""

    ranges: Sequence[Network]
    openings: Sequence[Opening]

    def openings_for(self, source: Network) -> list[Opening]:
        return [each for each in self.openings if not each.address or each.address.version == source.version]
