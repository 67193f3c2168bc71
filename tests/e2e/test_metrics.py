"""`kubectl top`, autoscaling and scrapes work on a real node with nothing installed."""

import json
import shutil
from pathlib import Path

from tests.e2e.machine import until
from tests.e2e.namespace import container, mount, shell
from tests.scrapes import Page
from wherry.api.quantity import Quantity
from wherry.host.cgroups import Cgroups

API = "/apis/metrics.k8s.io/v1beta1"
NODE = "/api/v1/nodes/alpha/proxy"
SERVICE = "apiservice/v1beta1.metrics.k8s.io"
BUSY = container("while :; do :; done", resources={"limits": {"cpu": "100m"}})


def test_top_shows_what_pods_and_nodes_use(ns):
    def listed(query):
        return [each["metadata"]["name"] for each in ns.api("GET", f"{pods}?{query}")["items"]]

    pods = f"{API}/namespaces/{ns.name}/pods"
    ns.start(BUSY, container(name="second"), name="busy", labels={"mood": "busy"})
    ns.start(name="idle")
    ns.ready("busy")
    ns.ready("idle")
    until(lambda: listed("") == ["busy", "idle"])

    def cores():
        return [float(Quantity.parse(each["usage"]["cpu"])) for each in ns.api("GET", f"{pods}/busy")["containers"]]

    until(lambda: 0.03 < cores()[0] < 0.15 and cores()[1] < 0.01)
    assert listed("labelSelector=mood%3Dbusy") == ["busy"]
    assert listed("fieldSelector=metadata.name%3Didle") == ["idle"]
    assert ns.api("GET", f"{API}/namespaces/default/pods")["items"] == []
    for path, code in ((f"{pods}/nobody", 404), (f"{pods}?watch=1", 405), (f"{pods}?fieldSelector=a%3Db", 400)):
        assert ns.api.exchange("GET", path)[0].status == code

    rows = [line.split()[:2] for line in ns.kubectl("top", "pods", "--containers", "--no-headers").splitlines()]
    assert rows == [["busy", "main"], ["busy", "second"], ["idle", "main"]]
    name, _, _, memory, _ = ns.kubectl("top", "node", "alpha", "--no-headers").split()
    assert name == "alpha"
    assert Quantity.parse(memory).value > 2**24
    assert ns.kubectl("get", "podmetrics").split()[:5] == ["NAME", "CPU", "MEMORY", "WINDOW", "busy"]
    assert "PodMetrics" in ns.kubectl("explain", "podmetrics")


def test_a_scrape_agrees_with_the_pods_cgroup(ns, tmp_path):
    def scrape(page=""):
        return Page(ns.api("GET", f"{NODE}/metrics{page}"))

    volume = ns.bound_claim(hostPath={"path": str(tmp_path)})
    probed = {"readinessProbe": shell("true"), "volumeMounts": [mount("data")]}
    ns.start(BUSY | probed, volumes=[volume])
    uid = ns.ready()["metadata"]["uid"]
    own, group = {"namespace": ns.name, "pod": "pod"}, f"{ns.machine.layout.cgroup}/burstable/pod{uid}"
    until(lambda: scrape("/cadvisor").value("container_cpu_cfs_throttled_periods_total", **own, container="main"))

    before, page, after = Cgroups().usage(group), scrape("/cadvisor"), Cgroups().usage(group)

    seconds = page.value("container_cpu_usage_seconds_total", id=group)
    assert before.cpu_nanoseconds / 10**9 <= seconds <= after.cpu_nanoseconds / 10**9
    assert 0 < page.value("container_cpu_usage_seconds_total", **own, container="main") < seconds + 0.1
    assert page.value("container_memory_rss", id=group) > 0
    assert page.value("container_spec_cpu_quota", **own, container="main") == 5000
    assert page.value("container_network_transmit_packets_total", **own, interface="eth0") >= 0
    assert scrape("/probes").value("prober_probe_total", **own, probe_type="Readiness", result="successful") >= 1
    capacity = scrape().value("kubelet_volume_stats_capacity_bytes", namespace=ns.name, persistentvolumeclaim="data")
    assert capacity == shutil.disk_usage(tmp_path).total

    summary = ns.api("GET", f"{NODE}/stats/summary")
    (pod,) = [each for each in summary["pods"] if each["podRef"]["uid"] == uid]
    assert [each["pvcRef"]["name"] for each in pod["volume"]] == ["data"]
    if Path("/proc/pressure/cpu").exists() and "unified" in Cgroups().homes:  # A throttled container waits for CPU.
        assert page.value("container_pressure_cpu_waiting_seconds_total", **own, container="main") > 0
        for stats in (summary["node"], pod, pod["containers"][0]):
            assert stats["cpu"]["psi"]["some"]["total"] > 0
            assert stats["io"]["psi"].keys() == stats["memory"]["psi"].keys() == {"some", "full"}


def test_metrics_are_for_those_who_may_view(ns):
    def attempt():
        return ns.machine.attempt("kubectl", "get", "podmetrics", "--namespace", ns.name, "--as", "visitor")

    assert "Forbidden" in attempt().stderr
    ns.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--user=visitor")
    assert attempt().returncode == 0


def test_an_autoscaler_adds_pods_to_a_busy_deployment(ns):
    labels, root = {"app": "busy"}, f"/apis/apps/v1/namespaces/{ns.name}/deployments"
    template = {"metadata": {"labels": labels}, "spec": {"containers": [BUSY]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    ns.api("POST", root, {"metadata": {"name": "busy"}, "spec": spec})
    try:
        ns.ready(until(ns.names)[0])
        ns.kubectl("autoscale", "deployment/busy", "--max=2", "--cpu=10%")
        until(lambda: ns.api("GET", f"{root}/busy")["spec"]["replicas"] == 2)
    finally:
        ns.kubectl("delete", "deployment/busy", "--cascade=background")
        until(lambda: not ns.api("GET", root.replace("deployments", "replicasets"))["items"])


def test_turned_off_it_leaves_the_api_to_another_server(machine):
    machine.up()
    assert "True" in machine.kubectl("get", SERVICE)
    machine.stop_wherry("TERM")
    machine.up(disable=["metrics-server"])
    assert "NotFound" in machine.attempt("kubectl", "get", SERVICE).stderr
    assert "Metrics API not available" in machine.attempt("kubectl", "top", "nodes").stderr

    theirs = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": SERVICE.partition("/")[2]},
        "spec": {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": "kube-system", "name": "theirs"},
        },
    }
    machine.kubectl("create", "-f", "-", stdin=json.dumps(theirs))
    machine.stop_wherry("TERM")
    machine.up(bare=True)
    assert "kube-system/theirs" in machine.kubectl("get", SERVICE)
