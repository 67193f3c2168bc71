import pytest

from tests.builders import condition, deployment, names, pod
from wherry import AsyncCluster
from wherry.api.pods import is_active, is_ready
from wherry.api.types.core import Pod

NOWHERE = {"nodeSelector": {"no": "node"}}
REVISION = "deployment.kubernetes.io/revision"


def sizes(cluster):
    """Of the ReplicaSets, by revision."""
    found = {int(each["metadata"]["annotations"][REVISION]): each["spec"]["replicas"] for each in cluster.list("rs")}
    return dict(sorted(found.items()))


def images(cluster):
    return sorted(each["spec"]["containers"][0]["image"] for each in cluster.list("pods"))


def test_a_deployment_comes_up_and_says_so(cluster):
    cluster.apply(deployment("web", 4))
    cluster.settle()

    web = cluster.get("deployment", "web")
    assert (web["status"]["availableReplicas"], web["status"]["observedGeneration"]) == (4, 1)
    assert condition(web, "Progressing")["reason"] == "NewReplicaSetAvailable"
    assert len({each["spec"]["nodeName"] for each in cluster.list("pods")}) == 3


@pytest.mark.parametrize(
    ("strategy", "fewest_ready", "most"),
    [
        ({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}, 10, 12),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "30%"}}, 7, 10),
        ({"type": "Recreate"}, 0, 10),
    ],
)
async def test_a_rollout_stays_inside_its_bounds_at_every_write(strategy, fewest_ready, most):
    async with AsyncCluster(nodes=3, virtual_time=True) as cluster:
        await cluster.apply(deployment("web", 10, strategy=strategy))
        await cluster.settle()
        pods, seen = cluster._plane.informers[Pod], []
        pods.on_change(lambda *_: seen.append([each for each in pods if is_active(each)]))

        await cluster.apply(deployment("web", 10, "app:2", strategy=strategy))
        await cluster.settle()

    assert [each.spec.containers[0].image for each in seen[-1]] == ["app:2"] * 10
    assert min(sum(map(is_ready, state)) for state in seen) == fewest_ready
    assert max(map(len, seen)) == most
    mixed = any(len({each.spec.containers[0].image for each in state}) > 1 for state in seen)
    assert mixed == ("rollingUpdate" in strategy)


def test_pods_count_as_available_only_after_their_time(cluster):
    cluster.apply(deployment("web", 2, minReadySeconds=60))
    cluster.advance(seconds=59)
    assert "availableReplicas" not in cluster.get("deploy", "web")["status"]

    cluster.advance(seconds=1)
    assert cluster.get("deploy", "web")["status"]["availableReplicas"] == 2


def test_a_stuck_rollout_keeps_serving_times_out_and_scales_in_proportion(cluster):
    strategy = {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}
    cluster.apply(deployment("web", 10, strategy=strategy))
    cluster.apply(deployment("web", 10, pod=NOWHERE, strategy=strategy))
    cluster.advance(minutes=9)
    assert sizes(cluster) == {1: 8, 2: 5}
    assert condition(cluster.get("deploy", "web"), "Progressing")["status"] == "True"

    cluster.advance(minutes=2)
    assert condition(cluster.get("deploy", "web"), "Progressing")["reason"] == "ProgressDeadlineExceeded"

    cluster.apply(deployment("web", 30, pod=NOWHERE, strategy=strategy))
    assert sizes(cluster) == {1: 20, 2: 13}


def test_under_recreate_several_sets_are_not_scaled_and_why_says_so(cluster):
    cluster.apply(deployment("web", 4))
    cluster.apply(deployment("web", 4, pod=NOWHERE))
    assert sizes(cluster) == {1: 3, 2: 2}

    cluster.patch("deploy", "web", {"spec": {"replicas": 8, "strategy": {"type": "Recreate", "rollingUpdate": None}}})
    assert sizes(cluster) == {1: 3, 2: 2}  # As upstream.
    assert "Scale it back" in str(cluster.why("deploy", "web"))

    cluster.patch("deploy", "web", {"spec": {"replicas": 4}})
    assert sizes(cluster) == {1: 0, 2: 4}


def test_going_back_reuses_the_old_set_and_history_is_cut(cluster):
    for image in ("app:1", "app:2", "app:3", "app:2"):
        cluster.apply(deployment("web", 2, image, revisionHistoryLimit=1))

    assert sizes(cluster) == {3: 0, 4: 2}
    assert images(cluster) == ["app:2"] * 2


def test_why_tells_of_a_rollout_that_scaling_has_halted(cluster):
    cluster.apply(deployment("web", 1))
    (only,) = cluster.list("rs")
    halting = {"metadata": {"annotations": {"deployment.kubernetes.io/desired-replicas": "2"}}}
    cluster.patch("rs", only["metadata"]["name"], halting)
    cluster.apply(deployment("web", 1, "app:2"))
    assert "Scale it to another size" in cluster.why("deploy", "web").remedy

    cluster.apply(deployment("web", 2, "app:2"))
    assert images(cluster) == ["app:2"] * 2


def test_a_paused_deployment_scales_but_does_not_roll(cluster):
    cluster.apply(deployment("web", 1))
    cluster.apply(deployment("web", 3, "app:2", paused=True))
    assert images(cluster) == ["app:1"] * 3

    cluster.apply(deployment("web", 3, "app:2"))
    assert images(cluster) == ["app:2"] * 3


def test_scaling_while_a_new_set_is_refused_leaves_the_count_from_before_it(cluster):
    quota = {"hard": {"count/replicasets.apps": "1"}}
    cluster.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "sets"}, "spec": quota})
    cluster.apply(deployment("web", 5, pod=NOWHERE))
    cluster.apply(deployment("web", 5))
    cluster.apply(deployment("web", 1))

    web = cluster.get("deploy", "web")
    assert sizes(cluster) == {1: 1}
    assert condition(web, "Progressing")["reason"] == "ReplicaSetCreateError"
    assert web["status"]["unavailableReplicas"] == 5


def test_revisions_go_on_from_an_adopted_one_of_64_bits(cluster):
    adopted = deployment("web", image="app:0", kind="ReplicaSet")
    adopted["metadata"] |= {"labels": {"app": "web"}, "annotations": {REVISION: str(2**62)}}
    cluster.apply(adopted)
    cluster.apply(deployment("web"))

    assert sizes(cluster) == {2**62: 0, 2**62 + 1: 1}
    assert cluster.get("deploy", "web")["metadata"]["annotations"][REVISION] == str(2**62 + 1)


def test_a_replica_set_adopts_releases_and_replaces(cluster):
    cluster.apply([pod("stray", {"app": "web"}), deployment("web", 2, kind="ReplicaSet")])
    assert len(cluster.list("pods")) == 2
    assert cluster.get("pod", "stray")["metadata"]["ownerReferences"][0]["name"] == "web"

    cluster.apply(pod("stray", {"app": "other"}))
    assert "ownerReferences" not in cluster.get("pod", "stray")["metadata"]
    cluster.delete("pod", names(cluster.list("pods", labels="app=web"))[0])
    assert len(cluster.list("pods", labels="app=web")) == 2


def test_pods_that_are_refused_are_reported_and_tried_again(cluster):
    cluster.apply(deployment("web", 1000, pod={"serviceAccountName": "later"}))
    assert "later" in condition(cluster.get("deploy", "web"), "ReplicaFailure")["message"]

    cluster.apply(deployment("web", 2, pod={"serviceAccountName": "later"}))
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "later"}})
    cluster.advance(seconds=10)
    assert len(cluster.list("pods")) == 2
    assert condition(cluster.get("deploy", "web"), "ReplicaFailure") is None


@pytest.mark.parametrize(("stage", "counts"), [("1.34", [None, None]), ("1.35", [0, 2])], indirect=["stage"])
async def test_terminating_replicas_are_counted_from_1_35(stage, counts):
    async def counted_at(replicas):
        await stage.apply(deployment("web", replicas, pod={"nodeName": "silent"}))
        return (await stage.status("deploy", "web")).get("terminatingReplicas")

    assert [await counted_at(3), await counted_at(1)] == counts


def test_the_annotation_of_older_clients_rolls_back(cluster):
    def roll_back(revision):
        cluster.patch(
            "deployment", "web", {"metadata": {"annotations": {"deprecated.deployment.rollback.to": revision}}}
        )
        found = cluster.get("deployment", "web")
        return found["spec"]["template"]["spec"]["containers"][0]["image"], found["metadata"]["annotations"]

    for version in "123":
        made = deployment("web", 0, f"app:{version}")
        cluster.apply(made | {"metadata": {"name": "web", "annotations": {"cause": version}}})

    revision = "deployment.kubernetes.io/revision"
    assert roll_back("1") == ("app:1", {"cause": "1", revision: "4"})
    assert roll_back("0") == roll_back("9") == ("app:3", {"cause": "3", revision: "5"})


def test_an_adopter_stands_first_among_the_owners(cluster):
    orphan = pod("orphan", {"app": "web"})
    orphan["metadata"]["ownerReferences"] = [{"apiVersion": "example.com/v1", "kind": "A", "name": "a", "uid": "a"}]
    cluster.apply([orphan, deployment("web", kind="ReplicaSet")])

    assert [each["name"] for each in cluster.get("pod", "orphan")["metadata"]["ownerReferences"]] == ["web", "a"]
