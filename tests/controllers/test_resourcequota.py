import pytest

from tests.builders import claim, definition, pod, resource, widget
from wherry import ApiError


def asking(name, memory):
    return pod(name, containers=[{"name": "app", "image": "app:1", "resources": {"requests": {"memory": memory}}}])


def used(cluster):
    return cluster.get("quota", "all")["status"]["used"]


def limit(cluster, hard, **spec):
    cluster.apply(resource("v1", "ResourceQuota", "all", spec={"hard": hard, **spec}))


def test_the_use_follows_each_change_and_is_spelled_as_what_is_left(cluster):
    limit(cluster, {"pods": "9", "requests.memory": "9Gi"})
    cluster.apply([asking("a", "1Gi"), asking("b", "500M"), asking("c", "500M")])
    cluster.delete("pod", "a")
    assert used(cluster) == {"pods": "2", "requests.memory": "1G"}

    cluster.delete("quota", "all")
    limit(cluster, {"pods": "9"}, scopes=["BestEffort"])
    assert used(cluster) == {"pods": "0"}


def test_objects_of_a_definition_that_is_made_again_are_counted_afresh(cluster):
    limit(cluster, {"count/widgets.example.com": "9"})
    for count in (2, 1):
        (made,) = cluster.apply(definition())
        cluster.apply([widget(f"w{number}") for number in range(count)])
        assert used(cluster) == {"count/widgets.example.com": str(count)}
        snapshot = cluster.snapshot()
        cluster.delete("crd", made["metadata"]["name"])

    cluster.restore(snapshot)
    assert len(cluster.list("widgets")) == 1


def test_a_charge_for_a_name_that_is_taken_lasts_until_the_resync(cluster):
    limit(cluster, {"pods": "9"})
    cluster.create(pod("a"))
    with pytest.raises(ApiError, match="already exists"):
        cluster.create(pod("a"))
    cluster.advance(minutes=4)
    assert used(cluster) == {"pods": "2"}

    cluster.advance(minutes=2)
    assert used(cluster) == {"pods": "1"}


def test_a_pod_that_does_not_stop_is_dropped_at_the_resync(cluster):
    limit(cluster, {"pods": "9"})
    cluster.apply(pod("stuck", nodeName="node-1", terminationGracePeriodSeconds=200))
    cluster.node("node-1").stop()
    cluster.delete("pod", "stuck")
    cluster.advance(seconds=401)
    assert used(cluster) == {"pods": "1"}

    cluster.advance(minutes=5)
    assert used(cluster) == {"pods": "0"}


def test_a_quota_counts_whole_bytes(cluster):
    cluster.apply([resource("v1", "ResourceQuota", "q", spec={"hard": {"requests.storage": "5"}}), claim("a", "1500m")])

    assert cluster.get("resourcequota", "q")["status"]["used"] == {"requests.storage": "2"}
