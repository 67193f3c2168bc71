import pytest

from tests.builders import condition, deployment, names, node, nodes_of, pod
from wherry import Cluster


def taints(cluster, name):
    return {
        (each["key"].rpartition("/")[2], each["effect"]) for each in cluster.get("node", name)["spec"].get("taints", ())
    }


def test_pods_move_off_a_lost_node_after_five_minutes(cluster):
    cluster.apply(deployment("web", 3))
    cluster.node("node-1").stop()
    cluster.advance(seconds=49)
    assert condition(cluster.get("node", "node-1"), "Ready")["status"] == "True"

    cluster.advance(minutes=4)
    assert taints(cluster, "node-1") == {("unreachable", "NoSchedule"), ("unreachable", "NoExecute")}
    assert "node-1" in nodes_of(cluster, "web")
    assert cluster.get("deployment", "web")["status"]["readyReplicas"] == 2

    cluster.advance(minutes=2)
    assert "node-1" not in nodes_of(cluster, "web")
    assert (cluster.get("deployment", "web")["status"]["readyReplicas"], len(cluster.list("pods"))) == (3, 4)

    cluster.node("node-1").start()
    assert (taints(cluster, "node-1"), len(cluster.list("pods"))) == (set(), 3)


def test_a_node_that_is_back_in_time_keeps_its_pods(cluster):
    cluster.apply(deployment("web", 3))
    before = names(cluster.list("pods"))
    cluster.node("node-2").stop()
    cluster.advance(minutes=3)
    cluster.node("node-2").start()
    cluster.advance(hours=1)

    assert names(cluster.list("pods")) == before
    assert cluster.get("deployment", "web")["status"]["readyReplicas"] == 3


def test_when_every_node_is_lost_nothing_is_evicted():
    with Cluster(nodes=2, virtual_time=True, seed=1) as cluster:
        cluster.apply(deployment("web", 2))
        for name in ("node-1", "node-2"):
            cluster.node(name).stop()
        cluster.advance(hours=1)

        assert nodes_of(cluster, "web") == ["node-1", "node-2"]


def being_evicted(cluster):
    return sum(("unreachable", "NoExecute") in taints(cluster, name) for name in names(cluster.list("nodes")))


def stop(cluster, count):
    for number in range(1, count + 1):
        cluster.node(f"node-{number}").stop()
    cluster.advance(seconds=50)


def test_lost_nodes_are_evicted_ten_seconds_apart():
    with Cluster(nodes=10, virtual_time=True, seed=1) as cluster:
        stop(cluster, 5)
        for expected in (1, 2, 3, 4, 5, 5):
            cluster.advance(seconds=9)
            assert being_evicted(cluster) == expected
            cluster.advance(seconds=1)


def test_when_most_of_a_small_cluster_is_cut_off_nothing_is_evicted_until_enough_are_back():
    with Cluster(nodes=10, virtual_time=True, seed=1) as cluster:
        cluster.apply(deployment("web", 30))
        before = names(cluster.list("pods"))
        stop(cluster, 9)
        cluster.advance(hours=1)
        assert names(cluster.list("pods")) == before

        for number in range(1, 5):
            cluster.node(f"node-{number}").start()
        cluster.advance(minutes=1)
        assert being_evicted(cluster) == 5


def test_when_most_of_a_large_cluster_is_cut_off_nodes_are_evicted_a_hundred_seconds_apart():
    with Cluster(nodes=51, virtual_time=True, seed=1) as cluster:
        stop(cluster, 30)
        cluster.advance(seconds=250)

        assert being_evicted(cluster) == 3


@pytest.mark.parametrize(
    ("labels", "evicted"),
    [
        ({"topology.kubernetes.io/zone": "lost"}, 4),
        ({"node.kubernetes.io/exclude-disruption": ""}, 4),
        ({"other": "label"}, 0),
    ],
)
def test_a_zone_that_is_wholly_lost_and_excluded_nodes_are_evicted_as_usual(labels, evicted):
    with Cluster(nodes=5, virtual_time=True, seed=1) as cluster:
        for number in range(1, 5):
            cluster.patch("node", f"node-{number}", {"metadata": {"labels": labels}})
        stop(cluster, 4)
        cluster.advance(seconds=30)

        assert being_evicted(cluster) == evicted


def test_evictions_are_called_off_when_the_last_node_is_lost(cluster):
    stop(cluster, 1)
    assert being_evicted(cluster) == 1

    for name in ("node-2", "node-3"):
        cluster.node(name).stop()
    cluster.advance(minutes=1)
    assert being_evicted(cluster) == 0


def test_a_month_costs_a_running_node_no_heartbeat(cluster):
    leases = cluster.list("leases", "kube-node-lease")
    cluster.advance(days=30)

    assert cluster.list("leases", "kube-node-lease") == leases
    assert {condition(each, "Ready")["status"] for each in cluster.list("nodes")} == {"True"}


def test_each_pod_stays_as_long_as_it_tolerates(cluster):
    def tolerating(name, **seconds):
        return pod(
            name,
            nodeName="node-1",
            tolerations=[{"key": "repair", "operator": "Exists", "effect": "NoExecute", **seconds}],
        )

    cluster.apply([pod("not", nodeName="node-1"), tolerating("briefly", tolerationSeconds=60), tolerating("always")])
    cluster.apply(node("node-1", taints=[{"key": "repair", "effect": "NoExecute"}]))
    assert names(cluster.list("pods")) == ["always", "briefly"]

    cluster.advance(seconds=60)
    assert names(cluster.list("pods")) == ["always"]


def test_the_pods_of_a_deleted_or_written_off_node_are_collected(cluster):
    cluster.apply([pod("deleted", nodeName="node-1"), pod("written-off", nodeName="node-2")])
    for name in ("node-1", "node-2"):
        cluster.node(name).stop()
    cluster.delete("node", "node-1")
    cluster.advance(seconds=39)
    assert len(cluster.list("pods")) == 2

    cluster.advance(minutes=1)
    cluster.apply(node("node-2", taints=[{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]))
    assert cluster.list("pods") == []


def test_a_range_is_given_once_and_again_only_when_it_is_free(cluster):
    cluster.apply([node("own", podCIDR="10.244.0.0/23"), node("a"), node("b")])
    cluster.delete("node", "a")
    cluster.apply([node("c"), node("d")])

    ranges = sorted(cluster.get("node", name)["spec"]["podCIDR"] for name in "bcd")
    assert ranges == [f"10.244.{number}.0/24" for number in (2, 3, 4)]
