import random

import pytest

from tests.builders import condition, deployment, names, node, pod, resource, service
from wherry import AsyncCluster
from wherry.controllers import endpoint
from wherry.controllers.util import backends
from wherry.controllers.util import slices as slicing


def slices(cluster, name):
    return cluster.list("endpointslices", labels=f"kubernetes.io/service-name={name}")


def addresses(cluster, name, **wanted):
    endpoints = (each for found in slices(cluster, name) for each in found["endpoints"] or ())
    return sorted(each["addresses"][0] for each in endpoints if wanted.items() <= each["conditions"].items())


def test_both_forms_follow_the_pods(cluster):
    cluster.apply(service("web"))
    assert [each["endpoints"] for each in slices(cluster, "web")] == [None]

    cluster.apply(deployment("web", 3))
    cluster.node("node-1").stop()
    cluster.advance(minutes=1)
    ips = {each["spec"]["nodeName"]: each["status"]["podIP"] for each in cluster.list("pods")}
    (subset,) = cluster.get("endpoints", "web")["subsets"]
    assert (
        addresses(cluster, "web", ready=False)
        == [each["ip"] for each in subset["notReadyAddresses"]]
        == [ips["node-1"]]
    )
    assert addresses(cluster, "web", ready=True) == sorted(each["ip"] for each in subset["addresses"])

    cluster.advance(minutes=5)
    assert addresses(cluster, "web", terminating=True) == [ips["node-1"]]
    assert "notReadyAddresses" not in cluster.get("endpoints", "web")["subsets"][0]

    cluster.delete("service", "web")
    assert slices(cluster, "web") == cluster.list("endpoints") == []


def test_one_more_pod_changes_one_slice(cluster):
    cluster.apply([service("web"), deployment("web", 130)])
    before = slices(cluster, "web")
    assert sorted(len(each["endpoints"]) for each in before) == [30, 100]

    cluster.apply(deployment("web", 131))
    assert sum(each not in before for each in slices(cluster, "web")) == 1
    assert len(set(addresses(cluster, "web"))) == 131


def test_a_users_endpoints_are_mirrored(cluster):
    subset = {"addresses": [{"ip": "192.0.2.1"}], "notReadyAddresses": [{"ip": "192.0.2.2"}], "ports": [{"port": 5432}]}
    cluster.apply([resource("v1", "Endpoints", "db", subsets=[subset]), service("db", selector=None)])
    assert (addresses(cluster, "db", ready=True), addresses(cluster, "db", ready=False)) == (
        ["192.0.2.1"],
        ["192.0.2.2"],
    )

    cluster.delete("endpoints", "db")
    assert slices(cluster, "db") == []


def test_a_service_range_is_ready_and_stays_while_an_address_needs_it(cluster):
    ranges = {"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "more"}}
    spec = {"clusterIP": "10.196.0.5", "ports": [{"port": 80}]}
    cluster.apply(ranges | {"spec": {"cidrs": ["10.196.0.0/24"]}})
    cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "far"}, "spec": spec})
    assert cluster.get("servicecidr", "more")["status"]["conditions"][0]["status"] == "True"

    cluster.delete("servicecidr", "more")
    cluster.advance(minutes=1)
    assert cluster.get("servicecidr", "more")["status"]["conditions"][0]["reason"] == "Terminating"

    cluster.delete("service", "far")
    assert [each["metadata"]["name"] for each in cluster.list("servicecidrs")] == ["kubernetes"]


def test_a_large_service_follows_its_pods_its_ports_and_its_nodes_zones(cluster):
    def listed():
        (each,) = cluster.list("endpointslices", labels="kubernetes.io/service-name=web")
        (subset,) = cluster.get("endpoints", "web")["subsets"]
        pods = {endpoint["targetRef"]["name"] for endpoint in each["endpoints"]}
        assert pods == {address["targetRef"]["name"] for address in subset["addresses"]}
        assert pods == set(names(cluster.list("pods", labels="app=web")))
        return each["ports"][0]["port"], subset["ports"][0]["port"], {one.get("zone") for one in each["endpoints"]}

    cluster.apply([deployment("web", 18), service("web")])
    first, second, *_ = names(cluster.list("pods"))
    cluster.patch("pod", first, {"metadata": {"labels": {"app": "other"}}})
    assert listed() == (80, 80, {None})

    for name in names(cluster.list("nodes")):
        cluster.patch("node", name, {"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}})
    cluster.delete("pod", second)
    assert listed() == (80, 80, {"a"})

    cluster.patch("service", "web", {"spec": {"ports": [{"port": 80, "targetPort": 8080}]}})
    assert listed() == (8080, 8080, {"a"})


@pytest.mark.parametrize("families", [["IPv4"], ["IPv4", "IPv6"]])
async def test_a_service_past_the_limits_follows_each_change_and_writes_only_what_it_must(families, monkeypatch):
    monkeypatch.setattr(backends, "FEW", 2)
    monkeypatch.setattr(endpoint, "_MOST_ADDRESSES", 6)
    monkeypatch.setattr(slicing, "SLICE_SIZE", 3)
    rng, spec = random.Random(len(families)), {"readinessGates": [{"conditionType": "example.com/on"}]}
    async with AsyncCluster(nodes=1, virtual_time=True, ip_families=families) as cluster:

        async def check():
            await cluster.settle()
            pods = {each["metadata"]["name"]: each for each in await cluster.list("pods")}
            is_ready = {name: condition(each, "Ready")["status"] == "True" for name, each in pods.items()}
            found = await cluster.list("endpointslices", labels="kubernetes.io/service-name=web")
            listed = [(one["addresses"][0], one["conditions"]["ready"]) for each in found for one in each["endpoints"]]
            assert sorted(listed) == sorted((ip["ip"], is_ready[n]) for n in pods for ip in pods[n]["status"]["podIPs"])
            assert all(len(each["endpoints"]) <= 3 for each in found)
            (subset,) = (endpoints := await cluster.get("endpoints", "web"))["subsets"]
            ready, unready = (subset.get(key, ()) for key in ("addresses", "notReadyAddresses"))
            assert [is_ready[each["targetRef"]["name"]] for each in ready] == [True] * min(sum(is_ready.values()), 6)
            assert [is_ready[each["targetRef"]["name"]] for each in unready] == [False] * (
                min(len(pods), 6) - len(ready)
            )
            assert ("annotations" in endpoints["metadata"]) == (len(pods) > 6)
            return pods, found, endpoints

        await cluster.apply(
            [service("web", ipFamilyPolicy="PreferDualStack"), *(pod(f"p{n}", {"app": "web"}) for n in range(7))]
        )
        *_, before = await check()
        await cluster.apply(pod("a", {"app": "web"}))
        pods, found, after = await check()
        assert after == before

        for step in range(14):
            if step % 7 == 3:
                await cluster.delete("endpointslice", rng.choice(found)["metadata"]["name"])
            elif rng.random() < 0.6:
                await cluster.delete("pod", rng.choice(list(pods)))
            else:
                await cluster.apply(pod(f"q{step}", {"app": "web"}, **rng.choice([{}, spec])))
            pods, found, _ = await check()


def test_mirrors_regroup_the_ports_and_copy_the_annotations(cluster):
    one, two = {"ip": "192.0.2.1"}, {"ip": "192.0.2.2"}
    a, b = {"name": "a", "port": 8}, {"name": "b", "port": 9}
    subsets = [{"addresses": [one], "notReadyAddresses": [one], "ports": [a, b]}, {"addresses": [two], "ports": [a]}]
    notes = {"kept": "yes", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    cluster.create(resource("v1", "Endpoints", "db", {"annotations": notes}, subsets=subsets))
    cluster.apply(service("db", selector=None))

    by_port = {port["name"]: each for each in slices(cluster, "db") for port in each["ports"]}
    readiness = {name: [e["conditions"]["ready"] for e in each["endpoints"]] for name, each in by_port.items()}
    assert readiness == {"a": [False, True], "b": [False]}
    assert [each["metadata"]["annotations"] for each in slices(cluster, "db")] == [{"kept": "yes"}] * 2

    cluster.patch("endpoints", "db", {"metadata": {"annotations": {"control-plane.alpha.kubernetes.io/leader": "a"}}})
    assert slices(cluster, "db") == []


def test_a_slice_lists_a_pod_once_its_node_exists_and_has_hints_once_it_is_ready(cluster):
    def listed():
        return [endpoint.get("hints") for each in slices(cluster, "web") for endpoint in each["endpoints"] or ()]

    cluster.apply([service("web", trafficDistribution="PreferSameZone"), pod("p", {"app": "web"}, nodeName="far")])
    cluster.patch("pod", "p", {"status": {"phase": "Running", "podIP": "192.0.2.1"}}, subresource="status")
    assert listed() == []

    cluster.apply(node("far", {"topology.kubernetes.io/zone": "a"}))
    assert listed() == [None]

    cluster.patch("pod", "p", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, subresource="status")
    assert listed() == [{"forZones": [{"name": "a"}]}]

    cluster.patch("service", "web", {"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}})
    assert listed() == [None]
    (event,) = cluster.list("events", fields="involvedObject.name=web")
    assert (event["reason"], event["source"]) == (
        "TopologyAwareHintsDisabled",
        {"component": "endpoint-slice-controller"},
    )


def test_neither_form_lists_a_pod_that_is_not_bound(cluster):
    cluster.apply([service("web"), pod("p", {"app": "web"}, schedulerName="unserved")])
    cluster.patch("pod", "p", {"status": {"phase": "Running", "podIP": "192.0.2.1"}}, subresource="status")

    assert addresses(cluster, "web") == []
    assert "subsets" not in cluster.get("endpoints", "web")
