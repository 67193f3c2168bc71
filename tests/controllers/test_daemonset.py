from collections import Counter

import pytest

from tests.builders import names
from tests.controllers.stage import UNSERVED, Stage, daemon_set
from wherry.api.pods import is_ready
from wherry.controllers.daemonset.node_state import DaemonSetGeneration


async def hosts(stage):
    return sorted(pod["spec"]["nodeName"] for pod in await stage.list("pods"))


async def taint(stage, node, effect, key="example.com/special"):
    await stage.patch("node", node, {"spec": {"taints": [{"key": key, "effect": effect}] if effect else None}})


async def test_pods_follow_the_labels_of_nodes(stage):
    await stage.apply(daemon_set(pod={"nodeSelector": {"disk": "fast"}}))
    await stage.patch("node", "node-2", {"metadata": {"labels": {"disk": "fast"}}, "spec": {"unschedulable": True}})
    assert await hosts(stage) == ["node-2"]
    assert (await stage.status("ds", "agent"))["numberAvailable"] == 1

    await stage.patch("node", "node-2", {"metadata": {"labels": {"disk": "slow"}}})
    assert (await hosts(stage), (await stage.status("ds", "agent"))["desiredNumberScheduled"]) == ([], 0)


async def test_a_taint_keeps_new_pods_away_and_only_no_execute_removes_one(stage):
    await taint(stage, "node-1", "NoSchedule")
    await stage.apply(daemon_set())
    await taint(stage, "node-2", "NoSchedule")
    # As upstream, a change to a node that calls for no new pod and no deletion does not reach the status by itself.
    assert (await stage.status("ds", "agent"))["numberMisscheduled"] == 0
    await stage.patch("ds", "agent", {"metadata": {"labels": {"seen": "again"}}})
    status = await stage.status("ds", "agent")
    assert (await hosts(stage), status["desiredNumberScheduled"], status["numberMisscheduled"]) == (
        ["node-2", "node-3"],
        1,
        1,
    )

    await taint(stage, "node-2", "NoExecute")
    await taint(stage, "node-1", None)
    assert await hosts(stage) == ["node-1", "node-3"]


@pytest.mark.parametrize(
    ("pace", "fewest_ready", "most"),
    [({}, 2, 3), ({"maxUnavailable": "50%"}, 1, 3), ({"maxSurge": 2, "maxUnavailable": 0}, 3, 5)],
)
async def test_a_rollout_stays_inside_its_bounds_at_every_write(stage, pace, fewest_ready, most):
    spec = {"updateStrategy": {"rollingUpdate": pace}, "minReadySeconds": 10, "revisionHistoryLimit": 0}
    await stage.apply(daemon_set(**spec))
    await stage.advance(seconds=10)
    frames = stage.film()
    await stage.apply(daemon_set("app:2", **spec))
    await stage.advance(seconds=9)
    assert "app:1" in await stage.images()

    await stage.advance(seconds=21)
    assert await stage.images() == ["app:2"] * 3
    assert (min(sum(map(is_ready, frame)) for frame in frames), max(map(len, frames))) == (fewest_ready, most)
    status = await stage.status("ds", "agent")
    assert (status["updatedNumberScheduled"], status["numberAvailable"]) == (3, 3)
    assert [each["revision"] for each in await stage.list("controllerrevisions")] == [2]


async def test_going_back_from_a_stuck_rollout_spares_the_pods_that_never_changed(stage):
    await stage.apply(daemon_set())
    before = await stage.active()
    await stage.apply(daemon_set(pod=UNSERVED))
    await stage.apply(daemon_set())

    assert (len(set(await stage.active()) & set(before)), len(await hosts(stage))) == (2, 3)


async def test_on_delete_waits_for_the_user(stage):
    for image in ("app:1", "app:2"):
        await stage.apply(daemon_set(image, updateStrategy={"type": "OnDelete"}))
    await stage.delete("pod", (await stage.active())[0])

    assert Counter(await stage.images()) == {"app:1": 2, "app:2": 1}


async def test_a_hash_collision_is_counted_and_gets_another_name(stage):
    await stage.apply(daemon_set())
    (name,) = names(await stage.list("controllerrevisions"))
    await stage.delete("ds", "agent")
    squatter = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": 1, "data": {"spec": 1}}
    await stage.apply(squatter | {"metadata": {"name": name, "labels": {"app": "agent"}}})
    await stage.apply(daemon_set())

    assert (await stage.status("ds", "agent"))["collisionCount"] == 1
    assert (len(await stage.list("controllerrevisions")), len(await hosts(stage))) == (2, 3)


async def test_a_node_that_fails_every_pod_gets_them_ever_more_slowly(stage):
    await stage.apply(daemon_set(pod=UNSERVED | {"nodeSelector": {"kubernetes.io/hostname": "node-1"}}))
    await stage.end(*await stage.active(), 1)
    for delay in (1, 2, 4):
        await stage.end(*await stage.active(), 1)
        await stage.advance(seconds=delay - 0.5)
        assert await stage.active() == []
        await stage.advance(seconds=0.5)

    assert len(await stage.list("pods")) == 1
    assert "FailedDaemonPod" in await stage.reasons("agent")


async def test_a_pod_that_is_let_go_is_replaced_and_one_too_many_is_deleted(stage):
    await stage.apply(daemon_set())
    name = (await stage.active())[0]
    await stage.patch("pod", name, {"metadata": {"labels": {"app": "other"}}})
    assert len(await hosts(stage)) == 4

    await stage.patch("pod", name, {"metadata": {"labels": {"app": "agent"}}})
    assert await hosts(stage) == ["node-1", "node-2", "node-3"]


async def test_a_change_on_one_node_has_no_other_looked_at(monkeypatch):
    async with Stage(nodes=20, virtual_time=True, seed=1) as stage:
        await stage.apply(daemon_set())
        name, looked_at, node_state = (await stage.active())[0], set(), DaemonSetGeneration.node_state

        def counting(daemon, node, *more):
            looked_at.add(node.metadata.name)
            return node_state(daemon, node, *more)

        monkeypatch.setattr(DaemonSetGeneration, "node_state", counting)
        await stage.delete("pod", name)
        assert (len(await hosts(stage)), len(looked_at)) == (20, 1)


async def test_a_default_toleration_takes_the_place_of_one_that_would_end(stage):
    lasting = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    await stage.apply(daemon_set(pod={"tolerations": [lasting | {"tolerationSeconds": 5}, {"operator": "Exists"}]}))

    tolerations = (await stage.list("pods"))[0]["spec"]["tolerations"]
    assert (tolerations[:2], len(tolerations)) == ([lasting, {"operator": "Exists"}], 7)
