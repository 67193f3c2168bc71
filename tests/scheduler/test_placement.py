"""Affinity, spread, priority and devices."""

import pytest

from tests.builders import condition, deployment, names, node, nodes_of, pod, resource

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
DEVICES = "resource.k8s.io/v1"


@pytest.fixture
def cluster(cluster):
    """Zone a has two nodes, and zone b one."""
    cluster.apply([node("node-1", {ZONE: "a"}), node("node-2", {ZONE: "a"}), node("node-3", {ZONE: "b"})])
    return cluster


def term(app, key=HOST):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def why(cluster, name):
    return condition(cluster.get("pod", name), "PodScheduled")["message"]


def test_a_host_port_is_given_once_a_node(cluster):
    web = deployment("web", 4)
    web["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    cluster.apply(web)

    assert nodes_of(cluster, "web") == [None, "node-1", "node-2", "node-3"]


def test_init_containers_sidecars_and_extended_resources_count(cluster):
    def asking(name, cpu, **more):
        return {"name": name, "image": "i", "resources": {"requests": {"cpu": cpu}}, **more}

    cluster.apply(
        pod("fits", cpu="20", initContainers=[asking("a", "30"), asking("side", "10", restartPolicy="Always")])
    )
    cluster.apply(
        pod("large", cpu="1", initContainers=[asking("side", "10", restartPolicy="Always"), asking("a", "30")])
    )
    cluster.apply(pod("gpu", containers=[{"name": "a", "image": "i", "resources": {"limits": {"example.com/gpu": 1}}}]))

    assert cluster.get("pod", "fits")["spec"]["nodeName"]
    assert ("3 Insufficient cpu" in why(cluster, "large"), "3 Insufficient example.com/gpu" in why(cluster, "gpu")) == (
        True,
        True,
    )


def test_preferences_decide_among_fit_nodes(cluster):
    wish = {"weight": 1, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}}
    cluster.apply(node("node-1", {ZONE: "a"}, taints=[{"key": "old", "effect": "PreferNoSchedule"}]))
    cluster.apply([pod(f"p{n}", {"app": "x"}, affinity={"nodeAffinity": {PREFERRED: [wish]}}) for n in range(3)])

    assert nodes_of(cluster, "x") == ["node-2"] * 3


def test_anti_affinity_holds_in_both_directions(cluster):
    cluster.apply(deployment("db", 3, pod={"affinity": {"podAntiAffinity": {REQUIRED: [term("db", ZONE)]}}}))
    cluster.apply(pod("innocent", {"app": "db"}))

    assert nodes_of(cluster, "db").count(None) == 2
    assert "3 node(s) didn't satisfy existing pods anti-affinity rules" in why(cluster, "innocent")


def test_a_pod_waits_for_the_one_that_it_must_be_near(cluster):
    cluster.apply(deployment("web", 2, pod={"affinity": {"podAffinity": {REQUIRED: [term("cache")]}}}))
    assert nodes_of(cluster, "web") == [None, None]

    cluster.apply(pod("cache", {"app": "cache"}, nodeName="node-2"))
    assert nodes_of(cluster, "web") == ["node-2", "node-2"]


def test_a_group_that_wants_to_be_together_can_begin(cluster):
    cluster.apply(deployment("team", 3, pod={"affinity": {"podAffinity": {REQUIRED: [term("team")]}}}))

    assert len({*nodes_of(cluster, "team")} - {None}) == 1
    assert None not in nodes_of(cluster, "team")


@pytest.mark.parametrize(("more", "in_b", "pending"), [({}, 4, 0), ({"minDomains": 3}, 1, 6)])
def test_spread_over_zones(cluster, more, in_b, pending):
    constraint = term("web", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **more}
    cluster.apply(deployment("web", 8, pod={"topologySpreadConstraints": [constraint]}))

    assert [nodes_of(cluster, "web").count(place) for place in ("node-3", None)] == [in_b, pending]


def test_a_gate_holds_a_pod_until_it_is_lifted(cluster):
    cluster.apply(pod("gated", {"app": "x"}, schedulingGates=[{"name": "example.com/wait"}]))
    assert nodes_of(cluster, "x") == [None]

    cluster.apply(pod("gated", {"app": "x"}))
    assert nodes_of(cluster, "x") != [None]


def priority_class(name, value, **more):
    return resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **more)


def test_preemption_takes_the_fewest_and_least_and_spares_a_budget(cluster):
    cluster.apply(
        [priority_class("high", 100), priority_class("low", -1), priority_class("meek", 200, preemptionPolicy="Never")]
    )
    cluster.apply(pod("guarded", {"app": "guarded"}, cpu="30", nodeName="node-1", priorityClassName="low"))
    cluster.apply([pod(name, cpu="15", nodeName="node-2") for name in ("half", "other-half")])
    cluster.apply([pod("big", cpu="29", nodeName="node-3"), pod("small", cpu="1", nodeName="node-3")])
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    cluster.apply(resource("policy/v1", "PodDisruptionBudget", "budget", spec=budget))
    before = set(names(cluster.list("pods")))

    cluster.apply(pod("meek", cpu="20", priorityClassName="meek"))
    cluster.delete("pod", "meek")
    assert set(names(cluster.list("pods"))) == before

    cluster.apply(pod("urgent", cpu="20", priorityClassName="high"))
    assert before - set(names(cluster.list("pods"))) == {"big"}
    assert cluster.get("pod", "urgent")["spec"]["nodeName"] == "node-3"


def gpus(node_name, *numa_nodes):
    devices = [{"name": f"gpu-{n}", "attributes": {"numa": {"int": numa}}} for n, numa in enumerate(numa_nodes)]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    return resource(
        DEVICES,
        "ResourceSlice",
        node_name,
        spec={"driver": "gpu.example.com", "nodeName": node_name, "pool": pool, "devices": devices},
    )


def test_devices_are_allocated_by_selector_and_constraint_and_freed_again(cluster):
    selector = {"cel": {"expression": "device.attributes['gpu.example.com'].numa > 0"}}
    pair = {"name": "pair", "exactly": {"deviceClassName": "gpu", "count": 2}}
    devices = {"requests": [pair], "constraints": [{"matchAttribute": "gpu.example.com/numa"}]}
    wanting = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "pair"}]}
    cluster.apply(
        [
            pod("first", **wanting),
            gpus("node-1", 0, 0, 1, 2),
            resource(DEVICES, "DeviceClass", "gpu", spec={"selectors": [selector]}),
        ]
    )
    cluster.apply(resource(DEVICES, "ResourceClaimTemplate", "pair", spec={"spec": {"devices": devices}}))
    assert "3 cannot allocate all claims" in why(cluster, "first")

    cluster.apply(gpus("node-2", 1, 2, 2))
    (allocated,) = cluster.list("resourceclaims")
    assert [each["device"] for each in allocated["status"]["allocation"]["devices"]["results"]] == ["gpu-1", "gpu-2"]
    assert cluster.get("pod", "first")["spec"]["nodeName"] == "node-2"

    cluster.apply(pod("second", **wanting))
    assert "cannot allocate" in why(cluster, "second")
    cluster.delete("pod", "first")
    assert cluster.get("pod", "second")["spec"]["nodeName"] == "node-2"
    assert len(cluster.list("resourceclaims")) == 1


def test_a_pod_loses_its_nomination_to_a_more_important_one(cluster):
    on_one = {"cpu": "32", "nodeSelector": {HOST: "node-1"}}
    low = pod("low", **on_one)
    low["metadata"]["finalizers"] = ["example.com/slow"]
    cluster.apply([priority_class("mid", 10), priority_class("high", 20), low])
    cluster.node("node-1").stop()  # So its victim stays.
    for name in ("mid", "high"):
        cluster.apply(pod(name, priorityClassName=name, **on_one))

    assert [cluster.get("pod", name)["status"].get("nominatedNodeName") for name in ("mid", "high")] == [None, "node-1"]
    (event,) = cluster.list("events", fields="reason=Preempted")
    assert (event["action"], event["related"]["name"]) == ("Preempting", "mid")
