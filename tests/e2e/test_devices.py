"""Devices on a real node: from device plugins, and from the drivers of resource claims."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.drivers import DRA_DRIVER, RESOURCE
from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container
from tests.e2e.test_node import NODE, driver
from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.wire.grpc import Connection, GrpcError

pytestmark = pytest.mark.xdist_group("test_node")  # They share its cluster.
DRA = "/apis/resource.k8s.io/v1"


def pod_resources(ns, method, request=None):
    async def ask():
        with Connection(ns.machine.layout.kubelet / "pod-resources/kubelet.sock") as kubelet:
            return Fields(await kubelet.send(f"/v1.PodResourcesLister/{method}", pack(request or {})))

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, ask()).result()


def test_a_device_plugin_gives_each_pod_its_own_healthy_device(ns, tmp_path):
    wanting = container(f"test -c /dev/widget && echo $WIDGETS; {SLEEP}", resources={"limits": {RESOURCE: 1}})
    with driver(ns, "device", tmp_path):
        until(lambda: ns.api("GET", NODE)["status"]["allocatable"][RESOURCE] == "2")
        for name in ("first", "second", "third"):
            ns.start(wanting, name=name)
        assert {until(lambda name=name: ns.logs(name)) for name in ("first", "second")} == {"a\n", "c\n"}
        assert ns.finished("third")["status"]["reason"] == f"OutOf{RESOURCE}"
        [held] = until(lambda: ns.main("first")["allocatedResourcesStatus"])
        device = ns.logs("first").strip()
        assert held == {"name": RESOURCE, "resources": [{"resourceID": device, "health": "Healthy"}]}

        pods = {pod.text(1): pod for pod in pod_resources(ns, "List").messages(1) if pod.text(2) == ns.name}
        listed = pods["first"].message(3).message(2)
        assert (pods.keys(), listed.text(1), listed.texts(2)) == ({"first", "second"}, RESOURCE, [device])
        offered = pod_resources(ns, "GetAllocatableResources").messages(1)
        assert [(each.text(2), each.message(3).message(1).number(1)) for each in offered] == [("a", 1), ("c", 1)]
        with pytest.raises(GrpcError, match="not found"):
            pod_resources(ns, "Get", {1: "third", 2: ns.name})
    until(lambda: ns.api("GET", NODE)["status"]["allocatable"][RESOURCE] == "0")


def test_a_claim_is_prepared_once_for_its_pods_and_is_held_until_it_is_unprepared(ns, tmp_path):
    pool = {"name": "alpha", "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": DRA_DRIVER, "nodeName": "alpha", "pool": pool, "devices": [{"name": "one"}]}
    ns.api("POST", f"{DRA}/deviceclasses", {"metadata": {"name": "gadget"}, "spec": {}})
    wish = {"devices": {"requests": [{"name": "gadget", "exactly": {"deviceClassName": "gadget"}}]}}
    claims = f"{DRA}/namespaces/{ns.name}/resourceclaims"
    script = f"test -c /dev/gadget && echo $GADGET || echo none; {SLEEP}"
    user = container(script, resources={"claims": [{"name": "mine"}]})
    spec = {"nodeName": "", "resourceClaims": [{"name": "mine", "resourceClaimName": "shared"}]}

    (tmp_path / "NodePrepareResources").write_text("nonsense")
    with driver(ns, "dra", tmp_path):
        until((tmp_path / "registered").exists)  # Until then, the node may delete the driver's slices.
        ns.api("POST", f"{DRA}/resourceslices", {"metadata": {"name": "gadgets"}, "spec": offer})
        ns.api("POST", claims, {"metadata": {"name": "shared"}, "spec": wish})
        ns.start(user, name="first", **spec)
        until(lambda: f"of the DRA driver {DRA_DRIVER} gave a reply" in ns.kubectl("get", "events"))
        (tmp_path / "NodePrepareResources").unlink()
        assert until(lambda: ns.logs("first")) == "one\n"

        (tmp_path / "calls").unlink()
        ns.start(container(script), name="second", **spec)
        assert until(lambda: ns.logs("second")) == "none\n"
        health = {"resourceID": "example.com/gadget=one", "health": "Unhealthy", "message": "too hot"}
        until(lambda: ns.main("first")["allocatedResourcesStatus"] == [{"name": "claim:mine", "resources": [health]}])
        listed = pod_resources(ns, "Get", {1: "first", 2: ns.name}).message(1).message(3).message(5)
        assert [listed.text(2), *map(listed.message(4).text, (2, 3, 4))] == ["shared", DRA_DRIVER, "alpha", "one"]

        ns.delete("first")
        assert not (tmp_path / "calls").exists()
        (tmp_path / "NodeUnprepareResources").write_text("INTERNAL")
        ns.api("DELETE", f"{ns.root}/pods/second")
        assert DRA_DRIVER in ns.event("FailedUnprepareDynamicResources")
        until(lambda: ns.main("second")["state"]["terminated"])
        assert ns.pod("second")["status"]["phase"] == "Running"
        (tmp_path / "NodeUnprepareResources").unlink()
        until(lambda: not ns.names() and "allocation" not in ns.api("GET", f"{claims}/shared")["status"])
    (ns.machine.layout.kubelet / "plugins_registry/gadgets.sock").unlink()
