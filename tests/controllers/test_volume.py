import pytest

from tests.builders import claim, condition, mounting, names, node, pod, resource
from wherry import Cluster

STORAGE = "storage.k8s.io/v1"


def volume(name, size="1Gi", on=None, **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": "static", **spec}
    spec["csi"] = {"driver": "disk.example.com", "volumeHandle": name}
    if on:
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
    return resource("v1", "PersistentVolume", name, spec=spec)


def waiting_class(name, provisioner="kubernetes.io/no-provisioner", **more):
    return resource(
        STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer", **more
    )


def phase(cluster, kind, name):
    return cluster.get(kind, name)["status"]["phase"]


def why(cluster, name):
    return condition(cluster.get("pod", name), "PodScheduled")["message"]


def test_a_claim_just_works_grows_and_outlives_its_last_pod(cluster):
    cluster.apply(claim("data"))
    assert phase(cluster, "pvc", "data") == "Pending"

    cluster.apply(pod("first", volumes=mounting("data")))
    cluster.apply([pod("second", volumes=mounting("data")), claim("data", "2Gi")])
    assert len({each["spec"]["nodeName"] for each in cluster.list("pods")}) == 1
    assert cluster.get("pvc", "data")["status"]["capacity"] == {"storage": "2Gi"}

    cluster.delete("pvc", "data")
    cluster.delete("pod", "first")
    assert phase(cluster, "pvc", "data") == "Bound"
    cluster.delete("pod", "second")
    assert cluster.list("pvc") == cluster.list("pv") == []


def test_what_a_folder_cannot_be_is_said(cluster):
    cluster.apply([claim("shared", modes=["ReadWriteMany"]), pod("user", volumes=mounting("shared"))])

    (event,) = cluster.list("events", fields="reason=ProvisioningFailed")
    assert "shared between nodes" in event["message"]


def test_a_bare_cluster_has_no_class():
    with Cluster(bare=True) as cluster:
        assert cluster.list("storageclasses") == []


def test_an_ephemeral_volume_comes_and_goes_with_its_pod(cluster):
    cluster.apply(
        pod("user", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}])
    )
    assert (phase(cluster, "pvc", "user-scratch"), phase(cluster, "pod", "user")) == ("Bound", "Running")

    cluster.delete("pod", "user")
    assert cluster.list("pvc") == cluster.list("pv") == []


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_the_smallest_volume_that_fits_is_bound_and_never_handed_on(cluster, policy):
    cluster.apply([volume(size.lower(), size, persistentVolumeReclaimPolicy=policy) for size in ("1Gi", "5Gi", "9Gi")])
    cluster.apply(claim("data", "2Gi", storageClassName="static"))
    assert cluster.get("pvc", "data")["spec"]["volumeName"] == "5gi"

    cluster.delete("pvc", "data")
    cluster.apply(claim("data", "2Gi", storageClassName="static"))
    assert (phase(cluster, "pv", "5gi"), cluster.get("pvc", "data")["spec"]["volumeName"]) == ("Released", "9gi")


def test_a_waiting_claim_takes_a_volume_where_its_pod_can_go(cluster):
    cluster.apply([waiting_class("static"), volume("small", on="node-1"), volume("large", "5Gi", on="node-2")])
    cluster.apply(
        [
            node("node-1", unschedulable=True),
            claim("data", storageClassName="static"),
            claim("more", storageClassName="static"),
        ]
    )
    cluster.apply([pod("user", volumes=mounting("data")), pod("late", volumes=mounting("more"))])

    assert (cluster.get("pvc", "data")["spec"]["volumeName"], cluster.get("pod", "user")["spec"]["nodeName"]) == (
        "large",
        "node-2",
    )
    assert "2 node(s) didn't find available persistent volumes to bind" in why(cluster, "late")


def test_an_outside_provisioner_is_told_a_node_of_the_allowed_topology(cluster):
    allowed = [{"matchLabelExpressions": [{"key": "rack", "values": ["b"]}]}]
    cluster.apply(
        [node("node-3", {"rack": "b"}), waiting_class("static", "disk.example.com", allowedTopologies=allowed)]
    )
    cluster.apply([claim("data", storageClassName="static"), pod("user", volumes=mounting("data"))])
    assert cluster.get("pvc", "data")["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "node-3"
    assert "nodeName" not in cluster.get("pod", "user")["spec"]

    cluster.apply(volume("made", on="node-3", claimRef={"namespace": "default", "name": "data"}))
    assert cluster.get("pod", "user")["spec"]["nodeName"] == "node-3"


def test_zones_limits_and_exclusive_claims_keep_pods_away(cluster):
    zone = "topology.kubernetes.io/zone"
    cluster.apply([node(f"node-{number}", {zone: name}) for number, name in enumerate("abb", 1)])
    drivers = [{"name": "disk.example.com", "nodeID": "1", "allocatable": {"count": 1}}]
    cluster.apply(resource(STORAGE, "CSINode", "node-1", spec={"drivers": drivers}))
    for name in ("one", "two"):
        disk = volume(name, accessModes=["ReadWriteOncePod"])
        disk["metadata"]["labels"] = {zone: "a"}
        cluster.apply(
            [
                disk,
                claim(name, modes=["ReadWriteOncePod"], storageClassName="static"),
                pod(name, volumes=mounting(name)),
            ]
        )
    cluster.apply(pod("rival", volumes=mounting("one")))

    assert "1 node(s) exceed max volume count, 2 node(s) had no available volume zone" in why(cluster, "two")
    assert "ReadWriteOncePod" in why(cluster, "rival")


def test_a_volume_is_attached_to_one_node_at_a_time_also_when_its_claim_binds_late(cluster):
    def attached_to():
        return [each["spec"]["nodeName"] for each in cluster.list("volumeattachments")]

    cluster.apply([claim("data", storageClassName="static"), pod("first", nodeName="node-1", volumes=mounting("data"))])
    assert attached_to() == []

    cluster.apply(volume("disk"))
    cluster.apply(pod("second", nodeName="node-2", volumes=mounting("data")))
    assert attached_to() == ["node-1"]

    cluster.delete("pod", "first")
    assert attached_to() == ["node-2"]
    cluster.delete("pod", "second")
    assert (attached_to(), names(cluster.list("pv"))) == ([], ["disk"])


def test_two_volumes_for_one_disk_are_not_attached_to_two_nodes(cluster):
    twin = volume("twin")
    twin["spec"]["csi"]["volumeHandle"] = "disk"
    cluster.apply([volume("disk"), twin])
    for name, on in (("twin", "node-1"), ("disk", "node-2")):
        cluster.apply([claim(name, storageClassName="static", volumeName=name)])
        cluster.apply(pod(name, nodeName=on, volumes=mounting(name)))
    assert [each["spec"]["nodeName"] for each in cluster.list("volumeattachments")] == ["node-1"]

    cluster.delete("pod", "twin")
    assert [each["spec"]["nodeName"] for each in cluster.list("volumeattachments")] == ["node-2"]


def test_a_volume_for_one_node_that_needs_no_attaching_keeps_its_pods_together(cluster):
    cluster.apply(resource(STORAGE, "CSIDriver", "disk.example.com", spec={"attachRequired": False}))
    cluster.apply([volume("disk"), claim("data", storageClassName="static")])
    for name, on in (("first", "node-1"), ("second", "node-2")):
        cluster.apply(pod(name, nodeSelector={"kubernetes.io/hostname": on}, volumes=mounting("data")))
    assert "in use on another node" in condition(cluster.get("pod", "second"), "PodScheduled")["message"]

    cluster.delete("pod", "first")
    assert cluster.get("pod", "second")["spec"]["nodeName"] == "node-2"


def test_a_lun_leaves_a_silent_node_only_once_that_is_out_of_service(cluster):
    def holders():
        return names(each for each in cluster.list("nodes") if each["status"].get("volumesAttached"))

    lun = volume("disk")
    lun["spec"] |= {"csi": None, "fc": {"targetWWNs": ["50060e801049cfd1"], "lun": 2}}
    cluster.apply([lun, claim("data", storageClassName="static")])
    cluster.apply(pod("first", nodeName="node-1", volumes=mounting("data")))
    cluster.node("node-1").stop()
    in_use = {"status": {"volumesInUse": ["kubernetes.io/fc/[50060e801049cfd1]:2"]}}
    cluster.patch("node", "node-1", in_use, subresource="status")
    cluster.delete("pod", "first")
    cluster.patch("pod", "first", {"status": {"phase": "Failed"}}, subresource="status")
    cluster.apply(pod("second", nodeName="node-2", volumes=mounting("data")))
    cluster.advance(minutes=10)
    assert holders() == ["node-1"]

    cluster.patch(
        "node", "node-1", {"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]}}
    )
    assert holders() == ["node-2"]


def test_a_reserved_volume_stays_with_its_node_while_that_lists_it_even_with_no_pod_or_volume_left(cluster):
    def holders():
        return names(each for each in cluster.list("nodes") if each["status"].get("volumesAttached"))

    def report(name, *in_use):
        cluster.patch("node", name, {"status": {"volumesInUse": in_use or None}}, subresource="status")

    for name in ("node-2", "node-1"):
        cluster.node(name).stop()
        report(name, "wherry.dev/reserved/share")
    assert holders() == ["node-2"]

    report("node-2")
    assert holders() == ["node-1"]

    report("node-2", "wherry.dev/reserved/share")
    out_of_service = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    cluster.patch("node", "node-1", {"spec": {"taints": [out_of_service]}})
    assert holders() == ["node-2"]


def test_a_bound_claim_shows_the_access_modes_that_its_volume_gains(cluster):
    cluster.apply([volume("disk", storageClassName="own"), claim("data", storageClassName="own")])
    cluster.patch("pv", "disk", {"spec": {"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}})

    assert cluster.get("pvc", "data")["status"]["accessModes"] == ["ReadWriteOnce", "ReadOnlyMany"]
