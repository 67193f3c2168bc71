"""A real node's drivers, measurements and health."""

import json

from tests.e2e.drivers import DRIVER, RESOURCE
from tests.e2e.machine import until
from tests.e2e.space import SLEEP, Space, condition, container, mount

NODE = "/api/v1/nodes/ship"


def driver(space, kind, folder):
    return space.machine.background("python", "-m", "tests.e2e.drivers", kind, space.machine.layout.kubelet, folder)


def test_a_csi_driver_stages_once_and_publishes_for_each_pod(space, tmp_path):
    spec = {"attachRequired": False, "podInfoOnMount": True, "volumeLifecycleModes": ["Persistent", "Ephemeral"]}
    space.api("POST", "/apis/storage.k8s.io/v1/csidrivers", {"metadata": {"name": DRIVER}, "spec": spec})
    space.create("secrets", "key", stringData={"password": "sesame"})
    with driver(space, "csi", tmp_path):
        listed = until(lambda: space.api("GET", "/apis/storage.k8s.io/v1/csinodes/ship")["spec"]["drivers"][0])
        assert (listed["nodeID"], space.api("GET", NODE)["metadata"]["labels"]["example.com/zone"]) == ("id-7", "a")

        claim = space.bound_claim(csi={"driver": DRIVER, "volumeHandle": "one", "fsType": "ext4"})
        for name in ("first", "second"):
            space.start(
                container(f"touch /data/{name}; {SLEEP}", volumeMounts=[mount("data")]), name=name, volumes=[claim]
            )
            until((tmp_path / "volume" / name).exists)
        space.delete("first")
        assert "NodeUnstageVolume" not in (tmp_path / "calls").read_text()
        space.delete("second")
        assert (tmp_path / "calls").read_text().split()[-2:] == ["NodeUnpublishVolume", "NodeUnstageVolume"]
        assert (tmp_path / "volume/first").exists()

        (tmp_path / "broken").touch()  # The driver mounts it read-only, so its group cannot be changed.
        owner = container("stat -c %g /data/first", volumeMounts=[mount("data")])
        space.start(owner, name="owner", volumes=[claim], securityContext={"fsGroup": 777}, restartPolicy="Never")
        until(lambda: "Read-only file system" in space.kubectl("get", "events"))
        (tmp_path / "broken").unlink()
        space.finished("owner")
        assert space.logs("owner") == "777\n"
        space.delete("owner")

        inline = {"name": "data", "csi": {"driver": DRIVER, "nodePublishSecretRef": {"name": "key"}}}
        [context] = space.output(container("cat /data/context", volumeMounts=[mount("data")]), volumes=[inline])
        assert {"csi.storage.k8s.io/pod.name": "pod", "password": "sesame"}.items() <= json.loads(context).items()
        space.delete()


def test_a_device_plugin_gives_each_pod_its_own_healthy_device(space, tmp_path):
    wanting = container(f"test -c /dev/widget && echo $WIDGETS; {SLEEP}", resources={"limits": {RESOURCE: 1}})
    with driver(space, "device", tmp_path):
        until(lambda: space.api("GET", NODE)["status"]["allocatable"][RESOURCE] == "2")
        for name in ("first", "second", "third"):
            space.start(wanting, name=name)
        assert {until(lambda name=name: space.logs(name)) for name in ("first", "second")} == {"a\n", "c\n"}
        assert space.finished("third")["status"]["reason"] == f"OutOf{RESOURCE}"
    until(lambda: space.api("GET", NODE)["status"]["allocatable"][RESOURCE] == "0")


def test_the_node_measures_its_pods(space):
    limited = {"limits": {"memory": "100M"}}
    space.start(container(f"head -c 20000000 /dev/zero >/dev/shm/ballast; echo full; {SLEEP}", resources=limited))
    until(space.logs)
    summary = space.api("GET", f"{NODE}/proxy/stats/summary")
    [pod] = [pod for pod in summary["pods"] if pod["podRef"]["namespace"] == space.name]
    assert 20e6 < pod["containers"][0]["memory"]["workingSetBytes"] <= pod["memory"]["workingSetBytes"] < 60e6
    for memory in (each["memory"] for each in (summary["node"], pod, *pod["containers"])):
        assert 0 < memory["rssBytes"] < memory["usageBytes"]
        assert 0 <= memory["majorPageFaults"] < memory["pageFaults"]
    assert pod["memory"]["availableBytes"] == 100e6 - pod["memory"]["workingSetBytes"]
    assert pod["ephemeral-storage"]["capacityBytes"] == summary["node"]["fs"]["capacityBytes"]
    sample = f'container_cpu_usage_seconds_total{{container="main",namespace="{space.name}",pod="pod"}} 0.'
    assert sample in space.api("GET", f"{NODE}/proxy/metrics/resource")


def test_a_pod_that_overfills_its_empty_dir_is_evicted(space):
    main = container(f"head -c 3000000 /dev/zero >/disk/big; {SLEEP}", volumeMounts=[mount("disk")])
    space.start(main, volumes=[{"name": "disk", "emptyDir": {"sizeLimit": "1Mi"}}])
    assert space.finished()["status"]["reason"] == "Evicted"


def test_a_problem_in_the_kernel_log_becomes_a_condition(space):
    (space.machine.folder / "kernel.log").write_text("2,91,1000,-;EXT4-fs (vda): Remounting filesystem read-only\n")
    until(lambda: condition(space.api("GET", NODE), "ReadonlyFilesystem")["status"] == "True")
    assert condition(space.api("GET", NODE), "ReadonlyFilesystem")["message"].startswith("EXT4-fs")


def test_a_node_short_of_memory_evicts_and_a_pod_deleted_behind_its_back_is_cleared_away(machine):
    machine.up()
    machine.pack_busybox()
    with machine.api() as api:
        space = Space(machine, api, "work")
        space.start(name="hungry")
        uid = space.start(name="orphan")["metadata"]["uid"]
        for name in space.names():
            space.ready(name)

    machine.stop_wherry("KILL")
    machine.run("wherry", "up", "--detach", "--nodes", "0")
    machine.kubectl("delete", "--namespace=work", "pod/orphan", "--force")
    machine.stop_wherry("TERM")
    assert machine.traces_of(uid)

    kubelet = {"kind": "KubeletConfiguration", "evictionHard": {"memory.available": "99.9%"}}
    kubelet |= {"containerLogMonitorInterval": "1s"}
    (machine.folder / "kubelet.yaml").write_text(json.dumps(kubelet))
    machine.up(nodes=1, node={"kubelet-config": str(machine.folder / "kubelet.yaml")})
    with machine.api() as space.api:
        pod = space.finished("hungry")
        assert (pod["status"]["reason"], condition(pod, "DisruptionTarget")["status"]) == ("Evicted", "True")
        assert condition(space.api("GET", NODE), "MemoryPressure")["status"] == "True"
    until(lambda: not machine.traces_of(uid))
