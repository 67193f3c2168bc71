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
