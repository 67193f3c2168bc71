"""What the proxy, the policies and the routes decide, with no kernel."""

from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry.api.codecs import json
from wherry.api.types.core import Node, Pod, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import NetworkPolicy
from wherry.network.kube_proxy import iptables, model, nftables
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.pods.routes import hop_to
from wherry.network.policy.model import PolicyInputs

CONFIG = NodeNetworkConfig(
    node="here",
    tag="wherry-00000000",
    address=ip_address("192.0.2.1"),
    own_pods=ip_network("10.244.0.0/24"),
    all_pods=ip_network("10.244.0.0/16"),
    services=ip_network("10.96.0.0/16"),
)
LEAVING = {"ready": False, "serving": True, "terminating": True}


def frontends(endpoints, zone="", metadata=None, port_name="", **spec):
    spec = {"clusterIPs": ["10.96.0.5"], "ports": [{"name": port_name, "port": 80, "nodePort": 30000}], **spec}
    status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}, {"ip": "192.0.2.10", "ipMode": "Proxy"}]}}
    service = json.from_plain({"metadata": metadata or {}, "spec": spec, "status": status}, Service)
    listed = [{"addresses": [f"10.244.0.{number}"], **fields} for number, fields in enumerate(endpoints, 1)]
    part = json.from_plain({"ports": [{"name": port_name, "port": 8080}], "endpoints": listed}, EndpointSlice)
    return model.of_service(service, [part], CONFIG, zone)


def backends(*arguments, at="10.96.0.5", **spec):
    found = {str(frontend.address): info for frontend, info in frontends(*arguments, **spec).items()}
    return [int(each.address) % 256 for each in found[at].backends]


def test_a_terminating_endpoint_serves_only_when_no_other_can():
    assert backends([{"conditions": LEAVING}, {}, {"conditions": {"ready": False}}]) == [2]
    assert backends([{"conditions": LEAVING}, {"conditions": {**LEAVING, "serving": False}}]) == [1]
    local = [{"conditions": LEAVING, "nodeName": "here"}, {"nodeName": "there"}]
    assert backends(local, externalTrafficPolicy="Local", at="None") == [1]
    assert backends(local, externalTrafficPolicy="Local") == [2]


def test_hints_count_only_if_every_endpoint_has_one_and_some_are_for_us():
    hinted = [{"hints": {"forZones": [{"name": zone}]}} for zone in "ab"]
    assert backends(hinted, zone="b") == [2]
    assert backends(hinted, zone="c") == [1, 2]
    assert backends([*hinted, {}], zone="b") == [1, 2, 3]


def test_the_frontends_of_a_service():
    found = frontends([{}], type="LoadBalancer", externalIPs=["192.0.2.8", "2001:db8::1"])
    assert {str(frontend.address) for frontend in found} == {"10.96.0.5", "None", "192.0.2.8", "192.0.2.9"}
    assert not frontends([{}], clusterIPs=["None"])
    assert not frontends([{}], metadata={"labels": {"service.kubernetes.io/headless": ""}})
    assert not frontends([{}], metadata={"labels": {"service.kubernetes.io/service-proxy-name": "other"}})


def test_source_ranges_that_name_nobody_here_let_nobody_in():
    found = frontends([{}], type="LoadBalancer", loadBalancerSourceRanges=["2001:db8::/32"])
    assert found[model.Frontend("tcp", ip_address("192.0.2.9"), 80)].sources == ()


@pytest.mark.parametrize("dialect", [nftables, iptables])
def test_no_text_of_a_users_reaches_a_rule(dialect):
    text = 'x"; flush ruleset\n-F #'
    annotations = {"service.beta.kubernetes.io/load-balancer-source-ranges": f"10.0.0.0/8,{text}"}
    metadata = {"name": text, "namespace": text, "uid": text, "labels": {text: text}, "annotations": annotations}
    endpoints = [{"nodeName": text}, {"addresses": [text]}]
    found = frontends(
        endpoints, "", metadata, text, type="LoadBalancer", sessionAffinity="ClientIP", externalIPs=[text]
    )

    written = repr([dialect.of_frontend(frontend, info, CONFIG) for frontend, info in found.items()])

    assert "10.0.0.0/8" in written
    assert "flush" not in written


ranges = st.builds(
    lambda n, size: ip_network((0x0A000000 + n, size), strict=False), st.integers(0, 255), st.integers(24, 32)
)


@given(ranges, st.lists(ranges, max_size=4))
def test_a_block_holds_just_the_addresses_that_no_exception_does(block, holes):
    peer = {"ipBlock": {"cidr": str(block), "except": list(map(str, holes))}}
    policy = json.from_plain({"spec": {"policyTypes": ["Egress"], "egress": [{"to": [peer]}]}}, NetworkPolicy)

    isolation = PolicyInputs(4, {}, lambda _: {}).isolation(Pod(), "Egress", [policy])

    allowed = {address for allowance in isolation for each in allowance.peers for address in each}
    assert allowed == set(block).difference(*holes)


def test_a_rule_whose_selector_finds_no_pod_allows_nothing():
    rule = {"from": [{"podSelector": {"matchLabels": {"app": "none"}}}]}
    policy = json.from_plain({"spec": {"policyTypes": ["Ingress"], "ingress": [rule]}}, NetworkPolicy)
    inputs = PolicyInputs(4, {}, lambda _: {})

    assert inputs.isolation(Pod(), "Ingress", [policy]) == ()
    assert inputs.isolation(Pod(), "Egress", [policy]) is None


@pytest.mark.parametrize(
    ("pods", "address", "is_tunnelled"),
    [
        ("10.244.1.0/24", "192.0.2.2", False),
        ("10.244.1.0/24", "198.51.100.2", True),
        ("0.0.0.0/0", "192.0.2.2", None),
        ("10.244.0.0/25", "192.0.2.2", None),
        ("192.168.0.0/24", "192.0.2.2", None),
    ],
)
def test_the_way_to_another_nodes_pods(pods, address, is_tunnelled):
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    node = json.from_plain({"spec": {"podCIDRs": [pods]}, "status": status}, Node)

    found = hop_to(node, CONFIG, "auto", [ip_network("192.0.2.0/24")])

    assert (found and found[1].is_tunnelled) == is_tunnelled
