"""Judges the objects of the mirror by the rules of `why`, and keeps a row for each."""

import logging
from collections import Counter, defaultdict
from datetime import datetime

from wherry.api.pods import has_finished
from wherry.api.types.core import Event, Pod
from wherry.api.types.objects import Object
from wherry.client.base import Client
from wherry.clock import checkpoint
from wherry.dashboard.mirror import Mirror
from wherry.dashboard.rows import Row, row_of
from wherry.explain import why
from wherry.explain.inquiry import Inquiry, last_seen
from wherry.placement.resources import requests
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_OBJECTS_A_TURN = 100
_DEFINING = ("CustomResourceDefinition", "APIService")


class Model:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self.mirror = Mirror(client, tasks, self._note)
        self.has_new_kinds = False
        self.has_news = Signal(tasks)  # Set when there is something to judge.
        self._unjudged: set[str] = set()  # Namespaces. The empty one holds what belongs to none.
        self._by_namespace: dict[str, dict[str, Row]] = {}
        self._has_new_events = False
        self.rows: dict[str, Row] = {}  # By UID.
        self.events: list[tuple[str, Event]] = []  # With when each was last seen, the latest first.
        self.requested: defaultdict[str, Counter[str]] = defaultdict(Counter)  # What pods request, by node.

    def _note(self, obj: Object) -> None:
        self._unjudged.add(obj.metadata.namespace)
        self._has_new_events |= isinstance(obj, Event)
        self.has_new_kinds |= obj.kind in _DEFINING
        self.has_news.set()

    async def judge(self, now: datetime, *, everything: bool) -> bool:
        """Bring the rows up to date, and tell whether any has changed.

        A verdict can also hang on the time or on another namespace, so now and then it must judge `everything`.
        """
        namespaces = self._unjudged | (self._by_namespace.keys() if everything else set())
        self._unjudged = set()
        has_changed, self._has_new_events = self._has_new_events, False
        if has_changed:
            events = [(last_seen(event), event) for event in self.mirror.all(Event)]
            self.events = sorted(events, key=lambda entry: entry[0])[::-1]
        for namespace in namespaces:
            has_changed |= self._replace(namespace, await self._rows_of(namespace, why.for_verdicts(self.mirror, now)))
        return has_changed

    async def _rows_of(self, namespace: str, inquiry: Inquiry) -> dict[str, Row]:
        rows = {}
        for count, obj in enumerate(self.mirror.objects_in(namespace), 1):
            try:
                verdict = await inquiry.explain(obj)
                trouble = "" if verdict.healthy else verdict.reason
            except Exception:  # One odd object must not take the whole page down.
                log.exception("%s %s cannot be judged", obj.kind, "/".join(obj.key))
                trouble = "Unknown"
            known = self.rows.get(obj.metadata.uid)
            is_same = known and known.object is obj and known.trouble == trouble
            rows[obj.metadata.uid] = known if known and is_same else row_of(obj, trouble)
            if not count % _OBJECTS_A_TURN:
                await checkpoint()
        return rows

    def _replace(self, namespace: str, rows: dict[str, Row]) -> bool:
        before = self._by_namespace.pop(namespace, {})
        if rows:
            self._by_namespace[namespace] = rows
        gone = [row for uid, row in before.items() if rows.get(uid) is not row]
        come = [row for uid, row in rows.items() if before.get(uid) is not row]
        for row in gone:
            del self.rows[row.uid]
        self.rows |= {row.uid: row for row in come}
        for changed, tally in ((gone, Counter.subtract), (come, Counter.update)):
            for pod in (row.object for row in changed):
                if isinstance(pod, Pod) and pod.spec.node_name and not has_finished(pod):
                    tally(self.requested[pod.spec.node_name], requests(pod) | {"pods": 1000})
        return any(row.kind != "Lease" or row.trouble for row in (*gone, *come))

    def find(self, kind: str, namespace: str, name: str) -> list[Row]:
        """Return the rows of that name. Kinds of different groups can share theirs."""
        rows = self._by_namespace.get(namespace, {}).values()
        return [row for row in rows if (row.kind, row.name) == (kind, name)]
