"""`wait` for several objects, and the clock that moves while someone waits."""

import sys
import time
from datetime import timedelta

import pytest

from tests.builders import deployment, names, nodes_of, pod
from wherry import AsyncCluster, Cluster


@pytest.fixture
def auto():
    with Cluster(nodes=2, virtual_time="auto", seed=1) as cluster:
        cluster.began = cluster.now
        cluster.image("app:*", starts_in=600, stops_in=20)
        yield cluster


@pytest.fixture
def core(auto):
    from kubernetes import client, config  # At the top, every worker would pay for it.

    with config.new_client_from_config(str(auto.kubeconfig)) as api:
        yield client.CoreV1Api(api)


def test_wait_takes_labels_and_a_count(cluster):
    cluster.apply([deployment("web", 3), pod("other")])
    assert len(cluster.wait("pods", labels="app=web", count=3, condition="Ready")) == 3
    assert len(cluster.wait("pods", condition="Ready")) == 4
    with pytest.raises(TimeoutError, match=r"(?s)2 pods in default with app=web, but there are 3.*call `advance`"):
        cluster.wait("pods", labels={"app": "web"}, count=2, timeout=0)
    with pytest.raises(TimeoutError, match=r"0 of 3 are as asked. Of web-\S+, it has no condition Done"):
        cluster.wait("pods", labels="app=web", condition="Done", timeout=0)
    with pytest.raises(TimeoutError, match="there are none"):
        cluster.wait("pods", labels="app=db", timeout=0)
    with pytest.raises(ValueError, match="either the name"):
        cluster.wait("pods", "other", count=1)

    cluster.delete("deployment", "web")
    assert cluster.wait("pods", labels="app=web", gone=True) == []


def test_the_clock_moves_only_as_far_as_a_wait_needs(auto):
    auto.apply(deployment("web", 2))
    auto.settle()
    assert auto.now == auto.began

    auto.wait("pods", labels="app=web", count=2, until=lambda each: each["status"]["phase"] == "Running")
    assert auto.now - auto.began == timedelta(seconds=600)
    auto.node("node-1").drain()
    assert (auto.now - auto.began, nodes_of(auto, "web")) == (timedelta(seconds=620), ["node-2"] * 2)
    auto.advance(seconds=5)
    assert auto.now - auto.began == timedelta(seconds=625)
    with pytest.raises(TimeoutError, match="moved on by itself"):
        auto.wait("pod", "never", timeout=0.05)


async def test_the_clock_moves_for_a_command_that_sleeps():
    async with AsyncCluster(virtual_time="auto", apply=pod("p")) as cluster:

        @cluster.simulate("app:1")
        async def program(container):
            @container.on_exec
            async def backup(_):
                await container.sleep(3600)

        began = cluster.now
        await cluster.exec("p", ["backup"])
        assert cluster.now - began == timedelta(hours=1)


def test_the_clock_moves_for_a_client_that_watches(auto, core):
    from kubernetes import watch

    auto.apply(pod("p"))
    events = watch.Watch().stream(core.list_namespaced_pod, "default", timeout_seconds=60)
    assert any(event["object"].status.phase == "Running" for event in events)
    events.close()


def test_the_clock_moves_for_a_client_that_polls_and_stops_with_it(auto, core):
    auto.apply(pod("p"))
    while core.read_namespaced_pod("p", "default").status.phase != "Running":
        time.sleep(0.05)
    assert auto.now - auto.began == timedelta(seconds=600)


@pytest.mark.skipif(sys.platform != "linux", reason="`run` needs Linux")
def test_an_operator_does_not_move_the_clock_and_follows_it(auto):
    operator = auto.run([sys.executable, "-c", "import time\nwhile True: time.sleep(250); print('tick')"])
    auto.apply(pod("p"))
    assert auto.now == auto.began
    assert names(auto.wait("pods", condition="Ready")) == ["p"]
    assert operator.output == "tick\n" * 2
