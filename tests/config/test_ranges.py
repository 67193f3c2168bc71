"""How a cluster's ranges are sized, and which are refused."""

import pytest

from wherry.config import ranges
from wherry.config.errors import SetupError
from wherry.config.settings import Settings


def planned(remembered=None, **changes):
    settings = (remembered or Settings(runtime="containerd")).overlaid(changes, "config.yaml")
    settings = settings if remembered else ranges.sized(settings)
    ranges.check(settings, remembered)
    return settings


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (250, "10.244.0.0/16 10.95.0.0/24 10.96.0.0/16"),
        (1000, "10.244.0.0/14 10.95.0.0/22 10.96.0.0/16"),
        (4097, "10.224.0.0/11 10.95.0.0/19 10.96.0.0/14"),
        (32768, "10.128.0.0/9 10.95.0.0/16 10.96.0.0/12"),
    ],
)
def test_ranges_grow_with_the_expected_number_of_nodes(nodes, expected):
    settings = planned(network={"expected-nodes": nodes})
    assert f"{settings.addresses().pods} {settings.addresses().nodes} {settings.server.service_cidr}" == expected


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"network": {"cluster-cidr": "10.0.0.0/8"}}, "cluster-cidr, 10.0.0.0/8, overlaps network.node-cidr"),
        ({"server": {"service-cidr": "10.244.8.0/24"}}, "overlaps server.service-cidr"),
        ({"nodes": 3, "network": {"cluster-cidr": "10.1.0.0/23"}}, "has room for 2 of 3 nodes"),
        ({"nodes": 3, "network": {"node-cidr": "10.1.0.0/30"}}, "node-cidr, 10.1.0.0/30, has room for 1"),
        ({"network": {"cluster-cidr": "fd00::/72"}}, "cluster-cidr must be a /64 or larger"),
        ({"network": {"cluster-cidr": "fd00::/8"}}, "must be a /48 or smaller"),
        ({"network": {"cluster-cidr": "10.1.0.0/16,10.2.0.0/16"}}, "only one range of each IP family"),
        ({"network": {"cluster-cidr": "fd00::/48"}, "server": {"service-cidr": "10.1.0.0/16"}}, "the same IP families"),
        ({"network": {"cluster-cidr": "fd00::/48", "proxy": "iptables"}}, "IPv6 needs nftables"),
        ({"network": {"load-balancer-pool": ["fd00::/120"]}}, "the cluster has no IPv6"),
        ({"network": {"load-balancer-pool": ["10.1.0.9-10.1.0.1"]}}, "load-balancer-pool must list ranges"),
        ({"network": {"load-balancer-pool": ["10.1.0.1-fd00::1"]}}, "load-balancer-pool must list ranges"),
        ({"network": {"load-balancer-pool": ["127.0.0.0/24"]}}, "may not be in the loopback range"),
        ({"network": {"load-balancer-pool": ["10.96.0.8/30"]}}, "overlaps server.service-cidr"),
        ({"network": {"stub-domains": {"a..b": ["10.0.0.1"]}}}, "stub-domains must be like"),
        ({"network": {"stub-domains": {"corp": ["ns.corp:53"]}}}, "a resolver of stub-domains must be like"),
        ({"network": {"conceal": ["metadata"]}}, "conceal must be a range"),
        ({"server": {"service-cidr": "10.96.0.0/29"}}, "a /28 or larger"),
    ],
)
def test_a_range_that_cannot_work_is_refused_by_name(changes, complaint):
    with pytest.raises(SetupError, match=complaint):
        planned(**changes)


def test_a_range_that_is_left_out_has_the_families_of_the_other():
    assert (
        planned(network={"cluster-cidr": "fd00::/56,10.1.0.0/16"}).server.service_cidr
        == "fd00:10:96::/108,10.96.0.0/16"
    )
    dual = planned(server={"service-cidr": "10.96.0.0/16,fd00::/112"})
    assert (dual.pods_of_node(1), dual.addresses_of_node(1)) == (
        "10.244.1.0/24,fd00:10:244:1::/64",
        "10.95.0.3,fd00:10:95::3",
    )


def test_the_pods_range_cannot_move_under_a_cluster():
    with pytest.raises(SetupError, match=r"cannot become 10\.240\.0\.0/12"):
        planned(planned(), network={"expected-nodes": 4000})
