"""Gives each node's pod CIDR a route in the cloud's network."""

from collections.abc import Iterable, Mapping, Sequence

from wherry.api import conditions
from wherry.api.types.core import Node, NodeCondition
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.cloud.guard import Cloud, CloudFailure
from wherry.kinds.addresses import Network, parse_cidr

_AT_ONCE = 16
_ROUTED = NodeCondition(type="NetworkUnavailable", status="False", reason="RouteCreated", message="it has its route")
_UNROUTED = NodeCondition(type="NetworkUnavailable", status="True", reason="NoRouteCreated", message="it has no route")


def _is_inside(cidr: str, pods: Sequence[Network]) -> bool:
    network = parse_cidr(cidr)
    return any(network and network[0] in each and network[-1] in each for each in pods)


def stale(present: Mapping[str, str], nodes: Iterable[Node], pods: Sequence[Network]) -> list[str]:
    """Return the routes to delete. One outside the cluster's CIDR is someone else's, unless a node has that CIDR."""
    wanted = {cidr: node.metadata.name for node in nodes for cidr in node.spec.pod_cidrs}
    return [
        cidr for cidr, to in present.items() if wanted.get(cidr) != to and (cidr in wanted or _is_inside(cidr, pods))
    ]


class RouteController:
    name = "route-controller"

    def __init__(self, context: Context, cloud: Cloud, pods: Sequence[Network]) -> None:
        self._context, self._cloud, self._pods = context, cloud, pods
        self._events = context.events(self.name)
        self._nodes = context.informers[Node]
        self._queue = WorkQueue(context.tasks, self.name, self._sync)
        self._nodes.on_change(self._changed)
        self._queue.add(None)

    def _changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new) or old.spec.pod_cidrs != new.spec.pod_cidrs:
            self._queue.add(None)

    async def _sync(self, _: None) -> Requeue | None:
        await self._nodes.caught_up()
        present = dict(await self._cloud.routes())
        failures = []
        nodes = [node for node in self._nodes if node.spec.pod_cidrs]
        for cidr in stale(present, nodes, self._pods):
            try:
                await self._cloud.remove_route(cidr)
                del present[cidr]
            except CloudFailure as failure:
                failures.append(failure)
        for start in range(0, len(nodes), _AT_ONCE):
            routing = (self._route(node, present) for node in nodes[start : start + _AT_ONCE])
            failures += filter(None, await self._context.tasks.gather(routing))
        if failures:
            raise failures[0]
        return Requeue(self._context.clock.now() + self._cloud.recheck) if self._cloud.recheck else None

    async def _route(self, node: Node, present: Mapping[str, str]) -> CloudFailure | None:
        failure = None
        try:
            for cidr in node.spec.pod_cidrs:
                if present.get(cidr) != node.metadata.name:
                    await self._cloud.add_route(cidr, node)
        except CloudFailure as error:
            self._events.warn(node, "FailedToCreateRoute", error.message)
            failure = error
        node = self._nodes.get(node.metadata.name) or node
        marked = conditions.put(node.status.conditions, _UNROUTED if failure else _ROUTED, self._context.clock.now())
        with ignoring("NotFound"):
            await self._context.client.patch_from(
                node, node.replace(status=node.status.replace(conditions=marked)), "status"
            )
        return failure
