"""Samples the use of CPU and memory, for the plots of nodes and workloads."""

import asyncio
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.objects import CustomObject, Resource
from wherry.client.base import Client
from wherry.dashboard.model import Model
from wherry.dashboard.rows import Row

_NODES = Resource("metrics.k8s.io", "v1beta1", "nodes", "NodeMetrics", False, CustomObject)
_PODS = Resource("metrics.k8s.io", "v1beta1", "pods", "PodMetrics", True, CustomObject)
_RESOURCES = ("cpu", "memory")
_PERIOD_SECONDS, _POINTS = 10, 90
_FIRST_POINTS = 2  # These come sooner, so that a page that has just opened has a line to show.


class Usage:
    """Keeps the last samples of each node, each pod and each owner of pods, by their UIDs."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._series: dict[str, dict[str, array[float]]] = {}
        self._taken = 0

    def of(self, uid: str) -> dict[str, list[float]] | None:
        """Return the samples of cores and of bytes, the oldest first."""
        series = self._series.get(uid)
        return {name: [round(point, 4) for point in points] for name, points in series.items()} if series else None

    def forget(self) -> None:
        self._series, self._taken = {}, 0

    def seconds_until_next(self) -> float:
        return 1 if self._taken < _FIRST_POINTS else _PERIOD_SECONDS

    async def sample(self, client: Client) -> bool:
        """Take one sample, and tell whether the plots have changed. What cannot be measured loses its plot."""
        measured = [*await _listed(client, _NODES, ""), *await _listed(client, _PODS, self._model.mirror.namespace)]
        rows = {(f"{row.kind}Metrics", row.namespace, row.name): row for row in self._model.rows.values()}
        totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in measured:
            amounts = _amounts(each)
            for uid in self._with_owners(rows.get((each.kind, *each.key))):
                totals[uid].update(amounts)
        had_any, self._taken = bool(self._series), self._taken + 1
        self._series = {uid: self._series.get(uid) or {name: array("f") for name in _RESOURCES} for uid in totals}
        for uid, series in self._series.items():
            for name, points in series.items():
                points.append(totals[uid][name])
                del points[:-_POINTS]
        return had_any or bool(totals)

    def _with_owners(self, row: Row | None) -> set[str]:
        uids: set[str] = set()
        while row and row.uid not in uids:
            uids.add(row.uid)
            row = self._model.rows.get(row.owner.uid) if row.owner and row.owner.kind != "Node" else None
        return uids


async def _listed(client: Client, resource: Resource[CustomObject], namespace: str) -> Sequence[CustomObject]:
    with suppress(ApiError, TimeoutError):  # Metrics are optional.
        async with asyncio.timeout(_PERIOD_SECONDS):
            return (await client.list(resource, namespace)).items
    return ()


def _amounts(measured: CustomObject) -> dict[str, float]:
    uses = [part.get("usage", {}) for part in measured.body.get("containers") or [measured.body]]
    return {name: sum(float(Quantity.parse(use[name])) for use in uses if name in use) for name in _RESOURCES}
