"""`CopiedNodes`: simulated nodes that look as the source's do, and leave its pods as they are."""

import ipaddress
from collections.abc import Mapping, Sequence

from wherry.api import conditions
from wherry.api.pods import has_finished
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, Pod
from wherry.assembly.environment import Environment
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client.context import Context
from wherry.clock import checkpoint
from wherry.extensions.simulation.runtime import ProgrammedRuntime
from wherry.kubelet.container.runtime import MachineInfo
from wherry.kubelet.container.state import PodFailure
from wherry.kubelet.mirror_pods import mirrored_uid
from wherry.kubelet.settings import NodeSettings

_SPARE_RANGES = ipaddress.ip_network("100.64.0.0/10")  # For nodes whose pods have addresses from a cloud.
_SPARE_PREFIX = 22


class CopiedNodes(SimulatedNodes):
    def __init__(self, environment: Environment, nodes: Sequence[Node], pods: Sequence[Pod]) -> None:
        super().__init__(environment)
        self._nodes = {node.metadata.name: node for node in nodes}
        self._pods: dict[str, dict[str, Pod]] = {name: {} for name in self._nodes}  # By node and UID.
        for pod in pods:
            self._pods.get(pod.spec.node_name, {})[pod.metadata.uid] = pod
        self.settings = {node.metadata.name: _settings(node, number) for number, node in enumerate(nodes)}
        self.stopped = {node.metadata.name for node in nodes if _is_silent(node)}

    async def start(self) -> None:
        """Do not wait for the kubelets, since a policy of the source could keep one from ever being ready."""
        for name in self.settings:
            if name not in self.stopped:
                self._start(name)
                await checkpoint()

    def runtime_for(self, context: Context, settings: NodeSettings) -> ProgrammedRuntime:
        if node := self._nodes.get(settings.name):
            return _CopiedRuntime(context, settings, self._environment, node, self._pods[settings.name])
        return super().runtime_for(context, settings)


def _is_silent(node: Node) -> bool:
    ready = conditions.find(node.status.conditions, "Ready")
    return not ready or ready.status == "Unknown"


def _settings(node: Node, number: int) -> NodeSettings:
    addresses = (each.address for each in node.status.addresses if each.type == "InternalIP")
    size = 2 ** (32 - _SPARE_PREFIX)
    spare = f"{_SPARE_RANGES[number * size % _SPARE_RANGES.num_addresses]}/{_SPARE_PREFIX}"
    return NodeSettings(
        name=node.metadata.name,
        ip=next(addresses, ""),
        pod_cidr=",".join(node.spec.pod_cidrs) or node.spec.pod_cidr or spare,
        max_pods=_capacity(node).get("pods", Quantity()).value,
    )


def _capacity(node: Node) -> dict[str, Quantity]:
    capacity, allocatable = node.status.capacity, node.status.allocatable
    return {**capacity, **{name: max(amount, capacity.get(name, amount)) for name, amount in allocatable.items()}}


class _CopiedRuntime(ProgrammedRuntime):
    def __init__(
        self, context: Context, settings: NodeSettings, environment: Environment, node: Node, pods: Mapping[str, Pod]
    ) -> None:
        super().__init__(context, settings, environment.functions.programs)
        self._copied = pods
        status, capacity = node.status, _capacity(node)
        self._machine = MachineInfo(
            ips=self._machine.ips,
            capacity=capacity,
            withheld={name: amount - status.allocatable.get(name, Quantity()) for name, amount in capacity.items()},
            info=status.node_info,
            conditions=tuple(
                each.replace(last_heartbeat_time=None, last_transition_time=None) for each in status.conditions
            ),
            images=status.images,
            volumes_in_use=status.volumes_in_use,
            runtime_handlers=status.runtime_handlers,
            is_copied=True,
        )
        for pod in pods.values():
            if pod.status.pod_ip and not has_finished(pod):
                self.lease_addresses([each.ip for each in pod.status.pod_ips] or [pod.status.pod_ip])

    def refusal(self, pod: Pod) -> PodFailure | None:
        """The source's kubelet may allow what a default one refuses, such as an unsafe sysctl."""
        return None

    def leaves_alone(self, pod: Pod) -> bool:
        """A copied pod is taken over only when it changes. Or one that crashes in the source would be mended here."""
        copied = self._copied.get(pod.metadata.uid)
        if not copied or pod.is_terminating:
            return False
        return pod is copied or bool(mirrored_uid(pod)) or (pod.spec, pod.status) == (copied.spec, copied.status)
