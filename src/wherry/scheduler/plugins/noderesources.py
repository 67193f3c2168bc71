"""Fits a pod's requests and host ports, as upstream's NodeResourcesFit and NodePorts do, and prefers empty nodes."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.api.types.resource import DeviceClass
from wherry.placement.ports import first_taken, host_ports
from wherry.scheduler.cache import NodeInfo, assumed_requests, pod_requests
from wherry.scheduler.framework import Handle, Plugin
from wherry.scheduler.plugins.dynamicresources import extended_resources


class NodeResourcesFit(Plugin):
    reads = (DeviceClass,)

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._demand = pod_requests(pod)
        self._device_classes = extended_resources.classes_for(pod, handle)
        self._ports = host_ports(pod)

    def filter(self, node_info: NodeInfo) -> list[str]:
        if self._ports and first_taken(self._ports, node_info.pods.values()):
            return ["node(s) didn't have free ports for the requested pod ports"]
        found = []
        taken = node_info.requested
        room = node_info.allocatable
        for name, amount in self._demand.items():
            if taken.get(name, 0) + amount > room.get(name, 0) and not self._is_from_devices(name, node_info):
                found.append("Too many pods" if name == "pods" else f"Insufficient {name}")
        return found

    def _is_from_devices(self, name: str, node_info: NodeInfo) -> bool:
        return name in extended_resources.from_devices(self.pod, self._device_classes, node_info)

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        """Prefer the least allocated node."""
        assumed_cpu, assumed_memory = assumed_requests(self.pod)
        more_cpu = self._demand.get("cpu", 0) + assumed_cpu
        more_memory = self._demand.get("memory", 0) + assumed_memory
        return [1 - (cpu + memory) / 2 for cpu, memory in _shares(node_infos, more_cpu, more_memory, with_assumed=True)]


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers the node whose CPU and memory would be allocated most evenly."""

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        demand = pod_requests(self.pod)
        cpu, memory = demand.get("cpu", 0), demand.get("memory", 0)
        if not (cpu or memory):
            return []
        with_pod = _balances(node_infos, cpu, memory)
        if self.handle.context.level.minor < 36:
            return with_pod
        return [(after - before) / 2 for after, before in zip(with_pod, _balances(node_infos, 0, 0), strict=True)]


def _balances(node_infos: Sequence[NodeInfo], more_cpu: int, more_memory: int) -> list[float]:
    return [1 - abs(cpu - memory) / 2 for cpu, memory in _shares(node_infos, more_cpu, more_memory)]


def _shares(
    node_infos: Sequence[NodeInfo], more_cpu: int, more_memory: int, *, with_assumed: bool = False
) -> list[tuple[float, float]]:
    """Return how much of each node's CPU and memory would be requested, from 0 to 1."""
    shares = []
    for node_info in node_infos:
        taken, room = node_info.requested, node_info.allocatable
        cpu: float = taken.get("cpu", 0) + more_cpu
        memory: float = taken.get("memory", 0) + more_memory
        if with_assumed:
            cpu += node_info.assumed_cpu
            memory += node_info.assumed_memory
        cpu /= room.get("cpu") or 1
        memory /= room.get("memory") or 1
        shares.append((cpu, memory) if cpu <= 1 and memory <= 1 else (min(cpu, 1), min(memory, 1)))
    return shares
