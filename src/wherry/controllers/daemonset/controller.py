"""Keeps one pod of a DaemonSet on each eligible node."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.apps import ControllerRevision, DaemonSet
from wherry.api.types.core import Node, Pod
from wherry.api.types.objects import Key
from wherry.backoff import back_off
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.daemonset.node_state import DaemonSetGeneration, NodeFlag, node_of
from wherry.controllers.daemonset.status_counts import StatusCounts
from wherry.controllers.util import pods
from wherry.controllers.util.history import REVISION, ControllerRevisionHistory

_LONGEST_BACK_OFF = 900
_FAILURES_EXPIRE_AFTER = timedelta(seconds=2 * _LONGEST_BACK_OFF)


class _Failures(NamedTuple):
    in_a_row: int
    next_try: datetime


def _owner_and_node(pod: Pod) -> list[tuple[str, str]]:
    owner = pod.controlled_by
    return [(owner.uid, node_of(pod))] if owner and owner.kind == "DaemonSet" else []


def _scheduling_inputs(node: Node | None) -> object:
    return node and (node.metadata.labels, node.spec.taints)


class DaemonSetController(ControllerRevisionHistory[DaemonSet]):
    name = "daemon-set-controller"
    event_source = "daemonset-controller"
    hash_label = REVISION
    longest_prefix = 242
    limit_counts_revisions_in_use = True

    def __init__(self, context: Context) -> None:
        super().__init__(context, DaemonSet)
        self._counts: dict[Key, StatusCounts] = {}
        self._unclaimed: set[Key] = set()  # Those that may have a pod to adopt or to let go.
        self._failures: dict[Key, dict[str, _Failures]] = {}
        self._by_owner_and_node = self.dependents.index(_owner_and_node)
        self._nodes = self.lister(Node)
        self._nodes.on_change(self._node_changed)
        self.dependents.on_change(self._pod_changed)

    def revision_label(self, revision: ControllerRevision) -> str:
        return revision.metadata.labels.get(REVISION) or revision.metadata.name.rpartition("-")[2][:63]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and _scheduling_inputs(old) != _scheduling_inputs(new):
            for key, counts in self._counts.items():
                counts.changed[node.metadata.name] = None
                daemon_set = self.objects.get(key[1], key[0])
                if new and daemon_set and self._calls_for_action(daemon_set, counts.daemon, new):
                    self.queue.add(key)

    def _calls_for_action(self, daemon_set: DaemonSet, daemon: DaemonSetGeneration, node: Node) -> bool:
        """Tell whether upstream wakes for this node. If not, the status stays until the DaemonSet or a pod changes."""
        is_wanted, may_stay = daemon.should_run(node)
        if not any(pod.spec.node_name for pod in self._by_owner_and_node[daemon_set.metadata.uid, node.metadata.name]):
            return is_wanted
        return not may_stay or daemon_set.status.number_misscheduled > 0

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            for key in filter(self._counts.__contains__, self.claimants(pod)):
                self._counts[key].changed[node_of(pod)] = None
                if not pod.controlled_by or (old and new and old.metadata.labels != new.metadata.labels):
                    self._unclaimed.add(key)

    async def reconcile_absent(self, key: Key) -> None:
        self._counts.pop(key, None)
        self._failures.pop(key, None)
        self._unclaimed.discard(key)

    async def reconcile(self, daemon_set: DaemonSet) -> Requeue | None:
        if daemon_set.is_terminating:
            return None
        history = await self.history(daemon_set)
        counts = await self._update_counts(DaemonSetGeneration(daemon_set, self.revision_label(history[-1])))
        await self.client.patch_from(daemon_set, daemon_set.replace(status=counts.status(daemon_set)), "status")
        ended, retries = self._ended(daemon_set, counts)
        await pods.delete(self, daemon_set, ended)
        # A rollout gets no further while a pod that is missing is refused.
        for to_delete, to_create in (counts.manage(), counts.rollout()):
            await pods.delete(self, daemon_set, to_delete)
            await pods.create(self, daemon_set, to_create)
        await self.prune(daemon_set, history, counts.revisions)
        return Requeue.at_first(*retries, *counts.due.values())

    async def _update_counts(self, daemon: DaemonSetGeneration) -> StatusCounts:
        """Recount the nodes that have changed, or every node if the DaemonSet itself has."""
        daemon_set, key, uid = daemon.daemon_set, daemon.daemon_set.key, daemon.daemon_set.metadata.uid
        counts = self._counts.get(key)
        if not counts or counts.daemon.identity != daemon.identity:
            counts = self._counts[key] = StatusCounts(daemon)
            names = (node.metadata.name for node in self._nodes)
            counts.changed = dict.fromkeys([*names, *map(node_of, self.dependents.owned_by(uid))])
            self._unclaimed.add(key)
        if key in self._unclaimed:
            await self._claim_pods(daemon_set)
        now = self.clock.now()
        for node in [*counts.changed, *(node for node, due in counts.due.items() if due <= now)]:
            present = [pod for pod in self._by_owner_and_node[uid, node] if pod.metadata.namespace == key[0]]
            counts.put(node, counts.daemon.node_state(self._nodes.get(node), present, now))
        counts.changed.clear()
        return counts

    async def _claim_pods(self, daemon_set: DaemonSet) -> None:
        self._unclaimed.discard(daemon_set.key)  # First, since another orphan may turn up meanwhile.
        try:
            await self.claim(daemon_set)
            await self.dependents.caught_up()
        except ApiError:
            self._unclaimed.add(daemon_set.key)
            raise

    def _ended(self, daemon_set: DaemonSet, counts: StatusCounts) -> tuple[list[Pod], list[datetime]]:
        """Return the ended pods to replace now, and when the back-off of the others runs out."""
        now = self.clock.now()
        ended = list[Pod]()
        retries = []
        for node, state in counts.having(NodeFlag.ENDED).items():
            failures = self._failures.setdefault(daemon_set.key, {})
            in_a_row, next_try = failures.get(node, (0, now))
            if next_try > now:
                retries.append(next_try)
                continue
            in_a_row = 1 if now - next_try > _FAILURES_EXPIRE_AFTER else in_a_row + 1
            delay = back_off(in_a_row + 1, first=1, longest=_LONGEST_BACK_OFF)
            failures[node] = _Failures(in_a_row, now + timedelta(seconds=delay))
            ended += state.ended
            for pod in state.ended:
                record = self.events.warn if pod.status.phase == "Failed" else self.events.note
                record(daemon_set, f"{pod.status.phase}DaemonPod", f"Replacing pod {pod.metadata.name} on node {node}")
        return ended, retries
