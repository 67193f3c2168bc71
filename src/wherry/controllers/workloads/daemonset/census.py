"""Running totals over a DaemonSet's nodes, so that a change on one node costs a look at that node alone."""

from collections import Counter
from datetime import datetime
from itertools import islice

from wherry.api.counts import scaled
from wherry.api.types.apps import DaemonSet, DaemonSetStatus
from wherry.api.types.core import Pod
from wherry.controllers.workloads.daemonset.sites import Daemon, Site, Trait
from wherry.controllers.workloads.pods import MOST_AT_ONCE


class Census:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.changed: dict[str, None] = {}  # The nodes to look at again.
        self.due: dict[str, datetime] = {}
        self.revisions: Counter[str] = Counter()
        self._sites: dict[str, Site] = {}
        self._with: dict[Trait, dict[str, Site]] = {trait: {} for trait in Trait}

    def put(self, node: str, site: Site) -> None:
        old = self._sites.pop(node, None) or Site()
        for trait in old.traits:
            del self._with[trait][node]
        for trait in site.traits:
            self._with[trait][node] = site
        self.revisions += Counter(site.revisions)
        self.revisions -= Counter(old.revisions)
        self.due.pop(node, None)
        if site.due:
            self.due[node] = site.due
        if site.traits or site.revisions:
            self._sites[node] = site

    def count(self, trait: Trait) -> int:
        return len(self._with[trait])

    def having(self, trait: Trait, most: int = MOST_AT_ONCE) -> dict[str, Site]:
        return dict(islice(self._with[trait].items(), max(min(most, MOST_AT_ONCE), 0)))

    def _to_update(self) -> dict[str, Site]:
        """A pod that serves nobody is replaced at once, and the others as the pace allows."""
        pace, desired = self.daemon.pace, self.count(Trait.DESIRED)
        if not pace:
            return {}
        if self.daemon.surges:
            allowed, under_way = pace.max_surge, self.count(Trait.SURGING)
        else:
            allowed, under_way = pace.max_unavailable, self.count(Trait.UNAVAILABLE)
        room = max(scaled(allowed, desired, round_up=True), 1) - under_way
        return self.having(Trait.OLD_AND_BROKEN) | self.having(Trait.OLD_AND_SERVING, room)

    def upkeep(self) -> tuple[list[Pod], list[Pod]]:
        """The pods to delete and to create so that each node has what it should, of whatever revision."""
        surplus = [pod for site in self.having(Trait.CROWDED).values() for pod in site.surplus]
        return surplus, list(map(self.daemon.pod_for, self.having(Trait.VACANT)))

    def rollout(self) -> tuple[list[Pod], list[Pod]]:
        """The pods to delete and to create for the next step of a rolling update."""
        replaced, created = self._to_update(), []
        if self.daemon.surges:  # An old pod that gets no successor goes once enough others serve.
            created = list(map(self.daemon.pod_for, replaced))
            replaced = self.having(Trait.OLD_AND_UNWANTED, self.count(Trait.SERVING) - self.count(Trait.DESIRED))
        return [site.outdated for site in replaced.values() if site.outdated], created

    def status(self, daemon_set: DaemonSet) -> DaemonSetStatus:
        return daemon_set.status.replace(
            observed_generation=daemon_set.metadata.generation,
            desired_number_scheduled=self.count(Trait.DESIRED),
            current_number_scheduled=self.count(Trait.SCHEDULED),
            number_misscheduled=self.count(Trait.MISSCHEDULED),
            number_ready=self.count(Trait.READY),
            updated_number_scheduled=self.count(Trait.UPDATED),
            number_available=self.count(Trait.AVAILABLE),
            number_unavailable=self.count(Trait.DESIRED) - self.count(Trait.AVAILABLE),
        )
