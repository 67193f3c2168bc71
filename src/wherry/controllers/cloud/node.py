"""Initialises each Node from its cloud instance, keeps its addresses current, and deletes it with the instance."""

from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.types.core import Node, NodeAddress
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.cloud import Instance, marks
from wherry.cloud.guard import Cloud, CloudFailure

_SOONEST = timedelta(seconds=5)
_LATEST = timedelta(minutes=5)


def initialised(node: Node, instance: Instance) -> Node:
    facts = {marks.ZONE: instance.zone, marks.REGION: instance.region, marks.INSTANCE_TYPE: instance.instance_type}
    node = node.with_metadata(labels={**node.metadata.labels, **{key: value for key, value in facts.items() if value}})
    node = node.replace(spec=node.spec.replace(provider_id=node.spec.provider_id or instance.provider_id))
    return marks.untainted(node, marks.UNINITIALIZED)


def addressed(node: Node, instance: Instance) -> Node:
    """Return the node with the instance's addresses. A type that the provider does not report stays as it is."""
    given = [NodeAddress(type=kind, address=each) for kind, found in instance.addresses.items() for each in found]
    addresses = (*given, *(each for each in node.status.addresses if each.type not in instance.addresses))
    is_same = set(addresses) == set(node.status.addresses)
    return node if is_same else node.replace(status=node.status.replace(addresses=addresses))


def next_check(node: Node, now: datetime) -> datetime:
    """Return when to ask the cloud about the node again: less often, the longer it has not been ready."""
    ready = conditions.find(node.status.conditions, "Ready")
    since = (ready and ready.last_transition_time) or node.metadata.creation_timestamp or now
    return now + min(max((now - since) / 4, _SOONEST), _LATEST)


def _lookup_inputs(node: Node) -> object:
    ready = conditions.find(node.status.conditions, "Ready")
    return node.metadata.uid, ready and ready.status, marks.taint_of(node, marks.UNINITIALIZED)


class CloudNodeController(Controller[Node]):
    """Reconciles the Nodes that have a provider ID or the `uninitialized` taint, and leaves the others alone."""

    name = "cloud-node-controller"

    def __init__(self, context: Context, cloud: Cloud) -> None:
        super().__init__(context, Node, workers=16)
        self._cloud = cloud
        self._asked: dict[Key, tuple[object, datetime | None]] = {}  # With which inputs, and when to ask again.

    async def reconcile_absent(self, key: Key) -> None:
        self._asked.pop(key, None)

    async def reconcile(self, node: Node) -> Requeue | None:
        if node.is_terminating or not (node.spec.provider_id or marks.taint_of(node, marks.UNINITIALIZED)):
            return None
        inputs, due = self._asked.get(node.key, (None, None))
        if inputs == _lookup_inputs(node) and (not due or due > self.clock.now()):
            return Requeue.at_first(due)
        try:
            instance = await self._cloud.instance(node)
        except CloudFailure as failure:
            self.events.warn(node, "InstanceLookupFailed", failure.message)
            raise
        # The answer took time, and a Node changes often.
        present = self.objects.get(node.metadata.name)
        if not present or _lookup_inputs(present) != _lookup_inputs(node):
            return None
        is_ready = conditions.is_true(node.status.conditions, "Ready")
        now = self.clock.now()
        if instance:
            node = await self._update(present, instance, is_ready=is_ready)
        elif is_ready:
            self.events.warn(node, "InstanceNotFound", "The node is ready, but the cloud provider does not know it")
        elif node.spec.provider_id or conditions.find(node.status.conditions, "Ready"):
            self.events.note(node, "DeletingNode", "The cloud provider no longer has this node's instance")
            await self.client.delete(present, if_unchanged=True)
            return None
        recheck = self._cloud.recheck
        due = (now + recheck if recheck else None) if is_ready and instance else next_check(node, now)
        self._asked[node.key] = _lookup_inputs(node), due
        return Requeue.at_first(due)

    async def _update(self, node: Node, instance: Instance, *, is_ready: bool) -> Node:
        node = await self.client.patch_from(node, addressed(node, instance), "status")
        is_new = marks.taint_of(node, marks.UNINITIALIZED)
        mark = marks.tainted if instance.is_shut_down and not is_ready else marks.untainted
        node = await self.client.patch_from(
            node, mark(initialised(node, instance) if is_new else node, marks.SHUT_DOWN)
        )
        if is_new:
            self.events.note(node, "Synced", f"The node is the instance {node.spec.provider_id}")
        return node
