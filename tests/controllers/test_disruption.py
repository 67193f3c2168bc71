import pytest

from tests.builders import condition, deployment, pod
from tests.controllers.stage import UNSERVED, budget, job
from wherry import ApiError
from wherry.api.types.core import Pod
from wherry.api.types.policy import Eviction


async def figures(stage):
    status = await stage.status("pdb", "web")
    return status["expectedPods"], status["desiredHealthy"], status["currentHealthy"], status["disruptionsAllowed"]


async def evict(stage, name):
    client = stage._plane.client
    await client.post(await client.get(Pod, name, "default"), "eviction", Eviction())
    await stage.settle()


@pytest.mark.parametrize(
    ("spec", "desired"),
    [
        ({"minAvailable": 2}, 2),
        ({"minAvailable": "50%"}, 3),
        ({"maxUnavailable": 1}, 4),
        ({"maxUnavailable": "30%"}, 3),
    ],
)
async def test_a_budget_counts_from_the_replicas_of_the_workload(stage, spec, desired):
    await stage.apply([deployment("web", 5), budget(**spec)])

    assert await figures(stage) == (5, desired, 5, 5 - desired)
    assert condition(await stage.get("pdb", "web"), "DisruptionAllowed")["reason"] == "SufficientPods"


async def test_the_next_eviction_waits_for_the_replacement(stage):
    await stage.apply([deployment("web", 2, pod=UNSERVED), budget(maxUnavailable=1)])
    first, second = await stage.active()
    await stage.ready(first)
    await stage.ready(second)
    await evict(stage, first)
    with pytest.raises(ApiError, match="disruption budget"):
        await evict(stage, second)

    await stage.ready(*set(await stage.active()) - {second})
    assert await figures(stage) == (2, 1, 2, 1)
    assert "disruptedPods" not in await stage.status("pdb", "web")


async def test_replicas_that_cannot_be_made_are_still_expected(stage):
    await stage.apply([deployment("web", 2, kind="ReplicaSet"), budget(maxUnavailable=1)])
    await stage.apply(deployment("web", 4, kind="ReplicaSet", pod={"serviceAccountName": "absent"}))
    assert await figures(stage) == (2, 1, 2, 1)  # As upstream, the budget waits for a pod to change.

    await stage.patch("pod", (await stage.active())[0], {"metadata": {"labels": {"seen": "again"}}})
    assert await figures(stage) == (4, 3, 2, 0)


async def test_a_pod_that_leaves_the_selector_counts_until_another_changes(stage):
    await stage.apply([pod("a", {"app": "web"}), pod("b", {"app": "web"}), budget(minAvailable=1)])
    await stage.patch("pod", "a", {"metadata": {"labels": {"app": "other"}}})
    assert await figures(stage) == (2, 1, 2, 1)  # As upstream.

    await stage.patch("pod", "b", {"metadata": {"labels": {"seen": "again"}}})
    assert await figures(stage) == (1, 1, 1, 0)


async def test_an_eviction_that_never_happens_is_forgotten(stage):
    await stage.apply([pod("a", {"app": "web"}), budget(minAvailable=0)])
    await stage.patch("pdb", "web", {"status": {"disruptedPods": {"a": stage.now}}}, "status")
    target = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": stage.now}
    marked = [*(await stage.status("pod", "a"))["conditions"], target]
    await stage.patch("pod", "a", {"status": {"conditions": marked}}, "status")
    await stage.advance(seconds=119)
    assert await figures(stage) == (1, 0, 0, 0)

    await stage.advance(seconds=1)
    assert await figures(stage) == (1, 0, 1, 1)
    assert "NotDeleted" in await stage.reasons("a")
    assert condition(await stage.get("pod", "a"), "DisruptionTarget")["status"] == "False"


async def test_a_share_of_a_workload_without_a_scale_allows_nothing(stage):
    await stage.apply([job(pod=UNSERVED), budget(maxUnavailable=1, selector={})])

    failure = condition(await stage.get("pdb", "web"), "DisruptionAllowed")
    assert (failure["status"], failure["reason"]) == ("False", "SyncFailed")
    assert "Job work" in failure["message"]
