from ipaddress import ip_network

import pytest

from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import service
from wherry.addons.addresses import Publishing
from wherry.addons.loadbalancer.pool import PoolLoadBalancer

ANNOUNCER = "wherry.dev/announced-by"


@pytest.fixture(autouse=True)
async def controller(bare):
    await bare.node("node-2", "192.0.2.2")
    PoolLoadBalancer(context_for(bare.running, PoolLoadBalancer.name), [ip_network("198.51.100.0/30")], Publishing())


def balanced(name, **spec):
    return service(name, type="LoadBalancer", **spec)


async def test_each_service_has_an_address_of_its_own_while_the_pool_lasts(bare):
    for each in (balanced("fixed", loadBalancerIP="198.51.100.2"), balanced("a"), balanced("b"), balanced("late")):
        await bare.apply(each)
    await bare.apply(balanced("thief", loadBalancerIP="198.51.100.1"), balanced("far", loadBalancerIP="192.0.2.1"))
    expected = {
        "fixed": ["198.51.100.2"],
        "a": ["198.51.100.1"],
        "b": ["198.51.100.3"],
        "late": [],
        "thief": [],
        "far": [],
    }
    assert {name: await bare.published(f"services/{name}") for name in expected} == expected
    assert "has no free IPv4 address" in await bare.warnings("late")
    assert "198.51.100.1 is held by the Service default/a" in await bare.warnings("thief")
    assert "192.0.2.1 is not in network.load-balancer-pool" in await bare.warnings("far")

    await bare.call("DELETE", "services/b")
    assert await bare.published("services/late") == ["198.51.100.3"]


async def test_an_address_moves_only_when_its_node_is_lost_or_has_no_endpoint(bare):
    async def announcer(name):
        return (await bare.call("GET", f"services/{name}"))["metadata"]["annotations"][ANNOUNCER]

    await bare.apply(balanced("any"), balanced("local", externalTrafficPolicy="Local"))
    assert await announcer("local") == ""
    for node in ("node-1", "node-2"):
        await bare.apply(endpoint_slice("local", endpoint("10.244.0.5", nodeName=node)))
        assert await announcer("local") == node

    first = await announcer("any")
    await bare.node(first, f"192.0.2.{first[-1]}", ready=False)
    assert (second := await announcer("any")) not in ("", first)
    await bare.node(first, f"192.0.2.{first[-1]}")
    assert await announcer("any") == second
