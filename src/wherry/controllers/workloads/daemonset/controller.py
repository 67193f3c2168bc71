"""Keeps one pod of a DaemonSet on each node that suits it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.apps import ControllerRevision, DaemonSet
from wherry.api.types.core import Node, Pod
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.queue import Requeue, back_off
from wherry.controllers.workloads import pods
from wherry.controllers.workloads.daemonset.census import Census
from wherry.controllers.workloads.daemonset.sites import Daemon, Trait, node_of
from wherry.controllers.workloads.history import REVISION, Historian

_LONGEST_BACK_OFF = 900
_FORGIVEN_AFTER = timedelta(seconds=2 * _LONGEST_BACK_OFF)


class _Failures(NamedTuple):
    in_a_row: int
    next_try: datetime


def _post(pod: Pod) -> list[tuple[str, str]]:
    owner = pod.controlled_by
    return [(owner.uid, node_of(pod))] if owner and owner.kind == "DaemonSet" else []


def _suitability(node: Node | None) -> object:
    return node and (node.metadata.labels, node.spec.taints)


class DaemonSets(Historian[DaemonSet]):
    name = "daemon-set-controller"
    hash_label = REVISION
    longest_prefix = 242
    limit_counts_revisions_in_use = True

    def __init__(self, context: Context) -> None:
        super().__init__(context, DaemonSet)
        self._censuses: dict[Key, Census] = {}
        self._unclaimed: set[Key] = set()  # Those that may have a pod to adopt or to let go.
        self._failures: dict[Key, dict[str, _Failures]] = {}
        self._posted = self.dependents.index(_post)
        self._nodes = self.read(Node)
        self._nodes.on_change(self._node_changed)
        self.dependents.on_change(self._pod_changed)

    def mark(self, revision: ControllerRevision) -> str:
        return revision.metadata.labels.get(REVISION) or revision.metadata.name.rpartition("-")[2][:63]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and _suitability(old) != _suitability(new):
            for key, census in self._censuses.items():
                census.changed[node.metadata.name] = None
                self.queue.add(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            for key in filter(self._censuses.__contains__, self.claimants(pod)):
                self._censuses[key].changed[node_of(pod)] = None
                if not pod.controlled_by or (old and new and old.metadata.labels != new.metadata.labels):
                    self._unclaimed.add(key)

    async def reconcile_absent(self, key: Key) -> None:
        self._censuses.pop(key, None)
        self._failures.pop(key, None)
        self._unclaimed.discard(key)

    async def reconcile(self, daemon_set: DaemonSet) -> Requeue | None:
        if daemon_set.is_terminating:
            return None
        history = await self.history(daemon_set)
        census = await self._census(Daemon(daemon_set, self.mark(history[-1])))
        await self.client.change(daemon_set, daemon_set.replace(status=census.status(daemon_set)), "status")
        ended, retries = self._ended(daemon_set, census)
        await pods.delete(self, daemon_set, ended)
        # A rollout gets no further while a pod that is missing is refused.
        for to_delete, to_create in (census.upkeep(), census.rollout()):
            await pods.delete(self, daemon_set, to_delete)
            await pods.create(self, daemon_set, to_create)
        await self.prune(daemon_set, history, census.revisions)
        return Requeue.at_first(*retries, *census.due.values())

    async def _census(self, daemon: Daemon) -> Census:
        """Brought up to date. Only a change to the DaemonSet itself has every node looked at."""
        daemon_set, key, uid = daemon.daemon_set, daemon.daemon_set.key, daemon.daemon_set.metadata.uid
        census = self._censuses.get(key)
        if not census or census.daemon.identity != daemon.identity:
            census = self._censuses[key] = Census(daemon)
            names = (node.metadata.name for node in self._nodes)
            census.changed = dict.fromkeys([*names, *map(node_of, self.dependents.owned_by(uid))])
            self._unclaimed.add(key)
        if key in self._unclaimed:
            await self._claim_anew(daemon_set)
        now = self.clock.now()
        for node in [*census.changed, *(node for node, due in census.due.items() if due <= now)]:
            present = [pod for pod in self._posted[uid, node] if pod.metadata.namespace == key[0]]
            census.put(node, census.daemon.survey(self._nodes.get(node), present, now))
        census.changed.clear()
        return census

    async def _claim_anew(self, daemon_set: DaemonSet) -> None:
        self._unclaimed.discard(daemon_set.key)  # First, since another orphan may turn up meanwhile.
        try:
            await self.claim(daemon_set)
            await self.dependents.caught_up()
        except ApiError:
            self._unclaimed.add(daemon_set.key)
            raise

    def _ended(self, daemon_set: DaemonSet, census: Census) -> tuple[list[Pod], list[datetime]]:
        """The ended pods to replace now, and when the others' turns come: a node may refuse every pod that it gets."""
        now, ended, retries = self.clock.now(), list[Pod](), []
        for node, site in census.having(Trait.ENDED).items():
            failures = self._failures.setdefault(daemon_set.key, {})
            in_a_row, next_try = failures.get(node, (0, now))
            if next_try > now:
                retries.append(next_try)
                continue
            in_a_row = 1 if now - next_try > _FORGIVEN_AFTER else in_a_row + 1
            delay = back_off(in_a_row + 1, first=1, longest=_LONGEST_BACK_OFF)
            failures[node] = _Failures(in_a_row, now + timedelta(seconds=delay))
            ended += site.ended
            for pod in site.ended:
                record = self.events.warn if pod.status.phase == "Failed" else self.events.note
                record(daemon_set, f"{pod.status.phase}DaemonPod", f"Replacing pod {pod.metadata.name} on node {node}")
        return ended, retries
