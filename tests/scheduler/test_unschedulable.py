"""Pods that fit no node wait in groups, and none of them is forgotten."""

from tests.builders import condition, deployment, pod
from wherry import AsyncCluster
from wherry.scheduler import scheduler


def pending(cluster):
    return cluster.list("pods", fields="status.phase=Pending")


def test_all_replicas_that_fit_follow_the_first_and_the_others_say_why_not(cluster):
    cluster.apply(deployment("large", 7, pod={"cpu": "300"}))
    assert len(pending(cluster)) == 7

    cluster.add_node(cpu=1000)

    messages = [condition(each, "PodScheduled")["message"] for each in pending(cluster)]
    assert messages == ["0/4 nodes are available: 4 Insufficient cpu."] * 4


def test_the_pod_that_has_waited_longest_gets_the_room_even_if_the_first_is_deleted(cluster):
    cluster.add_node(cpu=1000)
    for name in "abcd":
        cluster.apply(pod(name, cpu="600"))
    cluster.apply(pod("small"))
    cluster.delete("pod", "small")  # That wakes them, and makes no room.
    cluster.delete("pod", "b")
    cluster.delete("pod", "a")

    assert [each["metadata"]["name"] for each in pending(cluster)] == ["d"]


async def test_a_pod_that_comes_and_goes_costs_one_try_for_all_replicas_that_wait(monkeypatch):
    term = {"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    async with AsyncCluster(
        virtual_time=True, seed=1, apply=deployment("apart", 6, pod={"affinity": affinity})
    ) as cluster:
        tried, schedule = [], scheduler.schedule_pod
        monkeypatch.setattr(scheduler, "schedule_pod", lambda pod, *rest: tried.append(pod) or schedule(pod, *rest))
        await cluster.apply(pod("other"))
        await cluster.delete("pod", "other")
        await cluster.settle()

        assert [each.metadata.name[:5] for each in tried] == ["other", "apart"]
