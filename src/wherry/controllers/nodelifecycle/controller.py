"""Notices a node that has stopped sending heartbeats, taints it, and marks its pods as not ready."""

from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.pods import is_ready, node_of
from wherry.api.types.coordination import Lease
from wherry.api.types.core import Node, NodeCondition, Pod, Taint
from wherry.api.types.objects import Key
from wherry.api.values import Time
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue, WorkQueue
from wherry.controllers.nodelifecycle import zones

LEASES = "kube-node-lease"
_GRACE_SECONDS, _STARTUP_GRACE_SECONDS = 50, 60
_EVICTING = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}


def readiness(node: Node) -> tuple[str]:
    ready = conditions.find(node.status.conditions, "Ready")
    return (ready.status if ready else "",)


def with_unknown_conditions(node: Node, now: datetime) -> Node:
    found = node.status.conditions
    for kind in ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure"):
        last = conditions.find(found, kind) or NodeCondition(
            type=kind, last_heartbeat_time=node.metadata.creation_timestamp
        )
        if last.status != "Unknown":
            reason = "NodeStatusUnknown" if last.status else "NodeStatusNeverUpdated"
            message = f"Kubelet {'stopped posting' if last.status else 'never posted'} node status."
            found = conditions.put(found, last.replace(status="Unknown", reason=reason, message=message), now)
    return node.replace(status=node.status.replace(conditions=found))


def eviction_taint(node: Node) -> str | None:
    """Return the key of the `NoExecute` taint that this controller has put on the node, if any."""
    return next((t.key for t in node.spec.taints if t.effect == "NoExecute" and t.key in _EVICTING.values()), None)


def _zone_inputs(node: Node | None) -> object:
    return node and (readiness(node), eviction_taint(node), zones.zone_of(node), zones.counts_for_its_zone(node))


def with_eviction_taint(node: Node, key: str | None, now: datetime) -> Node:
    """Return the node with this `NoExecute` taint, `not-ready` or `unreachable`, or with neither."""
    taints = tuple(
        t for t in node.spec.taints if t.effect != "NoExecute" or t.key == key or t.key not in _EVICTING.values()
    )
    if key and not any((taint.key, taint.effect) == (key, "NoExecute") for taint in taints):
        taints += (Taint(key=key, effect="NoExecute", time_added=Time.of(now)),)
    return node.replace(spec=node.spec.replace(taints=taints))


class NodeLifecycleController(Controller[Node]):
    """Times each heartbeat from when it was seen here, so that a node's own clock does not matter."""

    name = "node-controller"

    def __init__(self, context: Context, rates: zones.EvictionRates) -> None:
        super().__init__(context, Node)
        self._rates = rates
        self._leases = self.watches(
            Lease, lambda lease: [("", lease.metadata.name)] if lease.metadata.namespace == LEASES else []
        )
        self._pods = self.lister(Pod).index(node_of)
        self._by_readiness = self.objects.index(readiness)
        self._last_heard: dict[Key, tuple[object, datetime]] = {}
        self._last_evictions: dict[zones.Zone, datetime] = {}
        self._evictions: WorkQueue[None] = WorkQueue(context.tasks, self.name, self._taint_lost_nodes)
        self.objects.on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        is_any_lost = any(status in self._by_readiness for status in _EVICTING)
        if is_any_lost and _zone_inputs(old) != _zone_inputs(new):
            self._evictions.add(None)

    async def reconcile_absent(self, key: Key) -> None:
        self._last_heard.pop(key, None)

    async def reconcile(self, node: Node) -> Requeue | None:
        now = self.clock.now()
        due = self._deadline(node)
        if due <= now:
            if readiness(node) == ("True",):
                self.events.note(node, "NodeNotReady", f"Node {node.metadata.name} status is now: NodeNotReady")
            node = await self.client.patch_from(node, with_unknown_conditions(node, now), "status")
        (ready,) = readiness(node)
        if eviction_taint(node):  # Only the first taint waits for its turn.
            await self.client.patch_from(node, with_eviction_taint(node, _EVICTING.get(ready), now))
        for pod in filter(is_ready, self._pods[node.metadata.name]) if ready == "Unknown" else ():
            unready = tuple(
                c.replace(status="False", last_transition_time=Time.of(now)) if c.type == "Ready" else c
                for c in pod.status.conditions
            )
            with ignoring("NotFound"):
                await self.client.patch_from(pod, pod.replace(status=pod.status.replace(conditions=unready)), "status")
            self.events.warn(pod, "NodeNotReady", "Node is not ready")
        return Requeue(due) if due > now else None

    async def _taint_lost_nodes(self, _: None) -> Requeue | None:
        await self.objects.caught_up()
        await self._leases.caught_up()
        now = self.clock.now()
        # A node that is overdue counts as lost at once, or the first of many would be evicted before the rest showed.
        health = zones.health_by_zone(
            (node, readiness(node) == ("True",) and self._deadline(node) > now) for node in self.objects
        )
        lost = [(node, key) for status, key in _EVICTING.items() for node in self._by_readiness[status]]
        if zones.is_fully_disrupted(health):
            for node, _key in lost:
                await self.client.patch_from(node, with_eviction_taint(node, None, now))
            return None
        turns = []
        for node, key in lost:
            zone = zones.zone_of(node)
            interval = self._rates.interval(health.get(zone, zones.ZoneHealth()))
            if interval is None or eviction_taint(node):
                continue
            if (last := self._last_evictions.get(zone)) and last + interval > now:
                turns.append(last + interval)
                continue
            await self.client.patch_from(node, with_eviction_taint(node, key, now))
            self._last_evictions[zone] = now
        return Requeue.at_first(*turns)

    def _deadline(self, node: Node) -> datetime:
        lease = self._leases.get(node.metadata.name, LEASES)
        ready = conditions.find(node.status.conditions, "Ready")
        sign = lease and lease.spec, ready.last_heartbeat_time if ready else node.metadata.creation_timestamp
        if node.key not in self._last_heard or self._last_heard[node.key][0] != sign:
            self._last_heard[node.key] = sign, self.clock.now()
        promised = lease.spec.lease_duration_seconds if lease else None
        grace = _GRACE_SECONDS if ready else _STARTUP_GRACE_SECONDS
        return self._last_heard[node.key][1] + timedelta(seconds=max(grace, promised or 0))
