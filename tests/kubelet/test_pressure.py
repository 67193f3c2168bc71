"""Soft and hard thresholds, and the periods of a shutdown."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests import builders
from tests.kubelet.test_shares import pod
from wherry import AsyncCluster
from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod
from wherry.kubelet.configuration import ConfigurationError, overlaid
from wherry.kubelet.container_manager import class_limits, huge_page_limits, pod_huge_pages
from wherry.kubelet.eviction import SIGNALS, PodUsage, SignalObservation
from wherry.kubelet.eviction_manager import EvictionManager
from wherry.kubelet.settings import NodeSettings
from wherry.tasks import Tasks


def settings(**document):
    return overlaid(NodeSettings(name="a"), document, "kubelet.yaml")[0]


class Node:
    """It has three pods, and 1,000 process IDs."""

    def __init__(self, **document):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.pods = [pod(name, 0).with_metadata(uid=name) for name in ("a", "bb", "ccc")]
        self.ended = []
        self.manager = EvictionManager(
            self, settings(**document), Tasks(SimpleNamespace(now=lambda: self.now)), self, None
        )

    def active_pods(self):
        return self.pods

    def end(self, uid, failure):
        self.ended.append((uid, failure.grace_seconds))

    def levels(self):
        return dict.fromkeys(SIGNALS, SignalObservation(2**40, 2**40)) | {"pid.available": self.level}

    async def uses(self, pods):
        return [PodUsage(each, {"pids": len(each.metadata.name)}) for each in pods]

    async def at(self, second, free):
        """Return the evictions of one round."""
        self.now, self.level, self.ended = self.now.replace(second=second), SignalObservation(free, 1000), []
        await self.manager.synchronize()
        return self.ended


async def test_a_soft_threshold_evicts_gently_once_it_has_been_crossed_for_long_enough():
    soft = {"evictionSoft": {"pid.available": "20%"}, "evictionSoftGracePeriod": {"pid.available": "20s"}}
    node = Node(**soft, evictionMaxPodGracePeriod=15, evictionHard={"pid.available": "5%"})
    assert await node.at(0, free=100) == []
    assert [condition.type for condition in node.manager.pressures()] == ["PIDPressure"]
    assert await node.at(10, free=300) == []
    assert await node.at(20, free=100) == []
    assert await node.at(40, free=100) == [("ccc", 15)]
    assert await node.at(41, free=100) == []
    assert await node.at(42, free=10) == [("ccc", 0)]


async def test_eviction_goes_on_until_the_minimum_is_reclaimed():
    node = Node(evictionHard={"pid.available": "100"}, evictionMinimumReclaim={"pid.available": "200"})
    assert await node.at(0, free=150) == []
    assert await node.at(1, free=50) == [("ccc", 0)]
    node.pods.pop()
    assert await node.at(2, free=150) == [("bb", 0)]
    node.pods.pop()
    assert await node.at(3, free=300) == []


def test_reserved_process_ids_are_kept_from_pods():
    allocatable = {"cpu": Quantity.of(1), "memory": Quantity.of(1000)}
    reserved = settings(kubeReserved={"pid": "100"}, systemReserved={"pid": "50"})
    assert class_limits("/a", [], allocatable, reserved, 1000)["/a"].pids == 850


def test_a_container_gets_only_the_huge_pages_that_it_asks_for():
    asking = pod("a", 0)
    container = asking.spec.containers[0]
    container = container.replace(resources=container.resources.replace(limits={"hugepages-2Mi": Quantity.of(2**22)}))
    allocatable = {
        f"hugepages-{size}": Quantity.parse(has) for size, has in (("2Mi", "1Gi"), ("1Gi", "1Gi"), ("64Ki", "0"))
    }
    twice = asking.replace(spec=asking.spec.replace(containers=(container, container.replace(name="second"))))
    assert pod_huge_pages(twice, allocatable) == (("1GB", 0), ("2MB", 2**23))
    limits = huge_page_limits(asking, container, allocatable)
    assert {each.page_size: each.limit for each in limits} == {"1GB": 0, "2MB": 2**22}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"evictionSoft": {"memory.available": "1Gi"}}, "evictionSoftGracePeriod must have it too"),
        ({"shutdownGracePeriod": "10s", "shutdownGracePeriodCriticalPods": "20s"}, "cannot be longer"),
        ({"shutdownGracePeriod": "-1s"}, "not a duration"),
    ],
)
def test_settings_that_cannot_hold_are_refused(document, cause):
    with pytest.raises(ConfigurationError, match=cause):
        settings(**document)


async def test_a_shutdown_ends_pods_by_priority_and_kills_those_that_outlast_their_period():
    def ended(name):
        pod = cluster._plane.server.registry.peek(Pod, name, "default")
        return pod.status.phase == "Failed" and pod.status.container_statuses[0].state.terminated.exit_code

    async with AsyncCluster(nodes=1, virtual_time=True, seed=1) as cluster:
        nodes = cluster._plane.nodes
        periods = {"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "20s"}
        nodes.settings["node-1"] = overlaid(nodes.settings["node-1"], periods, "kubelet.yaml")[0]
        await cluster.node("node-1").stop()
        await cluster.node("node-1").start()
        cluster.image("app:*", stops_in=15)
        await cluster.apply([builders.pod("plain"), builders.pod("critical", priorityClassName="system-node-critical")])

        await cluster.settle()
        kubelet = nodes.kubelets["node-1"]
        shutdown = kubelet.tasks.spawn(kubelet.shut_down(), "shutdown")
        await cluster.advance(seconds=9)
        assert (ended("plain"), ended("critical")) == (False, False)
        await cluster.advance(seconds=2)
        assert (ended("plain"), shutdown.done()) == (137, False)
        await cluster.advance(seconds=15)
        critical = await cluster.get("pod", "critical")
        assert critical["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] != 137
        assert builders.condition(critical, "DisruptionTarget")["reason"] == "TerminationByKubelet"
        assert shutdown.done()
