"""Keeps running totals over a DaemonSet's nodes, so that a change on one node recounts that node alone."""

from collections import Counter
from datetime import datetime
from itertools import islice

from wherry.api.counts import scaled
from wherry.api.types.apps import DaemonSet, DaemonSetStatus
from wherry.api.types.core import Pod
from wherry.controllers.daemonset.node_state import DaemonSetGeneration, NodeFlag, NodeState
from wherry.controllers.util.pods import MOST_AT_ONCE


class StatusCounts:
    def __init__(self, daemon: DaemonSetGeneration) -> None:
        self.daemon = daemon
        self.changed: dict[str, None] = {}  # The nodes to look at again.
        self.due: dict[str, datetime] = {}
        self.revisions: Counter[str] = Counter()
        self._states: dict[str, NodeState] = {}
        self._with: dict[NodeFlag, dict[str, NodeState]] = {flag: {} for flag in NodeFlag}

    def put(self, node: str, state: NodeState) -> None:
        old = self._states.pop(node, None) or NodeState()
        for flag in old.flags:
            del self._with[flag][node]
        for flag in state.flags:
            self._with[flag][node] = state
        self.revisions += Counter(state.revisions)
        self.revisions -= Counter(old.revisions)
        self.due.pop(node, None)
        if state.due:
            self.due[node] = state.due
        if state.flags or state.revisions:
            self._states[node] = state

    def count(self, flag: NodeFlag) -> int:
        return len(self._with[flag])

    def having(self, flag: NodeFlag, most: int = MOST_AT_ONCE) -> dict[str, NodeState]:
        return dict(islice(self._with[flag].items(), max(min(most, MOST_AT_ONCE), 0)))

    def _to_update(self) -> dict[str, NodeState]:
        """Return the nodes to update now: all whose old pod is unavailable, and others as the strategy allows."""
        rolling_update = self.daemon.rolling_update
        desired = self.count(NodeFlag.DESIRED)
        if not rolling_update:
            return {}
        if self.daemon.surges:
            allowed = rolling_update.max_surge
            under_way = self.count(NodeFlag.SURGING)
        else:
            allowed = rolling_update.max_unavailable
            under_way = self.count(NodeFlag.UNAVAILABLE)
        room = max(scaled(allowed, desired, round_up=True), min(desired, 1)) - under_way
        return self.having(NodeFlag.OLD_AND_BROKEN) | self.having(NodeFlag.OLD_AND_SERVING, room)

    def _without_successor(self) -> dict[str, NodeState]:
        """Return the nodes whose old pod goes though it gets no successor, since enough others serve."""
        assert self.daemon.rolling_update
        desired = self.count(NodeFlag.DESIRED)
        if not scaled(self.daemon.rolling_update.max_surge, desired, round_up=True):  # It is a percentage of none.
            return {}
        return self.having(NodeFlag.OLD_AND_UNWANTED, self.count(NodeFlag.SERVING) - desired)

    def manage(self) -> tuple[list[Pod], list[Pod]]:
        """Return the pods to delete and to create so that each eligible node has one, of whatever revision."""
        surplus = [pod for state in self.having(NodeFlag.HAS_SURPLUS).values() for pod in state.surplus]
        return surplus, list(map(self.daemon.pod_for, self.having(NodeFlag.NEEDS_POD)))

    def rollout(self) -> tuple[list[Pod], list[Pod]]:
        """Return the pods to delete and to create for the next step of a rolling update."""
        replaced = self._to_update()
        created = []
        if self.daemon.surges:
            created = list(map(self.daemon.pod_for, replaced))
            replaced = self._without_successor()
        return [state.outdated for state in replaced.values() if state.outdated], created

    def status(self, daemon_set: DaemonSet) -> DaemonSetStatus:
        return daemon_set.status.replace(
            observed_generation=daemon_set.metadata.generation,
            desired_number_scheduled=self.count(NodeFlag.DESIRED),
            current_number_scheduled=self.count(NodeFlag.SCHEDULED),
            number_misscheduled=self.count(NodeFlag.MISSCHEDULED),
            number_ready=self.count(NodeFlag.READY),
            updated_number_scheduled=self.count(NodeFlag.UPDATED),
            number_available=self.count(NodeFlag.AVAILABLE),
            number_unavailable=self.count(NodeFlag.DESIRED) - self.count(NodeFlag.AVAILABLE),
        )
