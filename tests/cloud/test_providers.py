"""A provider from an entry point, under the node, route and service controllers."""

import sys
from types import SimpleNamespace

import pytest

from tests.builders import condition, deployment, names, node, nodes_of, service
from tests.cloud import clouds
from tests.cloud.clouds import Paper, cluster_with, taints, told
from wherry.cloud import Instance
from wherry.cloud.marks import SHUT_DOWN, UNINITIALIZED, ZONE
from wherry.config.errors import SetupError
from wherry.config.settings import Settings

NEW = [{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}]
FINALIZER = "service.kubernetes.io/load-balancer-cleanup"


@pytest.fixture
def paper(tmp_path, monkeypatch):
    made = Paper()

    def make(options, groups):
        made.groups = {group.name: group for group in groups}
        return made

    clouds.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(clouds, "make", make)
    yield made
    made.unblocked.set()


@pytest.fixture
def cluster(paper):
    with cluster_with({"provider": "paper"}) as cluster:
        yield cluster


def load_balancer_ingress(cluster, name="web"):
    return cluster.get("service", name)["status"]["loadBalancer"].get("ingress")


def test_a_node_follows_its_instance_from_first_to_last(cluster, paper):
    paper.machines["far"] = Instance(provider_id="paper://7", zone="north", addresses={"ExternalIP": ["192.0.2.9"]})
    cluster.apply(node("far", taints=NEW))
    far = cluster.get("node", "far")
    assert (far["spec"]["providerID"], far["metadata"]["labels"][ZONE]) == ("paper://7", "north")
    assert far["status"]["addresses"] == [{"type": "ExternalIP", "address": "192.0.2.9"}]
    assert UNINITIALIZED not in taints(far)

    paper.machines["far"] = Instance(provider_id="paper://7", is_shut_down=True)
    cluster.advance(minutes=1)
    assert SHUT_DOWN in taints(cluster.get("node", "far"))

    for paper.trouble["far"], paper.machines["far"] in (("raise", None), (None, "no instance")):
        cluster.advance(minutes=6)
        assert "far" in names(cluster.list("nodes"))
    assert "the paper is torn" in told(cluster, "InstanceLookupFailed")

    del paper.machines["far"]
    cluster.node("node-1").stop()
    cluster.advance(minutes=6)
    assert names(cluster.list("nodes")) == ["node-1"]


def test_routes_follow_the_nodes_and_spare_those_of_others(cluster, paper):
    paper.table |= {"10.130.0.0/24": "gone", "192.168.0.0/24": "vpn"}
    paper.trouble["10.129.0.0/24"] = "raise"
    cluster.apply(node("far", podCIDR="10.129.0.0/24"))
    assert condition(cluster.get("node", "far"), "NetworkUnavailable")["status"] == "True"
    assert paper.table == {"10.128.0.0/24": "node-1", "192.168.0.0/24": "vpn"}

    paper.trouble.clear()
    cluster.advance(seconds=1)
    assert condition(cluster.get("node", "far"), "NetworkUnavailable")["reason"] == "RouteCreated"
    cluster.delete("node", "far")
    cluster.settle()
    assert "far" not in paper.table.values()


def test_a_load_balancer_follows_the_nodes_and_never_outlives_its_service(cluster, paper):
    cluster.apply(
        [service("web", type="LoadBalancer"), service("other", type="LoadBalancer", loadBalancerClass="a.b/c")]
    )
    assert load_balancer_ingress(cluster) == [{"ip": "192.0.2.7", "ipMode": "VIP"}, {"hostname": "edge.example"}]
    cluster.add_node("node-2")
    cluster.apply(node("node-1", {"node.kubernetes.io/exclude-from-external-load-balancers": ""}))
    cluster.settle()
    assert paper.balancers == {"web": ["node-2"]}

    paper.trouble["web"] = "raise"
    cluster.delete("service", "web")
    assert cluster.get("service", "web")["metadata"]["finalizers"] == [FINALIZER]
    paper.trouble.clear()
    cluster.advance(seconds=1)
    assert (paper.balancers, names(cluster.list("services", "default"))) == ({}, ["kubernetes", "other"])
    for reason in ("Ensuring", "Ensured", "Updated", "Deleting", "Deleted"):
        assert told(cluster, f"{reason}LoadBalancer")


def test_a_service_that_changes_its_type_loses_its_load_balancer(cluster, paper):
    cluster.apply(service("web", type="LoadBalancer"))
    cluster.patch("service", "web", {"spec": {"type": "ClusterIP"}})
    assert (load_balancer_ingress(cluster), cluster.get("service", "web")["metadata"].get("finalizers")) == (None, None)
    assert not paper.balancers


@pytest.mark.parametrize("trouble", ["hang", "block"])
@pytest.mark.waits
def test_a_provider_that_hangs_wedges_nothing(paper, trouble):
    with cluster_with({"provider": "paper", "timeout-seconds": 0.3}) as cluster:
        paper.trouble["web"] = trouble
        cluster.apply([service("web", type="LoadBalancer"), deployment("web")])
        assert nodes_of(cluster, "web") == ["node-1"]
        assert "no answer within 0.3 seconds" in told(cluster, "SyncLoadBalancerFailed")

        paper.trouble.clear()
        paper.unblocked.set()
        cluster.advance(seconds=10)
        assert load_balancer_ingress(cluster)

        paper.unblocked.clear()
        paper.trouble["web"] = trouble
        cluster.delete("service", "web")  # The cluster can still stop.


def test_a_group_that_fails_rests_and_another_is_tried(paper):
    groups = {name: {"max": 5, "capacity": {"cpu": cpu}} for name, cpu in (("cheap", 40), ("dear", 50))}
    paper.trouble["cheap"] = "raise"
    with cluster_with({"provider": "paper", "node-groups": groups}) as cluster:
        cluster.apply(deployment("big", pod={"cpu": "40"}))
        cluster.advance(minutes=14)
        assert paper.orders == [("cheap", 1), ("dear", 1)]
        assert "the paper is torn" in told(cluster, "FailedScaleUp")

        cluster.advance(minutes=2)
        assert told(cluster, "ScaleUpTimedOut")
        assert (paper.orders[2:], paper.groups["dear"].members) == ([("cheap", 1)], [])


@pytest.mark.parametrize(
    ("name", "make", "complaint"),
    [
        ("papre", None, "choose from: external, local, paper"),
        ("paper", lambda *_: {}["region"], "KeyError: 'region'"),
        ("paper", lambda *_: sys.exit(3), "tried to exit"),
        ("paper", lambda *_: SimpleNamespace(routes=Paper().routes), "add `async def add_route`"),
    ],
)
def test_a_provider_that_cannot_start_is_refused(paper, monkeypatch, name, make, complaint):
    monkeypatch.setattr(clouds, "make", make)
    with pytest.raises(SetupError, match=complaint), cluster_with({"provider": name}):
        pass


@pytest.mark.parametrize(
    ("group", "complaint"),
    [
        ({"min": 2}, "min must not be above max"),
        ({"taints": ["gpu"]}, "key=value:Effect"),
        ({"capacity": {"cpu": "much"}}, "quantity"),
        ({"zone": "far north"}, "the label"),
        ({"zones": "a"}, "Did you mean zone"),
    ],
)
def test_a_wrong_group_is_refused(group, complaint):
    with pytest.raises(SetupError, match=complaint):
        Settings().overlaid({"cloud": {"node-groups": {"a": {"max": 1, **group}}}}, "the test")
