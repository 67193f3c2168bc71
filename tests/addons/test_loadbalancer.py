import subprocess
import sys

import pytest

from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import service
from wherry.addons.addresses import MOST_NODES
from wherry.addons.loadbalancer import LoadBalancer

NODE = ["192.0.2.1"]


def balancer(name, *ports, protocol="TCP", **spec):
    ports = [{"name": f"p{port}", "port": port, "protocol": protocol} for port in ports or (80,)]
    return service(name, type="LoadBalancer", ports=ports, **spec)


@pytest.fixture(autouse=True)
async def controller(bare):
    return LoadBalancer(context_for(bare.running, LoadBalancer.name), reserved={22, 6443})


async def test_a_service_has_the_addresses_of_the_nodes_that_can_serve_it(bare):
    await bare.apply(balancer("web"))
    await bare.node("node-2", "192.0.2.2", external="198.51.100.2")
    await bare.node("node-3", "192.0.2.3", ready=False)
    await bare.node("node-4", "192.0.2.4", labels={"node.kubernetes.io/exclude-from-external-load-balancers": ""})
    await bare.node("node-5", "192.0.2.5", external="2001:db8::5")
    await bare.node("node-6", "not-an-address")
    assert await bare.published("services/web") == ["192.0.2.1", "198.51.100.2", "192.0.2.5"]

    await bare.node("node-1", "192.0.2.1", ready=False)
    await bare.call("DELETE", "nodes/node-5")
    assert await bare.published("services/web") == ["198.51.100.2"]


async def test_many_nodes_make_a_short_list(bare):
    await bare.apply(balancer("web"))
    for number in range(10, 30):
        await bare.node(f"node-{number}", f"192.0.2.{number}")
    assert len(await bare.published("services/web")) == MOST_NODES


async def test_a_local_service_has_only_the_nodes_with_a_ready_endpoint(bare):
    await bare.node("node-2", "192.0.2.2")
    await bare.apply(balancer("web", externalTrafficPolicy="Local"))
    assert await bare.published("services/web") == []

    here, there = endpoint("10.9.0.1", ready=False, nodeName="node-1"), endpoint("10.9.0.2", nodeName="node-2")
    await bare.apply(endpoint_slice("web", here, there))
    assert await bare.published("services/web") == ["192.0.2.2"]


@pytest.mark.parametrize("freeing", [("DELETE", None), ("PATCH", {"spec": {"type": "ClusterIP"}})])
async def test_a_second_service_waits_for_the_port(bare, freeing):
    for name in ("old", "new"):
        await bare.apply(balancer(name))
    assert (await bare.published("services/old"), await bare.published("services/new")) == (NODE, [])
    assert "port 80/TCP is held by the Service default/old" in await bare.warnings("new")

    await bare.call(freeing[0], "services/old", freeing[1])
    assert await bare.published("services/new") == NODE


async def test_the_older_service_wins_a_port_that_it_asks_for_later(bare):
    await bare.apply(balancer("old", 81))
    await bare.advance(2)
    await bare.apply(balancer("new", 80))
    await bare.apply(balancer("old", 80))
    assert (await bare.published("services/old"), await bare.published("services/new")) == (NODE, [])


async def test_a_service_that_waits_holds_no_port(bare):
    for made in (balancer("a", 22, 80), balancer("b", 80), balancer("c", 22, 80, protocol="UDP")):
        await bare.apply(made)
    assert [await bare.published(f"services/{name}") for name in "abc"] == [[], NODE, NODE]
    assert "port 22/TCP is held by the nodes themselves" in await bare.warnings("a")


async def test_the_address_goes_with_the_type(bare):
    await bare.apply(balancer("web"))
    await bare.call("PATCH", "services/web", {"spec": {"type": "NodePort"}})
    assert await bare.published("services/web") == []


async def test_a_service_of_another_class_is_left_alone(bare):
    await bare.apply(balancer("theirs", loadBalancerClass="example.com/other"), balancer("ours"))
    status = {"loadBalancer": {"ingress": [{"ip": "203.0.113.1"}]}}
    await bare.call("PATCH", "services/theirs/status", {"status": status})
    assert (await bare.published("services/theirs"), await bare.published("services/ours")) == (["203.0.113.1"], NODE)


def test_a_simulated_cluster_loads_nothing_heavy_for_the_way_in():
    code = "import sys, wherry.addons.loadbalancer, wherry.addons.ingress; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "wherry.addons.ingress.controller" in loaded
    assert not {"aiohttp", "cryptography", "dns"} & set(loaded)
