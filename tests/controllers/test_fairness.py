"""One workload that is huge, or hopeless, holds up no other."""

import asyncio

import pytest

from tests.builders import condition, deployment, namespace
from tests.controllers.stage import UNSERVED, daemon_set, job, stateful_set
from wherry import AsyncCluster
from wherry.api.types.core import Pod

MILLION = 1_000_000
REFUSED = {"serviceAccountName": "absent"}


def greedy(pod):
    return [
        job("greedy", pod, completions=MILLION, parallelism=MILLION, activeDeadlineSeconds=1000),
        stateful_set(MILLION, pod=pod, podManagementPolicy="Parallel"),
    ]


@pytest.mark.parametrize("which", [0, 1], ids=["Job", "StatefulSet"])
async def test_a_million_pods_leave_room_for_others(which):
    async with AsyncCluster(nodes=0, virtual_time=True) as cluster:
        pods, served = cluster._plane.informers[Pod], asyncio.Event()
        pods.on_change(lambda _, pod: pod.metadata.name.startswith("small") and served.set())
        await cluster.apply(greedy(UNSERVED)[which])
        await cluster.apply([job("small", UNSERVED), deployment("small", kind="StatefulSet", pod=UNSERVED)][which])
        await served.wait()

        assert len(pods) < 500


async def test_refused_pods_are_reported_and_a_deadline_still_holds(stage):
    await stage.apply([*greedy(REFUSED), daemon_set(pod=REFUSED), job("small")])
    assert condition(await stage.get("job", "small"), "Complete")

    await stage.advance(seconds=1000)
    refusals = await stage.list("events", fields="reason=FailedCreate")
    assert {event["involvedObject"]["name"] for event in refusals} == {"greedy", "db", "agent"}
    assert sum(event["count"] for event in refusals) < 100
    assert condition(await stage.get("job", "greedy"), "Failed")["reason"] == "DeadlineExceeded"


async def test_requests_that_hang_in_one_namespace_hold_up_no_other():
    async with AsyncCluster(nodes=0, virtual_time=True, seed=1, apply=namespace("slow")) as cluster:
        slow = [deployment(f"app-{number}", 0) for number in range(6)]
        with cluster.fail("create", "replicasets", namespace="slow", user="deployment-controller", delay=3600):
            await cluster.apply([each | {"metadata": each["metadata"] | {"namespace": "slow"}} for each in slow])
            await cluster.apply(deployment("web", 0))
            assert [each["metadata"]["namespace"] for each in await cluster.list("replicasets")] == ["default"]

        await cluster.advance(hours=3)
        assert len(await cluster.list("replicasets")) == 7
