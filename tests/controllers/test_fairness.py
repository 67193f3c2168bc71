"""One workload that is huge, or hopeless, holds up no other."""

import asyncio

import pytest

from tests.builders import condition, deployment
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
