"""The autoscaler over the local provider's simulated nodes."""

import pytest

from tests.builders import claim, deployment, mounting, nodes_of, pod, resource
from tests.cloud.clouds import cluster_with, members, taints, told
from wherry.cloud.marks import LEAVING, SHUT_DOWN, ZONE

NOTE = "cluster-autoscaler.kubernetes.io/"
GROUPS = {
    "small": {"max": 4, "zone": "north"},
    "large": {"max": 1, "zone": "south", "capacity": {"cpu": 8}, "taints": ["large=true:NoSchedule"]},
}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


@pytest.fixture
def cluster():
    """Its first node takes no pods."""
    with cluster_with({"node-groups": GROUPS}) as cluster:
        cordon(cluster, True)
        yield cluster


def cordon(cluster, is_closed):
    cluster.patch("node", "node-1", {"spec": {"unschedulable": is_closed}})


def web(replicas=1, cpu="500m", notes=None, **spec):
    made = deployment("web", replicas, pod={"cpu": cpu, **spec})
    made["spec"]["template"]["metadata"]["annotations"] = {NOTE + key: value for key, value in (notes or {}).items()}
    return made


def budget(**spec):
    return resource(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}, **spec}
    )


def grown_for(cluster, *objects):
    """The one node that comes for them, which then has room to spare beside it."""
    cluster.apply(list(objects))
    cluster.advance(minutes=1)
    cordon(cluster, False)
    (name,) = members(cluster)
    return name


def test_pending_pods_grow_a_group_and_it_shrinks_again(cluster):
    cluster.apply(web(5, "900m"))
    cluster.advance(minutes=1)
    assert len(members(cluster)) == 3
    assert set(nodes_of(cluster, "web")) == set(members(cluster))
    first = cluster.get("node", name := members(cluster)[0])
    assert (first["spec"]["providerID"], first["metadata"]["labels"][ZONE], taints(first)) == (
        f"local://{name}",
        "north",
        [],
    )
    assert "small grows from 0 to 3" in told(cluster, "TriggeredScaleUp")

    cluster.apply(web(2, "900m"))
    cluster.advance(minutes=9)
    assert len(members(cluster)) == 3
    cluster.advance(minutes=15)
    assert nodes_of(cluster, "web") == members(cluster) * 2

    cluster.delete("deployment", "web")
    cluster.advance(days=30)
    assert members(cluster) == []


def test_a_group_keeps_within_its_bounds():
    with cluster_with({"node-groups": {"small": {"min": 1, "max": 2}}}) as cluster:
        assert len(members(cluster)) == 1
        cordon(cluster, True)
        cluster.apply(web(3, "2"))
        cluster.advance(minutes=1)
        assert len(members(cluster)) == 2
        assert "small is at its max" in told(cluster, "NotTriggerScaleUp")

        cluster.delete("deployment", "web")
        cluster.advance(hours=1)
        (last,) = members(cluster)
        cluster.delete("node", last)
        cluster.advance(minutes=1)
        assert len(set(members(cluster)) - {last}) == 1


_APART = [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]
_TOLERANT = {"tolerations": [{"key": "large", "operator": "Exists"}]}
_DAEMON = deployment("daemon", kind="DaemonSet")
del _DAEMON["spec"]["replicas"]
_DAEMON["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1"}}


@pytest.mark.parametrize(
    ("objects", "sizes"),
    [
        ([web(cpu="4")], (0, 0)),
        ([web(cpu="4", **_TOLERANT)], (0, 1)),
        ([web(**_TOLERANT)], (1, 0)),
        ([web(nodeSelector={ZONE: "south"}, **_TOLERANT)], (0, 1)),
        ([web(nodeSelector={ZONE: "west"})], (0, 0)),
        ([web(3, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _APART}})], (3, 0)),
        ([_DAEMON, web(4)], (2, 0)),
        ([_DAEMON, web(cpu="1500m")], (0, 0)),
        ([web(volumes=mounting("missing"))], (0, 0)),
    ],
)
def test_a_group_grows_only_for_pods_that_would_fit_it(cluster, objects, sizes):
    cluster.apply(objects)
    cluster.advance(seconds=5)
    assert (len(members(cluster)), len(members(cluster, "large"))) == sizes
    assert (None in nodes_of(cluster, "web")) == (sizes == (0, 0))


def test_nothing_is_asked_for_twice_while_nodes_come(cluster):
    with cluster.fail("update", "nodes", user="cloud-node-controller"):
        cluster.apply(web(2, "1500m"))
        cluster.advance(minutes=3)
        assert (len(members(cluster)), nodes_of(cluster, "web")) == (2, [None, None])
    cluster.advance(minutes=6)
    assert nodes_of(cluster, "web") == members(cluster)


@pytest.mark.parametrize(
    ("objects", "stays"),
    [
        ([web()], False),
        ([web(cpu="1")], True),
        ([pod("bare")], True),
        ([web(notes={"safe-to-evict": "false"})], True),
        ([web(volumes=SCRATCH)], True),
        ([web(volumes=SCRATCH, notes={"safe-to-evict": "true"})], False),
        ([web(volumes=SCRATCH, notes={"safe-to-evict-local-volumes": "scratch"})], False),
        ([web(nodeSelector={ZONE: "north"})], True),
        ([web(), budget(minAvailable=1)], True),
        ([web(), _DAEMON], False),
    ],
)
def test_a_node_goes_only_if_its_pods_can(cluster, objects, stays):
    name = grown_for(cluster, *objects)
    cluster.advance(minutes=30)
    assert members(cluster) == [name] * stays
    assert not told(cluster, "ScaleDownFailed")
    assert {each["status"]["phase"] for each in cluster.list("pods")} == {"Running"}


def test_a_node_stays_for_its_annotation_or_its_volume(cluster):
    name = grown_for(cluster, claim("data"), web(volumes=mounting("data")))
    cluster.delete("deployment", "web")
    cluster.advance(minutes=30)
    assert members(cluster) == [name]

    cluster.patch("node", name, {"metadata": {"annotations": {f"{NOTE}scale-down-disabled": "true"}}})
    cluster.delete("pvc", "data")
    cluster.advance(minutes=30)
    assert members(cluster) == [name]

    cluster.patch("node", name, {"metadata": {"annotations": None}})
    cluster.advance(minutes=11)
    assert members(cluster) == []


def test_a_drain_keeps_within_the_budget_and_is_called_off_if_it_stalls(cluster):
    name = grown_for(cluster, web(3, "100m"), budget(maxUnavailable=1))

    @cluster.simulate(image="app:1")
    def never_ready_on_the_first(container):
        container.ready(container.pod["spec"]["nodeName"] != "node-1")

    cluster.advance(minutes=12)
    assert (nodes_of(cluster, "web"), taints(cluster.get("node", name))) == (["node-1", name, name], [LEAVING])
    cluster.advance(minutes=10)
    assert (nodes_of(cluster, "web"), taints(cluster.get("node", name))) == (["node-1", name, name], [])
    assert "took too long" in told(cluster, "ScaleDownFailed")


def test_a_drain_goes_on_after_a_restart(cluster):
    name = grown_for(cluster, web(3, "100m"), budget(maxUnavailable=1))
    with cluster.fail("create", "pods", subresource="eviction", user="cluster-autoscaler"):
        cluster.advance(minutes=11)
    assert taints(cluster.get("node", name)) == [LEAVING]
    cluster.restore(cluster.snapshot())
    cluster.advance(minutes=2)
    assert (members(cluster), nodes_of(cluster, "web")) == ([], ["node-1"] * 3)


def test_a_node_that_never_turns_ready_stays_if_it_has_a_volume(cluster):
    name = grown_for(cluster, claim("data"), web(volumes=mounting("data")))
    held_back = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/driver", "effect": "NoSchedule"}
    cluster.patch("node", name, {"spec": {"taints": [held_back]}})
    cluster.delete("deployment", "web")
    cluster.restore(cluster.snapshot())
    cluster.advance(minutes=16)
    assert members(cluster) == [name]
    assert "holds a volume" in str(told(cluster, "ScaleDownFailed"))


def test_a_stopped_machine_is_marked_and_replaced(cluster):
    cluster.apply(web())
    cluster.advance(minutes=1)
    (name,) = members(cluster)
    cluster.node(name).stop()
    cluster.advance(minutes=2)
    assert SHUT_DOWN in taints(cluster.get("node", name))
    cluster.advance(minutes=30)
    assert nodes_of(cluster, "web") == members(cluster) != [name]


def test_a_group_has_nodes_of_the_platform_in_its_labels():
    with cluster_with(
        {"node-groups": {"small": {"min": 1, "max": 1, "labels": {"kubernetes.io/arch": "arm64"}}}}
    ) as cluster:
        cluster.advance(seconds=30)
        [name] = members(cluster)
        assert cluster.get("node", name)["status"]["nodeInfo"]["architecture"] == "arm64"
