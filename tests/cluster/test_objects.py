import inspect
import subprocess
import threading
from datetime import UTC, datetime

import pytest

from tests.builders import claim, config_map, definition, deployment, mounting, names, nodes_of, pod, resource, widget
from wherry import ApiError, AsyncCluster, Cluster
from wherry.pki.kubeconfig import Kubeconfig


def test_both_forms_have_the_same_methods():
    def signatures(form):
        methods = inspect.getmembers(form, inspect.isfunction)
        return {name: inspect.signature(each).parameters for name, each in methods if name[0] != "_" or "init" in name}

    assert signatures(Cluster) == signatures(AsyncCluster)


def test_a_cluster_starts_at_a_given_time_with_its_manifests_settled():
    with Cluster(virtual_time=True, start=datetime(2030, 2, 3, tzinfo=UTC), apply=[deployment("web", 2)]) as cluster:
        web = cluster.get("deploy", "web")
        assert (web["status"]["readyReplicas"], web["metadata"]["creationTimestamp"]) == (2, "2030-02-03T00:00:00Z")
        cluster.advance(days=1)
        assert cluster.now == datetime(2030, 2, 4, tzinfo=UTC)
    with pytest.raises(ValueError, match="virtual_time=True"):
        Cluster(start="2030-01-01")


def test_a_start_that_fails_leaves_nothing():
    threads = set(threading.enumerate())
    with pytest.raises(ApiError, match=r"spec\.replicas"), Cluster(apply=deployment("web", -1)):
        pass
    assert set(threading.enumerate()) <= threads


def test_create_makes_one_new_object(cluster):
    assert cluster.create(config_map("a"))["metadata"]["uid"]
    with pytest.raises(ApiError) as refusal:
        cluster.create(config_map("a"))
    assert (refusal.value.code, refusal.value.reason) == (409, "AlreadyExists")
    with pytest.raises(ValueError, match="use apply"):
        cluster.create([config_map("b"), config_map("c")])


def test_patch_takes_the_type_that_fits(cluster):
    cluster.apply([deployment("web"), definition(), widget("w", {"a": 1})])
    sidecar = {"spec": {"template": {"spec": {"containers": [{"name": "more", "image": "more:1"}]}}}}

    assert len(cluster.patch("deploy", "web", sidecar)["spec"]["template"]["spec"]["containers"]) == 2
    assert len(cluster.patch("deploy", "web", sidecar, type="merge")["spec"]["template"]["spec"]["containers"]) == 1
    assert cluster.patch("deploy", "web", {"spec": {"replicas": 3}}, subresource="scale")["kind"] == "Scale"
    assert cluster.patch("widget", "w", {"spec": {"b": 2}})["spec"] == {"a": 1, "b": 2}
    assert cluster.patch("widget", "w", [{"op": "remove", "path": "/spec/a"}])["spec"] == {"b": 2}
    with pytest.raises(ApiError, match=r'unknown field "spec\.replica"'):
        cluster.patch("deploy", "web", {"spec": {"replica": 3}})


def test_an_added_node_takes_the_pod_that_only_it_suits(cluster):
    wishes = {"cpu": "40", "tolerations": [{"key": "big", "operator": "Exists"}]}
    cluster.apply([deployment("hungry", pod=wishes), deployment("plain", 8)])
    assert nodes_of(cluster, "hungry") == [None]

    role = {"node-role.kubernetes.io/big": ""}
    added = cluster.add_node(cpu=64, labels=role, taints=["big=yes:NoSchedule"], capacity={"example.com/gpu": 2})

    assert nodes_of(cluster, "hungry") == [added.name] == ["node-4"]
    node = cluster.get("node", "node-4")
    assert role.items() < node["metadata"]["labels"].items()
    assert node["status"]["allocatable"]["example.com/gpu"] == "2"
    added.stop()
    cluster.advance(minutes=10)
    assert nodes_of(cluster, "hungry") == [None]


def test_an_added_node_gets_volumes():
    with Cluster(nodes=0) as cluster:
        cluster.add_node()
        cluster.apply([claim("data"), pod("p", volumes=mounting("data"))])
        cluster.settle()
        assert cluster.get("pod", "p")["status"]["phase"] == "Running"


@pytest.mark.parametrize(
    "wrong", [{"name": "node-1"}, {"name": "No!"}, {"cpu": "lots"}, {"taints": ["big"]}, {"labels": {"a": 1}}]
)
def test_a_bad_node_is_not_added(cluster, wrong):
    with pytest.raises((ApiError, ValueError)):
        cluster.add_node(**wrong)
    assert cluster.add_node().name == "node-4"


def test_why_and_history(cluster):
    cluster.apply(deployment("web", pod={"cpu": "99"}))
    cluster.patch("deploy", "web", {"spec": {"replicas": 2}})

    (pending, _) = names(cluster.list("pods", labels={"app": "web"}))
    assert "cpu" in str(cluster.why("pod", pending)).lower()
    assert "+   replicas: 2" in str(cluster.history("deploy", "web"))


def test_logs_of_a_pod_without_a_program_say_so(cluster):
    cluster.apply([pod("plain"), pod("pending", cpu="99")])

    assert "simulated" in cluster.logs("plain")
    with pytest.raises(ApiError, match="no node yet"):
        cluster.logs("pending")
    with pytest.raises(ApiError, match='"other" is not in pod'):
        cluster.logs("plain", container="other")


def test_kubeconfigs_with_fewer_rights_outlast_years_of_virtual_time(cluster, kubectl, tmp_path):
    def get(kubeconfig, kind):
        command = [kubectl, "--kubeconfig", kubeconfig, "--cache-dir", tmp_path, "get", kind]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    subjects = [{"kind": "ServiceAccount", "name": "robot", "namespace": "default"}, {"kind": "Group", "name": "dev"}]
    binding = resource("rbac.authorization.k8s.io/v1", "RoleBinding", "view", subjects=subjects)
    cluster.apply(
        [resource("v1", "ServiceAccount", "robot"), binding | {"roleRef": {"kind": "ClusterRole", "name": "view"}}]
    )
    robot, ada = cluster.kubeconfig_for(service_account="default/robot"), cluster.kubeconfig_for("ada", groups=["dev"])
    cluster.advance(days=1000)

    assert get(robot, "cm") == get(ada, "cm") == ""
    assert 'User "system:serviceaccount:default:robot" cannot list' in get(robot, "secrets")
    assert 'User "ada" cannot list' in get(cluster.kubeconfig_for(user="ada"), "cm")
    cluster.delete("sa", "robot")
    assert "logged in" in get(robot, "cm")
    with pytest.raises(ApiError, match="not found"):
        cluster.kubeconfig_for(service_account="robot")


def test_wait_returns_the_object_once_someone_else_has_done_their_part(cluster):
    helper = threading.Thread(target=lambda: cluster.apply([deployment("web", 2), config_map("done")]))
    helper.start()

    assert names([cluster.wait("cm", "done"), cluster.wait("deploy", "web", condition="available")]) == ["done", "web"]
    helper.join()
    assert cluster.wait("deploy", "web", until=lambda web: web["status"]["readyReplicas"] == 2)
    cluster.delete("deploy", "web")
    assert cluster.wait("deploy", "web", gone=True) == {}


@pytest.mark.parametrize(
    ("name", "wish", "says"),
    [
        ("big", {"condition": "PodScheduled"}, r"PodScheduled is False \(Unschedulable.*phase: Pending.*What to do"),
        ("big", {"condition": "Redy"}, "no condition Redy, only PodScheduled"),
        ("big", {"until": lambda pod: pod["status"]["podIP"]}, r"raised KeyError\('podIP'\)"),
        ("big", {"gone": True}, "nobody has deleted it"),
        ("absent", {}, "Pod default/absent, but it does not exist"),
    ],
)
@pytest.mark.waits
def test_a_wait_that_runs_out_says_what_it_saw(name, wish, says):
    with Cluster(virtual_time=True, seed=1, apply=pod("big", cpu="99")) as cluster, pytest.raises(TimeoutError) as end:
        cluster.wait("pod", name, timeout=0.5, **wish)
    end.match(f"(?s){says}")


def test_a_wait_under_a_still_clock_says_to_advance(cluster):
    with pytest.raises(TimeoutError, match="Virtual time stood still meanwhile"):
        cluster.wait("configmap", "absent", timeout=0)


def test_a_service_accounts_kubeconfig_has_its_namespace(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    assert Kubeconfig.read(cluster.kubeconfig_for(service_account="shop/default")).namespace == "shop"
