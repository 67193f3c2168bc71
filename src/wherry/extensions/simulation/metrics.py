"""Serves `metrics.k8s.io` for simulated nodes, once a program has said what it uses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from wherry.addons import metrics
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Object
from wherry.api.values import Json, Time
from wherry.client.queue import WorkQueue
from wherry.kinds.kind import Kind
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient

if TYPE_CHECKING:
    from wherry.extensions.simulation.process import Process

_Amounts = Mapping[str, Quantity]


def _total(parts: Iterable[_Amounts]) -> Json:
    parts = list(parts)
    totals = {name: [part[name] for part in parts if name in part] or [Quantity()] for name in ("cpu", "memory")}
    return {name: str(sum(others, first)) for name, (first, *others) in totals.items()}


class SimulatedMetrics:
    def __init__(self, server: ApiServer, processes: "Mapping[str, Process]", *, is_wanted: bool) -> None:
        self._server, self._processes, self._is_wanted = server, processes, is_wanted
        self._is_served = False
        self._offers: WorkQueue[None] = WorkQueue(server.tasks, "simulated metrics", self._offer)

    def reported(self) -> None:
        if self._is_wanted and not self._is_served:
            self._is_served = True
            for kind, compute in ((metrics.NODES, self._of_nodes), (metrics.PODS, self._of_pods)):
                storage = self._server.registry.add(kind)
                storage.compute, storage.published = compute, metrics.SCHEMA
            self.renew_offer()

    def renew_offer(self) -> None:
        """Register the APIService again, which each start of the add-ons removes."""
        if self._is_served:
            self._offers.add(None)

    async def _offer(self, _: None) -> None:
        await metrics.install(LocalClient(self._server))

    def _running(self) -> Iterator[tuple[Pod, dict[str, _Amounts]]]:
        """Yield each running pod with its containers' usage. A container that has reported nothing uses nothing."""
        for pod in self._server.registry.peek_all(Pod):
            statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
            found = {each.name: self._processes.get(each.container_id) for each in statuses if each.state.running}
            if found:
                yield pod, {name: process.usage if process else {} for name, process in found.items()}

    def _described(self, kind: Kind[CustomObject], of: Object, **body: Json) -> CustomObject:
        now, meta = Time.of(self._server.clock.now()), of.metadata
        metadata = ObjectMeta(name=meta.name, namespace=meta.namespace, labels=meta.labels, creation_timestamp=now)
        return kind.resource.stamp(
            CustomObject(metadata=metadata, body={"timestamp": str(now), "window": "0s", **body})
        )

    async def _of_pods(self) -> list[CustomObject]:
        return [
            self._described(
                metrics.PODS, pod, containers=[{"name": name, "usage": _total([use])} for name, use in uses.items()]
            )
            for pod, uses in self._running()
        ]

    async def _of_nodes(self) -> list[CustomObject]:
        by_node: dict[str, list[_Amounts]] = {}
        for pod, uses in self._running():
            by_node.setdefault(pod.spec.node_name, []).extend(uses.values())
        return [
            self._described(metrics.NODES, node, usage=_total(by_node.get(node.metadata.name, ())))
            for node in self._server.registry.peek_all(Node)
        ]
