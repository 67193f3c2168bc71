"""A real node's drivers, measurements and health."""

import json
from contextlib import contextmanager

from tests.e2e.drivers import DRIVER
from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, Namespace, condition, container, mount

NODE = "/api/v1/nodes/alpha"
STORAGE = "/apis/storage.k8s.io/v1"


def driver(ns, kind, folder):
    return ns.machine.background("python", "-m", "tests.e2e.drivers", kind, ns.machine.layout.kubelet, folder)


@contextmanager
def csi_driver(ns, folder, spec):
    """Run the CSI driver, yield its entry in the CSINode, and then leave the shared cluster without it."""

    def registered():
        return ns.api("GET", f"{STORAGE}/csinodes/alpha")["spec"].get("drivers")

    ns.api("POST", f"{STORAGE}/csidrivers", {"metadata": {"name": DRIVER}, "spec": spec})
    with driver(ns, "csi", folder):
        yield until(registered)[0]
    (ns.machine.layout.kubelet / "plugins_registry/folders.sock").unlink()
    ns.api("DELETE", f"{STORAGE}/csidrivers/{DRIVER}")
    until(lambda: not registered())


def test_a_pod_waits_for_its_volume_to_be_attached(ns, tmp_path):
    with csi_driver(ns, tmp_path, {"attachRequired": True}):
        claim = ns.bound_claim(csi={"driver": DRIVER, "volumeHandle": "one"}, volumeMode="Block")
        device = {"name": "data", "devicePath": "/dev/data"}
        ns.start(container(f"head -c 3 /dev/data | wc -c; {SLEEP}", volumeDevices=[device]), volumes=[claim])

        attachment = until(lambda: ns.api("GET", f"{STORAGE}/volumeattachments")["items"][0])
        assert (attachment["spec"]["attacher"], attachment["spec"]["nodeName"]) == (DRIVER, "alpha")
        until(lambda: "not yet attached" in json.dumps(ns.api("GET", f"{ns.root}/events")))
        assert not (tmp_path / "calls").exists()

        status = f"{STORAGE}/volumeattachments/{attachment['metadata']['name']}/status"
        ns.api("PATCH", status, {"status": {"attached": True}}, "application/merge-patch+json")  # As an attacher does.
        assert until(ns.logs) == "3\n"
        assert ns.api("GET", NODE)["status"]["volumesInUse"] == [f"kubernetes.io/csi/{DRIVER}^one"]

        ns.delete()
        until(lambda: not ns.api("GET", f"{STORAGE}/volumeattachments")["items"])
        assert (tmp_path / "calls").read_text().split()[-1] == "NodeUnstageVolume"


def test_a_pod_fails_if_the_node_has_no_room_for_its_volume_and_the_limit_is_lowered(ns, tmp_path):
    with csi_driver(ns, tmp_path, {"attachRequired": True, "nodeAllocatableUpdatePeriodSeconds": 600}):
        claim = ns.bound_claim(csi={"driver": DRIVER, "volumeHandle": "one"})
        ns.start(container(volumeMounts=[mount("data")]), volumes=[claim])
        name = until(lambda: ns.api("GET", f"{STORAGE}/volumeattachments")["items"][0])["metadata"]["name"]

        (tmp_path / "most").write_text("3")
        exhausted = {"status": {"attachError": {"errorCode": 8, "message": "no slot is free"}}}
        ns.api("PATCH", f"{STORAGE}/volumeattachments/{name}/status", exhausted, "application/merge-patch+json")

        assert ns.finished()["status"]["reason"] == "VolumeAttachmentLimitExceeded"
        assert ns.api("GET", f"{STORAGE}/csinodes/alpha")["spec"]["drivers"][0]["allocatable"] == {"count": 3}
        ns.delete()
        until(lambda: not ns.api("GET", f"{STORAGE}/volumeattachments")["items"])


def test_a_csi_driver_gets_tokens_and_is_asked_again_as_it_wants(ns, tmp_path):
    spec = {"volumeLifecycleModes": ["Ephemeral"], "requiresRepublish": True, "nodeAllocatableUpdatePeriodSeconds": 10}
    spec |= {"tokenRequests": [{"audience": "vault"}], "serviceAccountTokenInSecrets": True}
    with csi_driver(ns, tmp_path, spec):
        (tmp_path / "most").write_text("5")
        ns.start(container(volumeMounts=[mount("data")]), volumes=[{"name": "data", "csi": {"driver": DRIVER}}])
        ns.ready()
        (tmp_path / "secrets").unlink()
        ns.patch("pods/pod", {"metadata": {"labels": {"changed": "yes"}}})
        secrets = json.loads(until(lambda: (tmp_path / "secrets").exists() and (tmp_path / "secrets").read_text()))

        given = json.loads(secrets["csi.storage.k8s.io/serviceAccount.tokens"])["vault"]
        asked = {"spec": {"token": given["token"], "audiences": ["vault"]}}
        user = ns.api("POST", "/apis/authentication.k8s.io/v1/tokenreviews", asked)["status"]["user"]
        assert user["extra"]["authentication.kubernetes.io/pod-name"] == ["pod"]
        assert given["expirationTimestamp"].endswith("Z")
        until(lambda: ns.api("GET", f"{STORAGE}/csinodes/alpha")["spec"]["drivers"][0]["allocatable"] == {"count": 5})
        ns.delete()


def assert_the_driver_measures_the_volume(ns):
    def measured():
        volumes = (each for pod in ns.api("GET", f"{NODE}/proxy/stats/summary")["pods"] for each in pod["volume"])
        return [each for each in volumes if each.get("pvcRef", {}).get("namespace") == ns.name]

    volume = until(measured)[0]
    figures = ("capacityBytes", "availableBytes", "usedBytes", "inodes", "inodesFree", "inodesUsed")
    assert [volume[name] for name in figures] == [100, 70, 30, 10, 7, 3]


def assert_the_volume_is_expanded_once_the_driver_can(ns, work):
    def status():
        return ns.api("GET", f"{ns.root}/persistentvolumeclaims/data")["status"]

    (work / "NodeExpandVolume").write_text("INTERNAL")
    size = {"storage": "2Gi"}  # What follows is a resizer's part.
    ns.api(
        "PATCH", f"/api/v1/persistentvolumes/{ns.name}", {"spec": {"capacity": size}}, "application/merge-patch+json"
    )
    pending = {"allocatedResources": size, "allocatedResourceStatuses": {"storage": "NodeResizePending"}}
    ns.patch("persistentvolumeclaims/data/status", {"status": pending})
    assert DRIVER in until(lambda: condition({"status": status()}, "NodeResizeError"))["message"]
    (work / "NodeExpandVolume").unlink()
    until(lambda: status()["capacity"] == size)
    assert not status().keys() & {"conditions", "allocatedResourceStatuses"}
    assert json.loads((work / "expanded").read_text()) == {"bytes": 2**31, "secrets": {"password": "sesame"}}


def test_a_csi_driver_stages_once_and_publishes_for_each_pod(ns, tmp_path):
    spec = {"attachRequired": False, "podInfoOnMount": True, "volumeLifecycleModes": ["Persistent", "Ephemeral"]}
    ns.create("secrets", "key", stringData={"password": "sesame"})
    with csi_driver(ns, tmp_path, spec) as listed:
        assert (listed["nodeID"], ns.api("GET", NODE)["metadata"]["labels"]["example.com/zone"]) == ("id-7", "a")

        key = {"name": "key", "namespace": ns.name}
        source = {"driver": DRIVER, "volumeHandle": "one", "fsType": "ext4"}
        source |= {"nodeStageSecretRef": key, "nodeExpandSecretRef": key}
        claim = ns.bound_claim(csi=source, mountOptions=["vers=3.0"])
        for name in ("first", "second"):
            ns.start(
                container(f"touch /data/{name}; {SLEEP}", volumeMounts=[mount("data")]), name=name, volumes=[claim]
            )
            until((tmp_path / "volume" / name).exists)
        staged = json.loads((tmp_path / "staged").read_text())
        assert staged == {"secrets": {"password": "sesame"}, "flags": ["vers=3.0"]}
        assert_the_driver_measures_the_volume(ns)
        assert_the_volume_is_expanded_once_the_driver_can(ns, tmp_path)

        (tmp_path / "NodeUnpublishVolume").write_text("INTERNAL")
        ns.api("DELETE", f"{ns.root}/pods/first")
        ns.event("FailedUnmount")
        assert f"CSI driver {DRIVER}" in ns.machine.attempt("wherry", "why", "pod/first", "-n", ns.name).stdout
        assert (tmp_path / "volume/first").exists()
        (tmp_path / "NodeUnpublishVolume").unlink()
        until(lambda: "first" not in ns.names())
        assert "NodeUnstageVolume" not in (tmp_path / "calls").read_text()
        ns.delete("second")
        assert (tmp_path / "calls").read_text().split()[-2:] == ["NodeUnpublishVolume", "NodeUnstageVolume"]
        assert (tmp_path / "volume/first").exists()

        (tmp_path / "broken").touch()  # The driver mounts it read-only, so its group cannot be changed.
        owner = container("stat -c %g /data/first", volumeMounts=[mount("data")])
        ns.start(owner, name="owner", volumes=[claim], securityContext={"fsGroup": 777}, restartPolicy="Never")
        until(lambda: "Read-only file system" in ns.kubectl("get", "events"))
        (tmp_path / "broken").unlink()
        ns.finished("owner")
        assert ns.logs("owner") == "777\n"
        ns.delete("owner")

        inline = {"name": "data", "csi": {"driver": DRIVER, "nodePublishSecretRef": {"name": "key"}}}
        [context] = ns.output(container("cat /data/context", volumeMounts=[mount("data")]), volumes=[inline])
        assert {"csi.storage.k8s.io/pod.name": "pod", "password": "sesame"}.items() <= json.loads(context).items()
        ns.delete()


def test_a_pods_traffic_passes_a_token_bucket_each_way(ns):
    def buckets():
        found = json.loads(ns.machine.run("tc", "-json", "-statistics", "qdisc"))
        return {each["options"]["rate"] * 8: each["bytes"] for each in found if each["kind"] == "tbf"}

    rates = {"kubernetes.io/ingress-bandwidth": "8M", "kubernetes.io/egress-bandwidth": "16M"}
    ns.start(container(f"head -c 50000 /dev/zero >/tmp/file; httpd -h /tmp; {SLEEP}"), annotations=rates)
    url = f"http://{ns.ready()['status']['podIP']}/file"
    until(lambda: len(ns.machine.attempt("busybox", "wget", "-Y", "off", "-qO-", url).stdout) == 50000)
    passed = buckets()
    assert 0 < passed[8e6] < 50000 < passed[16e6]
    ns.delete()
    assert not buckets()


def test_the_node_measures_its_pods(ns):
    limited = {"limits": {"memory": "100M"}}
    ns.start(container(f"head -c 20000000 /dev/zero >/dev/shm/ballast; echo full; {SLEEP}", resources=limited))
    until(ns.logs)
    summary = ns.api("GET", f"{NODE}/proxy/stats/summary")
    [pod] = [pod for pod in summary["pods"] if pod["podRef"]["namespace"] == ns.name]
    assert 20e6 < pod["containers"][0]["memory"]["workingSetBytes"] <= pod["memory"]["workingSetBytes"] < 60e6
    for memory in (each["memory"] for each in (summary["node"], pod, *pod["containers"])):
        assert 0 < memory["rssBytes"] < memory["usageBytes"]
        assert 0 <= memory["majorPageFaults"] < memory["pageFaults"]
    assert pod["memory"]["availableBytes"] == 100e6 - pod["memory"]["workingSetBytes"]
    assert pod["ephemeral-storage"]["capacityBytes"] == summary["node"]["fs"]["capacityBytes"]
    sample = f'container_cpu_usage_seconds_total{{container="main",namespace="{ns.name}",pod="pod"}} 0.'
    assert sample in ns.api("GET", f"{NODE}/proxy/metrics/resource")


def test_a_pod_that_overfills_its_empty_dir_is_evicted(ns):
    main = container(f"head -c 3000000 /dev/zero >/disk/big; {SLEEP}", volumeMounts=[mount("disk")])
    ns.start(main, volumes=[{"name": "disk", "emptyDir": {"sizeLimit": "1Mi"}}])
    assert ns.finished()["status"]["reason"] == "Evicted"


def test_a_problem_in_the_kernel_log_becomes_a_condition(ns):
    (ns.machine.folder / "kernel.log").write_text("2,91,1000,-;EXT4-fs (vda): Remounting filesystem read-only\n")
    until(lambda: condition(ns.api("GET", NODE), "ReadonlyFilesystem")["status"] == "True")
    assert condition(ns.api("GET", NODE), "ReadonlyFilesystem")["message"].startswith("EXT4-fs")


def test_a_node_short_of_memory_evicts_and_a_pod_deleted_behind_its_back_is_cleared_away(machine):
    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        ns = Namespace(machine, api, "work")
        ns.start(name="hungry")
        uid = ns.start(name="orphan")["metadata"]["uid"]
        for name in ns.names():
            ns.ready(name)

    machine.stop_wherry("KILL")
    machine.run("wherry", "up", "--detach", "--nodes", "0")
    machine.kubectl("delete", "--namespace=work", "pod/orphan", "--force")
    machine.stop_wherry("TERM")
    assert machine.traces_of(uid)

    kubelet = {"kind": "KubeletConfiguration", "evictionHard": {"memory.available": "99.9%"}}
    kubelet |= {"containerLogMonitorInterval": "1s"}
    (machine.folder / "kubelet.yaml").write_text(json.dumps(kubelet))
    machine.up(nodes=1, node={"kubelet-config": str(machine.folder / "kubelet.yaml")})
    with machine.api() as ns.api:
        pod = ns.finished("hungry")
        assert (pod["status"]["reason"], condition(pod, "DisruptionTarget")["status"]) == ("Evicted", "True")
        assert condition(ns.api("GET", NODE), "MemoryPressure")["status"] == "True"
    until(lambda: not machine.traces_of(uid))
