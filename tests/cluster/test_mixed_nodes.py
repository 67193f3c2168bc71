"""Simulated nodes with devices, and on other platforms."""

import pytest

from tests.builders import names, pod, resource
from wherry import ApiError

GPUS = "gpu.example.com"


def with_gpu(name, *expressions):
    selectors = [{"cel": {"expression": each}} for each in expressions]
    request = {"name": "gpu", "exactly": {"deviceClassName": GPUS, "selectors": selectors}}
    claim = resource("resource.k8s.io/v1", "ResourceClaim", name, spec={"devices": {"requests": [request]}})
    return [claim, pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])]


def test_pods_go_to_the_nodes_that_have_their_devices(cluster):
    cluster.add_node("small", devices={GPUS: 1})
    cluster.add_node("large", devices={GPUS: [{"attributes": {"model": "big"}, "capacity": {"memory": "80Gi"}}]})
    of_driver = f"device.capacity['{GPUS}']"
    cluster.apply(with_gpu("a", f"'memory' in {of_driver} && {of_driver}.memory == quantity('80Gi')"))
    cluster.apply(with_gpu("b"))
    cluster.apply(with_gpu("c"))
    assert [each["spec"].get("nodeName") for each in cluster.list("pods")] == ["large", "small", None]

    cluster.add_node("many", devices={GPUS: 130})
    assert cluster.get("pod", "c")["status"]["phase"] == "Running"


def test_a_node_with_a_faulty_device_is_not_added(cluster):
    for wrong in ({"devices": {"example.com/gpu": 1}}, {"devices": {GPUS: -1}}, {"os": "plan9"}, {"arch": "aarch64"}):
        with pytest.raises(ValueError, match=r"not|must"):
            cluster.add_node("bad", **wrong)
    with pytest.raises(ApiError, match="name"):
        cluster.add_node("bad", devices={GPUS: [{"name": "Not A Name"}]})
    assert "bad" not in names(cluster.list("nodes"))


def test_an_image_runs_only_on_its_platforms(cluster):
    cluster.add_node("arm", arch="arm64")
    cluster.image("app:*", platforms=["linux/amd64"])
    cluster.apply([pod(arch, nodeSelector={"kubernetes.io/arch": arch}) for arch in ("amd64", "arm64")])
    assert cluster.get("node", "arm")["status"]["nodeInfo"]["architecture"] == "arm64"
    assert cluster.get("pod", "amd64")["status"]["phase"] == "Running"
    [status] = cluster.get("pod", "arm64")["status"]["containerStatuses"]
    assert "no match for platform linux/arm64" in status["state"]["waiting"]["message"]


def test_a_windows_node_makes_the_checks_of_windows(cluster):
    def status(name):
        return cluster.get("pod", name)["status"]

    cluster.add_node("win", os="windows")
    on_it = {"nodeSelector": {"kubernetes.io/os": "windows"}}
    administrator = {"runAsNonRoot": True, "windowsOptions": {"runAsUserName": "ContainerAdministrator"}}
    cluster.apply(
        [
            pod("fits", os={"name": "windows"}, **on_it),
            pod("linux", os={"name": "linux"}, **on_it),
            pod("astray", os={"name": "windows"}, nodeName="node-1"),
            pod("labelled", labels={"kubernetes.io/os": "linux"}, **on_it),
            pod("administrator", securityContext=administrator, **on_it),
            pod("user-0", cpu="1", securityContext={"runAsNonRoot": True, "runAsUser": 0}, **on_it),
        ]
    )
    assert [status(name)["phase"] for name in ("fits", "user-0")] == ["Running"] * 2
    assert [status(name)["reason"] for name in ("linux", "astray")] == ["PodOSNotSupported"] * 2
    assert status("labelled")["reason"] == "PodOSSelectorNodeLabelDoesNotMatch"
    assert "breaks non-root policy" in status("administrator")["containerStatuses"][0]["state"]["waiting"]["message"]

    larger = {"spec": {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "2"}}}]}}
    with pytest.raises(ApiError, match="only supported on linux"):
        cluster.patch("pod", "user-0", larger, subresource="resize")
