"""What 1.35 and 1.36 add to a pod, with real containers."""

from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import SLEEP, assert_a_pod_has_ids_of_its_own, container, mount

SCRATCH = {"name": "scratch", "emptyDir": {}}


def test_an_image_is_a_read_only_volume(ns):
    script = "ls /whole/bin/busybox /part/busybox; touch /whole/new 2>/dev/null || echo read-only"
    mounts = [mount("image", "/whole"), mount("image", "/part", subPath="bin")]
    volume = {"name": "image", "image": {"reference": IMAGE}}

    lines = ns.output(container(script, volumeMounts=mounts), volumes=[volume])
    assert lines == ["/part/busybox", "/whole/bin/busybox", "read-only"]
    ns.delete()


def test_a_pod_waits_for_the_image_of_its_volume(ns):
    volume = {"name": "image", "image": {"reference": "absent:1", "pullPolicy": "Never"}}
    ns.start(container(volumeMounts=[mount("image")]), volumes=[volume])
    assert "absent:1" in ns.waits("ErrImageNeverPull")["message"]


def test_a_pod_has_its_own_host_name_and_variables_from_a_file(ns):
    def from_file(key, **more):
        return {"name": key, "valueFrom": {"fileKeyRef": {"volumeName": "scratch", "path": "env", "key": key, **more}}}

    writer = container("echo \"A='two words'\" > /scratch/env", "writer", volumeMounts=[mount("scratch")])
    reader = container('hostname; echo "$A,${B-unset}"', env=[from_file("A"), from_file("B", optional=True)])

    lines = ns.output(reader, initContainers=[writer], volumes=[SCRATCH], hostnameOverride="db.example.com")
    assert lines == ["db.example.com", "two words,unset"]


def test_a_rule_restarts_all_containers(ns):
    shared = {"volumeMounts": [mount("scratch")]}
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
    script = "[ $(wc -l < /scratch/rounds) = 1 ] && exit 42; " + SLEEP
    trigger = container(script, "trigger", restartPolicy="Never", restartPolicyRules=[rule], **shared)
    init = container("echo >> /scratch/rounds", "init", **shared)
    ns.start(container(), trigger, initContainers=[init], volumes=[SCRATCH], restartPolicy="Never")

    def counts():
        status = ns.pod()["status"]
        return [
            (each["restartCount"], each["ready"])
            for each in status["initContainerStatuses"] + status["containerStatuses"]
        ]

    until(lambda: counts() == [(1, True)] * 3)


def test_a_pod_level_limit_is_resized_in_place(ns):
    def amounts(memory):
        return {"requests": {"memory": "32Mi"}, "limits": {"memory": memory}}

    ns.start(resources=amounts("64Mi"))
    ns.ready()
    ns.patch("pods/pod/resize", {"spec": {"resources": amounts("128Mi")}})
    until(lambda: ns.pod()["status"]["resources"]["limits"] == {"memory": "128Mi"})

    files = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    assert ns.kubectl("exec", "pod", "--", "sh", "-c", f"cat {files} 2>/dev/null; true") == f"{128 * 2**20}\n"
    assert ns.main()["restartCount"] == 0


def test_a_limit_on_cpu_has_the_nodes_own_period(ns):
    files = "cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us"
    reader = container(f"cd /sys/fs/cgroup; cat {files} 2>/dev/null | xargs", resources={"limits": {"cpu": "500m"}})
    assert ns.output(reader) == ["25000 50000"]


def test_a_pod_has_a_user_namespace_or_fails_if_the_runtime_cannot_make_one(ns):
    handlers = ns.api("GET", "/api/v1/nodes/alpha")["status"].get("runtimeHandlers", [])
    if any(handler["features"]["userNamespaces"] for handler in handlers):
        assert_a_pod_has_ids_of_its_own(ns)
    else:
        ns.start(hostUsers=False)
        assert ns.finished()["status"]["reason"] == "UserNamespacesNotSupported"
