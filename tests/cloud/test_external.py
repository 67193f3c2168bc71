"""A cluster whose cloud controller manager is someone else's. The tests play that part."""

import pytest

from tests.builders import pod, service
from tests.cloud.clouds import cluster_with, taints
from wherry.cloud.marks import UNINITIALIZED
from wherry.config.errors import SetupError
from wherry.config.settings import Settings

ADDRESSES = [{"type": "InternalIP", "address": "192.0.2.7"}, {"type": "Hostname", "address": "a.cloud.internal"}]


def test_a_node_waits_for_its_provider_and_leaves_it_its_addresses_range_and_load_balancers():
    cloud = {"provider": "external", "assigns-ranges": True}
    with cluster_with(cloud, node={"provider-id": "rack://{node}"}) as cluster:
        cluster.add_node("added")
        cluster.apply([pod("web"), service("web", type="LoadBalancer")])
        for name in ("node-1", "added"):
            spec = cluster.get("node", name)["spec"]
            assert (spec["providerID"], "podCIDR" in spec) == (f"rack://{name}", False)
            assert taints(cluster.get("node", name)) == [UNINITIALIZED]
        assert "nodeName" not in cluster.get("pod", "web")["spec"]

        cluster.patch("node", "node-1", {"status": {"addresses": ADDRESSES}}, subresource="status")
        cluster.patch("node", "node-1", {"spec": {"taints": [], "podCIDR": "10.244.9.64/26"}})
        cluster.node("node-1").stop()
        cluster.node("node-1").start()
        cluster.advance(seconds=5)
        assert cluster.get("node", "node-1")["status"]["addresses"] == ADDRESSES
        assert taints(cluster.get("node", "node-1")) == []
        assert cluster.get("pod", "web")["status"]["podIP"] == "10.244.9.66"
        assert cluster.get("service", "web")["status"]["loadBalancer"] == {}


def test_a_provider_may_leave_ranges_and_load_balancers_to_wherry():
    with cluster_with({"provider": "external", "has-load-balancers": False}) as cluster:
        cluster.apply(service("web", type="LoadBalancer"))
        assert cluster.get("node", "node-1")["spec"]["podCIDR"].endswith("/24")
        assert cluster.get("service", "web")["status"]["loadBalancer"]["ingress"]


@pytest.mark.parametrize(
    ("cloud", "cause"),
    [({"provider": "external", "options": {"a": 1}}, "its own settings"), ({"assigns-ranges": True}, "`external`")],
)
def test_settings_for_another_kind_of_provider_are_refused(cloud, cause):
    with pytest.raises(SetupError, match=cause):
        Settings().overlaid({"cloud": cloud}, "the test")
