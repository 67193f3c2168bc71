"""The kubelet's state machine, over the simulated runtime."""

import subprocess
import sys

import pytest

import wherry


@pytest.fixture
def cluster():
    with wherry.Cluster(virtual_time=True, seed=1) as running:
        yield running


def pod(name="web", cpu="0", **spec):
    main = {"name": "main", "image": "web:1", "resources": {"limits": {"cpu": cpu}}} | spec.pop("main", {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"containers": [main], "nodeName": "node-1", **spec},
    }


def status_after(cluster, manifest, name="web"):
    cluster.apply(manifest)
    cluster.settle()
    return cluster.get("pod", name)["status"]


def conditions(status):
    return {condition["type"]: condition["status"] for condition in status["conditions"]}


def test_a_node_says_that_it_is_simulated(cluster):
    node = cluster.get("node", "node-1")
    assert node["metadata"]["labels"]["wherry.dev/simulated"] == "true"
    assert "--runtime containerd" in node["metadata"]["annotations"]["wherry.dev/simulated"]
    assert node["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("simulated")
    assert cluster.get("lease", "node-1", "kube-node-lease")["spec"]["holderIdentity"] == "node-1"


def test_init_containers_finish_and_the_others_turn_ready(cluster):
    init = [{"name": "init", "image": "a"}, {"name": "sidecar", "image": "b", "restartPolicy": "Always"}]
    status = status_after(cluster, pod(initContainers=init))
    assert [list(each["state"]) for each in status["initContainerStatuses"]] == [["terminated"], ["running"]]
    assert (status["phase"], set(conditions(status).values()), status["podIP"]) == ("Running", {"True"}, "10.128.0.2")
    cluster.delete("pod", "web")
    cluster.settle()
    assert not cluster.list("pods")


def test_a_pod_of_a_job_succeeds(cluster):
    spec = {"template": {"spec": pod(restartPolicy="Never")["spec"]}}
    cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec})
    cluster.settle()
    assert [each["status"]["phase"] for each in cluster.list("pods")] == ["Succeeded"]


def test_a_new_image_restarts_the_container(cluster):
    status_after(cluster, pod())
    [main] = status_after(cluster, pod(main={"image": "web:2"}))["containerStatuses"]
    assert (main["image"], main["restartCount"], main["ready"]) == ("web:2", 1, True)


def test_a_pod_waits_for_what_it_refers_to(cluster):
    status = status_after(cluster, pod(main={"envFrom": [{"configMapRef": {"name": "late"}}]}))
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == "CreateContainerConfigError"
    late = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late"}}
    assert status_after(cluster, late)["phase"] == "Running"


def test_a_closed_readiness_gate_keeps_a_pod_unready(cluster):
    found = conditions(status_after(cluster, pod(readinessGates=[{"conditionType": "example.com/balanced"}])))
    assert (found["ContainersReady"], found["Ready"]) == ("True", "False")


def test_a_pod_fails_at_its_deadline(cluster):
    status_after(cluster, pod(activeDeadlineSeconds=60))
    cluster.advance(seconds=59)
    assert cluster.get("pod", "web")["status"]["phase"] == "Running"
    cluster.advance(seconds=1)
    status = cluster.get("pod", "web")["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")


PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ({"cpu": "13"}, "OutOfcpu"),
        ({"main": PORT}, "NodePorts"),
        ({"nodeSelector": {"disk": "fast"}}, "NodeAffinity"),
        ({"os": {"name": "windows"}}, "PodOSNotSupported"),
        ({"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}}, "SysctlForbidden"),
    ],
)
def test_a_pod_that_does_not_fit_is_rejected(cluster, second, reason):
    status_after(cluster, pod(cpu="20", main=PORT))
    status = status_after(cluster, pod("second", **second), "second")
    assert (status["phase"], status["reason"]) == ("Failed", reason)


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        ({"image": "Web:1"}, "InvalidImageName"),
        ({"securityContext": {"runAsNonRoot": True, "runAsUser": 0}}, "CreateContainerConfigError"),
        ({"volumeMounts": [{"name": "v", "mountPath": "/v", "subPathExpr": "$(UNSET)"}]}, "CreateContainerConfigError"),
    ],
)
def test_a_container_that_a_real_node_refuses_does_not_start(cluster, main, reason):
    status = status_after(cluster, pod(main=main, volumes=[{"name": "v", "emptyDir": {}}]))
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == reason


def test_a_simulated_node_loads_nothing_of_linux_or_the_network():
    script = (
        "import sys, wherry.kubelet.kubelet, wherry.kubelet.runtimes.simulated, wherry.kubelet.runtimes.containerd;"
    )
    script += "print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "wherry.kubelet.kubelet" in loaded
    assert not {"wherry.host", "grpclib", "aiohttp"} & set(loaded)


def test_statuses_are_listed_by_name_but_those_of_init_containers_in_their_order(cluster):
    def named(*names):
        return [{"name": name, "image": "app"} for name in names]

    spec = {"initContainers": named("z", "y"), "containers": named("web", "agent")}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "many"}, "spec": spec})
    cluster.settle()

    status = cluster.get("pod", "many")["status"]
    names = [each["name"] for each in (*status["initContainerStatuses"], *status["containerStatuses"])]
    assert names == ["z", "y", "agent", "web"]
