"""Allocates a pod CIDR to each node that has none. The Nodes themselves are the record of what is taken."""

from collections.abc import Iterator, Sequence
from functools import partial

from wherry.api.types.core import Node
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kinds.addresses import Network, parse_cidr

_PREFIXES = {4: 24, 6: 64}  # Of a node's block, by the version of IP.


def _blocks(ranges: Sequence[Network], node: Node) -> Iterator[Network | None]:
    """Yield the blocks of the cluster's CIDRs that the node's pod CIDRs overlap, or None if it has no pod CIDR."""
    if not node.spec.pod_cidrs:
        yield None
    for network in filter(None, map(parse_cidr, node.spec.pod_cidrs)):
        for pods in (each for each in ranges if each.version == network.version and each.overlaps(network)):
            inside = network if network.prefixlen >= pods.prefixlen else pods
            prefix = _PREFIXES[pods.version]
            yield from (
                inside.subnets(new_prefix=prefix)
                if inside.prefixlen <= prefix
                else [inside.supernet(new_prefix=prefix)]
            )


class NodeIpamController(Controller[Node]):
    name = "node-controller"
    event_source = "cidrAllocator"

    def __init__(self, context: Context, ranges: Sequence[Network]) -> None:
        """Start the controller, with the cluster's CIDR of each IP family."""
        super().__init__(context, Node, workers=1)
        self._ranges = ranges
        self._by_block = self.objects.index(partial(_blocks, ranges))

    async def reconcile(self, node: Node) -> None:
        if node.spec.pod_cidrs or node.is_terminating:
            return
        found = []
        for pods in self._ranges:
            prefix = _PREFIXES[pods.version]
            free = next((block for block in pods.subnets(new_prefix=prefix) if block not in self._by_block), None)
            if not free:
                remedy = "A cluster made with a higher network.expected-nodes has more"
                self.events.warn(node, "CIDRNotAvailable", f"Every /{prefix} of {pods} is taken. {remedy}")
                return
            found.append(str(free))
        spec = node.spec.replace(pod_cidr=found[0], pod_cidrs=tuple(found))
        await self.client.patch_from(node, node.replace(spec=spec))

    async def reconcile_absent(self, key: Key) -> None:
        for waiting in self._by_block[None]:
            self.queue.add(waiting.key)
