import pytest

from tests.builders import claim, names, pod
from tests.controllers.stage import UNSERVED, stateful_set
from wherry.api.pods import is_ready

CLAIM = {"accessModes": ["ReadWriteOnce"], "storageClassName": "none", "resources": {"requests": {"storage": "1Gi"}}}
WITH_CLAIMS = {
    "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}],
    "podManagementPolicy": "Parallel",
    "pod": UNSERVED,
}


async def kept(stage):
    return names(each for each in await stage.list("pvc") if "deletionTimestamp" not in each["metadata"])


async def test_each_pod_waits_until_the_one_before_is_available(stage):
    await stage.apply(stateful_set(3, pod=UNSERVED, minReadySeconds=30, serviceName="peers", ordinals={"start": 5}))
    await stage.ready("db-5")
    await stage.advance(seconds=29)
    assert await stage.active() == ["db-5"]

    await stage.advance(seconds=1)
    second = await stage.get("pod", "db-6")
    assert (second["spec"]["hostname"], second["spec"]["subdomain"]) == ("db-6", "peers")
    assert second["metadata"]["labels"]["apps.kubernetes.io/pod-index"] == "6"
    status = await stage.status("sts", "db")
    assert (status["replicas"], status["readyReplicas"], status["availableReplicas"]) == (2, 1, 1)


async def test_a_rollout_that_names_no_partition_reaches_every_pod(stage):
    for image in ("app:1", "app:2"):
        await stage.apply(stateful_set(3, image, updateStrategy={"type": "RollingUpdate"}))

    assert await stage.images() == ["app:2"] * 3


async def test_under_on_delete_the_current_revision_stays(stage):
    for image in ("app:1", "app:2"):
        await stage.apply(stateful_set(1, image, updateStrategy={"type": "OnDelete"}))
        await stage.settle()
    await stage.delete("pod", "db-0")

    status = await stage.status("sts", "db")
    assert (status["updatedReplicas"], status["readyReplicas"]) == (1, 1)
    assert status["currentRevision"] != status["updateRevision"]


async def test_a_change_to_retain_spares_the_claim_of_a_pod_that_is_not_ready(stage):
    in_order = WITH_CLAIMS | {"podManagementPolicy": "OrderedReady"}
    for policy in ("Delete", "Retain"):
        await stage.apply(stateful_set(1, persistentVolumeClaimRetentionPolicy={"whenDeleted": policy}, **in_order))
        await stage.settle()
    await stage.delete("sts", "db")

    assert await kept(stage) == ["data-db-0"]


async def test_a_change_to_delete_reaches_the_claim_of_a_pod_that_is_made_anew(stage):
    in_order = WITH_CLAIMS | {"podManagementPolicy": "OrderedReady"}
    for policy in ("Retain", "Delete"):
        await stage.apply(stateful_set(1, persistentVolumeClaimRetentionPolicy={"whenDeleted": policy}, **in_order))
        await stage.settle()
    await stage.delete("pod", "db-0")

    owners = (await stage.get("pvc", "data-db-0"))["metadata"]["ownerReferences"]
    assert [owner["kind"] for owner in owners] == ["StatefulSet"]


async def test_a_change_to_delete_reaches_the_claim_of_a_pending_pod(stage):
    in_order = WITH_CLAIMS | {"podManagementPolicy": "OrderedReady"}
    for policy in ("Retain", "Delete"):
        await stage.apply(stateful_set(1, persistentVolumeClaimRetentionPolicy={"whenDeleted": policy}, **in_order))
        await stage.settle()

    assert (await stage.status("pod", "db-0"))["phase"] == "Pending"
    owners = (await stage.get("pvc", "data-db-0"))["metadata"]["ownerReferences"]
    assert [owner["kind"] for owner in owners] == ["StatefulSet"]


async def test_scaling_down_goes_from_the_top_and_halts_while_a_pod_is_unwell(stage):
    await stage.apply(stateful_set(3, pod=UNSERVED))
    for name in ("db-0", "db-1", "db-2"):
        await stage.ready(name)
    await stage.ready("db-0", False)
    await stage.apply(stateful_set(1, pod=UNSERVED))
    assert len(await stage.active()) == 3

    frames = stage.film()
    await stage.ready("db-0")
    assert {tuple(each.metadata.name for each in frame) for frame in frames} == {
        ("db-0", "db-1", "db-2"), ("db-0", "db-1"), ("db-0",),
    }  # fmt: skip


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
async def test_a_rollout_replaces_one_at_a_time_down_to_the_partition(stage, policy):
    def web(image, partition):
        strategy = {"rollingUpdate": {"partition": partition}}
        return stateful_set(4, image, updateStrategy=strategy, podManagementPolicy=policy, revisionHistoryLimit=0)

    await stage.apply(web("app:1", 2))
    await stage.settle()
    frames = stage.film()
    await stage.apply(web("app:2", 2))
    await stage.delete("pod", "db-0")
    assert await stage.images() == ["app:1", "app:1", "app:2", "app:2"]
    status = await stage.status("sts", "db")
    assert (status["currentReplicas"], status["updatedReplicas"]) == (2, 2)

    await stage.apply(web("app:2", 0))
    assert await stage.images() == ["app:2"] * 4
    assert min(sum(map(is_ready, frame)) for frame in frames) == 3
    assert names(await stage.list("controllerrevisions")) == [(await stage.status("sts", "db"))["currentRevision"]]


async def test_on_delete_waits_for_the_user_and_going_back_reuses_the_revision(stage):
    for image in ("app:1", "app:2"):
        await stage.apply(stateful_set(2, image, updateStrategy={"type": "OnDelete"}))
    await stage.delete("pod", "db-0")
    assert await stage.images() == ["app:2", "app:1"]

    await stage.apply(stateful_set(2, "app:1", updateStrategy={"type": "OnDelete"}))
    assert sorted(each["revision"] for each in await stage.list("controllerrevisions")) == [2, 3]


@pytest.mark.parametrize("when_scaled", ["Retain", "Delete"])
@pytest.mark.parametrize("when_deleted", ["Retain", "Delete"])
async def test_claims_are_kept_or_deleted_as_the_policy_says(stage, when_scaled, when_deleted):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled, "whenDeleted": when_deleted}}
    await stage.apply(stateful_set(2, **WITH_CLAIMS))
    await stage.apply(stateful_set(2, **WITH_CLAIMS, **policy))
    await stage.delete("pod", "db-1")
    assert (await stage.get("pod", "db-1"))["spec"]["volumes"][0]["persistentVolumeClaim"] == {"claimName": "data-db-1"}

    await stage.apply(stateful_set(1, **WITH_CLAIMS, **policy))
    left = ["data-db-0", "data-db-1"] if when_scaled == "Retain" else ["data-db-0"]
    assert await kept(stage) == left

    await stage.delete("sts", "db")
    assert await kept(stage) == (left if when_deleted == "Retain" else [])


async def test_the_claim_of_a_pod_that_is_refused_outlasts_a_scale_down(stage):
    refused = WITH_CLAIMS | {"pod": {"serviceAccountName": "absent"}}
    for replicas in (1, 0):
        await stage.apply(
            stateful_set(replicas, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"}, **refused)
        )
        await stage.settle()

    assert await kept(stage) == ["data-db-0"]
    assert "annotations" not in (await stage.get("pvc", "data-db-0"))["metadata"]


@pytest.mark.parametrize("has_claim", [False, True])
async def test_the_claim_of_a_pod_whose_name_is_taken_outlasts_the_stateful_set(stage, has_claim):
    await stage.apply([pod("db-0", **UNSERVED), *[claim("data-db-0")] * has_claim])
    await stage.apply(stateful_set(1, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"}, **WITH_CLAIMS))
    await stage.delete("sts", "db")

    assert await kept(stage) == ["data-db-0"]


async def test_a_pod_waits_for_its_old_claim_to_go(stage):
    await stage.apply(stateful_set(1, **WITH_CLAIMS))
    await stage.patch("pvc", "data-db-0", {"metadata": {"finalizers": ["example.com/held"]}})
    await stage.delete("pvc", "data-db-0")
    await stage.delete("pod", "db-0")
    assert await stage.active() == []

    await stage.patch("pvc", "data-db-0", {"metadata": {"finalizers": None}})
    assert (await stage.active(), names(await stage.list("pvc"))) == (["db-0"], ["data-db-0"])


async def test_a_failed_pod_is_made_again_and_a_stranger_is_not_adopted(stage):
    await stage.apply([pod("db-x", {"app": "db"}), stateful_set(1_000_000, pod=UNSERVED)])
    before = (await stage.get("pod", "db-0"))["metadata"]["uid"]
    await stage.end("db-0", 1)

    assert (await stage.get("pod", "db-0"))["metadata"]["uid"] != before
    assert "ownerReferences" not in (await stage.get("pod", "db-x"))["metadata"]


async def test_a_name_that_is_taken_is_used_once_it_is_free(stage):
    await stage.apply([pod("db-0"), stateful_set(1, "app:2")])
    assert "FailedCreate" in await stage.reasons("db")

    await stage.delete("pod", "db-0")
    assert await stage.images() == ["app:2"]


async def test_surplus_pods_stay_while_a_missing_one_cannot_be_made(stage):
    await stage.apply([pod("db-11"), stateful_set(1, podManagementPolicy="Parallel")])

    await stage.apply(stateful_set(4, podManagementPolicy="Parallel", ordinals={"start": 10}))
    assert await stage.active() == ["db-0", "db-10", "db-11", "db-12"]

    await stage.delete("pod", "db-11")
    assert await stage.active() == ["db-10", "db-11", "db-12", "db-13"]
