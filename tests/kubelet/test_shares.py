"""How a node shares out what it has, and whom it evicts when that is too little."""

from wherry.api.codecs import json
from wherry.api.quantity import Quantity
from wherry.api.types.core import NodeSystemInfo, Pod
from wherry.kubelet.container.runtime import MachineInfo
from wherry.kubelet.container_manager import class_limits
from wherry.kubelet.eviction import PodUsage, pod_to_evict
from wherry.kubelet.node_status import allocatable_of
from wherry.kubelet.settings import NodeSettings


def pod(name, memory, priority=0, qos_class="Burstable"):
    spec = {"priority": priority, "containers": [{"name": "main", "resources": {"requests": {"memory": str(memory)}}}]}
    return json.from_plain({"metadata": {"name": name}, "spec": spec, "status": {"qosClass": qos_class}}, Pod)


def test_eviction_goes_by_excess_then_priority_and_spares_critical_pods():
    uses = [
        PodUsage(pod("critical", 0, priority=2 * 10**9), {"memory": 9000}),
        PodUsage(pod("within", 1000, priority=-5), {"memory": 900}),
        PodUsage(pod("important", 10, priority=5), {"memory": 5000}),
        PodUsage(pod("slightly-over", 500), {"memory": 510}),
        PodUsage(pod("far-over", 10), {"memory": 400}),
    ]
    order = []
    while chosen := pod_to_evict("memory", uses):
        order.append(chosen.metadata.name)
        uses = [use for use in uses if use.pod is not chosen]
    assert order == ["far-over", "slightly-over", "important", "within"]


def test_what_is_reserved_is_not_allocatable():
    settings = NodeSettings(
        name="node", system_reserved={"memory": "1Gi"}, kube_reserved={"memory": "512Mi", "cpu": "9"}
    )
    capacity = {"cpu": Quantity.of(2), "memory": Quantity.parse("4Gi")}
    machine = MachineInfo(
        ips=(), capacity=capacity, withheld={"memory": Quantity.parse("512Mi")}, info=NodeSystemInfo()
    )
    left = {name: str(amount) for name, amount in allocatable_of(settings, machine).items()}
    assert left == {"cpu": "0", "memory": "2Gi", "pods": "110"}


def test_qos_reserved_keeps_memory_from_the_lower_classes():
    pods = [pod("first", 400, qos_class="Guaranteed"), pod("second", 200)]
    settings = NodeSettings(name="node", qos_reserved={"memory": "50%"})
    limits = class_limits("/all", pods, {"cpu": Quantity.of(2), "memory": Quantity.of(1000)}, settings)
    assert {group: each.memory for group, each in limits.items()} == {
        "/all": 1000,
        "/all/burstable": 800,
        "/all/besteffort": 700,
    }
