"""Allocates a pod CIDR to each node that has none. The Nodes themselves are the record of what is taken."""

from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Network

from wherry.api.types.core import Node
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kinds.addresses import parse_cidr

_PREFIX = 24


def _blocks(pods: IPv4Network, node: Node) -> Iterator[IPv4Network | None]:
    """Yield the blocks of the cluster's CIDR that the node's pod CIDRs overlap, or None if it has no pod CIDR."""
    if not node.spec.pod_cidrs:
        yield None
    for network in map(parse_cidr, node.spec.pod_cidrs):
        if isinstance(network, IPv4Network) and network.overlaps(pods):
            inside = network if network.subnet_of(pods) else pods
            yield from (
                inside.subnets(new_prefix=_PREFIX)
                if inside.prefixlen <= _PREFIX
                else [inside.supernet(new_prefix=_PREFIX)]
            )


class NodeIpamController(Controller[Node]):
    name = "node-controller"

    def __init__(self, context: Context, pods: IPv4Network) -> None:
        super().__init__(context, Node, workers=1)
        self._pods = pods
        self._by_block = self.objects.index(partial(_blocks, pods))

    async def reconcile(self, node: Node) -> None:
        if node.spec.pod_cidrs or node.is_terminating:
            return
        free = next(
            (str(block) for block in self._pods.subnets(new_prefix=_PREFIX) if block not in self._by_block), None
        )
        if free:
            await self.client.patch_from(node, node.replace(spec=node.spec.replace(pod_cidr=free, pod_cidrs=(free,))))
        else:
            remedy = "A cluster made with a higher network.expected-nodes has more"
            self.events.warn(node, "CIDRNotAvailable", f"Every /{_PREFIX} of {self._pods} is taken. {remedy}")

    async def reconcile_absent(self, key: Key) -> None:
        for waiting in self._by_block[None]:
            self.queue.add(waiting.key)
