import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from tests.builders import claim, config_map, deployment, mounting, pod
from tests.e2e.machine import until

UP = "up --runtime simulated --port 0 --detach"


@pytest.fixture
def with_kubectl(wherry, binaries):
    wherry.variables |= {"PATH": f"{binaries}:{os.environ['PATH']}", "HOME": str(wherry.data.parent)}
    return wherry


def test_a_cluster_remembers_its_settings_and_objects_until_it_is_reset(with_kubectl, tmp_path):
    wherry, app = with_kubectl, tmp_path / "app.json"
    app.write_text(json.dumps(deployment("web", 3)))
    welcome = wherry(f"{UP} --nodes 3 --apply", app)
    assert "3 simulated nodes" in welcome
    assert (wherry.data / "kubeconfig").stat().st_mode & 0o777 == 0o600
    assert "client-key-data" in wherry("kubeconfig")
    wherry("kubectl rollout status deployment/web")
    pods = wherry("kubectl get pods -o jsonpath={.items[*].metadata.uid}")

    wherry("down")
    assert "stopped" in wherry("status", status=3)
    assert wherry("up --detach") == welcome
    assert wherry("kubectl get pods -o jsonpath={.items[*].metadata.uid} --data-dir", wherry.data) == pods
    assert all(text in wherry("status") for text in ("3 of 3 ready", "Pods are simulated"))
    assert not (tmp_path / ".kube" / "config").exists()

    (wherry.data / "volumes" / "claim").mkdir(parents=True)
    wherry("reset", input="n\n", status=1)
    assert "running" in wherry("status")
    assert "volumes stay" in wherry("reset", input="y\n")
    wherry(UP)
    assert wherry("kubectl get pods -o name") == ""
    wherry("reset --yes --volumes")
    assert list(wherry.data.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_acknowledged_write_outlives_the_process(with_kubectl, stop):
    wherry = with_kubectl
    command = wherry.command("up --runtime simulated --port 0 --nodes 0")
    with subprocess.Popen(command, env=wherry.variables, stdout=subprocess.PIPE, text=True) as foreground:
        try:
            assert "is ready" in foreground.stdout.readline()
            wherry("kubectl create -f -", input=json.dumps(config_map("kept")))
        finally:
            foreground.send_signal(stop)
    assert foreground.returncode == (0 if stop == signal.SIGTERM else -stop)

    wherry("up --detach")
    assert wherry("kubectl get configmap kept -o name") == "configmap/kept\n"


def test_flags_come_before_the_config_file(with_kubectl, tmp_path):
    (tmp_path / "config.yaml").write_text("# Mine.\r\nnodes: 5\r\nnode-name: first\r\n", encoding="utf-16")
    with_kubectl(f"{UP} --nodes 2 --config", tmp_path / "config.yaml")

    assert with_kubectl("kubectl get nodes -o name").split() == ["node/first", "node/node-2"]


@pytest.mark.waits
def test_status_is_the_one_look_that_is_needed(wherry, tmp_path):
    def status():
        return json.loads(wherry("status --output json"))

    (folder := tmp_path / "manifests").mkdir()
    (folder / "app.json").write_text(json.dumps(deployment("web", pod={"cpu": "100"})))
    (folder / "typo.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndatta: {}\n")
    wherry(f"{UP} --manifests", folder)

    found = until(lambda: (each := status())["manifests"]["files"] and each["pods"]["total"] and each)

    assert (found["cluster"], found["nodes"]) == ("running", [{"name": "node-1", "ready": True}])
    assert [(each["kind"], each["name"]) for each in found["unhealthy"]] == [("Deployment", "web")]
    assert found["disk"]["capacityBytes"] == shutil.disk_usage(tmp_path).total
    assert found["certificate"]["expires"] == min(line.split()[1] for line in wherry("certs").splitlines()[1:])
    text = wherry("status")
    for part in ("typo.yaml, document 1, line 4: datta", "Deployment default/web has 0 of 1", "none are scheduled"):
        assert part in text


def test_a_second_up_and_a_change_of_runtime_are_refused(wherry):
    wherry(UP)
    assert "another wherry is running" in wherry.refused("up --port 0")
    wherry("down")
    assert "cannot change" in wherry.refused("up --runtime containerd")


@pytest.mark.waits
def test_restart_replaces_a_detached_wherry_and_starts_a_stopped_one(wherry, tmp_path):
    (plugin := tmp_path / "plugin.py").write_text("def setup(cluster): pass")
    wherry(f"{UP} --plugin", plugin)
    before = (wherry.data / "wherry.pid").read_text()
    assert "has restarted" in wherry("restart")
    assert "1 of 1 ready" in wherry("status")
    assert (wherry.data / "wherry.pid").read_text() != before

    plugin.write_text("def setup(cluster: pass")
    assert "plugin.py" in wherry.refused("restart")
    plugin.write_text("def setup(cluster): pass")
    assert "is ready" in wherry("restart")


def test_a_node_with_a_volume_goes_only_if_the_user_agrees(with_kubectl, tmp_path):
    wherry, app = with_kubectl, tmp_path / "app.json"
    database = pod("db", volumes=mounting("data"), nodeSelector={"kubernetes.io/hostname": "node-2"})
    other = pod("other", volumes=mounting("more"), nodeSelector={"kubernetes.io/hostname": "node-1"})
    app.write_text(
        json.dumps({"kind": "List", "apiVersion": "v1", "items": [claim("data"), claim("more"), database, other]})
    )
    wherry(f"{UP} --nodes 3 --apply", app)
    wherry("kubectl wait --for=condition=Ready pods --all")
    wherry("down")
    wherry("up --detach --nodes 2")
    wherry("down")

    assert "node-2, which has default/data" in wherry("up --detach --nodes 1", status=1)
    assert "node-1, which has default/more" in wherry("up --detach --node-name new", status=1)
    assert json.loads((wherry.data / "wherry.json").read_text())["settings"]["nodes"] == 2
    wherry("up --detach --nodes 1", input="y\n")
    wherry("down")
    wherry("up --detach --node-name new --yes")
    assert wherry("kubectl get nodes -o name") == "node/new\n"


def test_a_port_in_use(wherry):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "the port is in use" in wherry.refused("up --runtime simulated --port", taken.getsockname()[1])
    assert not wherry.data.exists()


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ("node_name: a", "Did you mean node-name?"),
        ("server: {service-cdir: x}", "Did you mean service-cidr?"),
        ("server: {service-cidr: x}", "service-cidr"),
        ("server: {enable-admission-plugins: [LimitRange]}", "LimitRanger"),
        ("nodes: many", "nodes: Expected `int`"),
        ("runtime: docker", "runtime must be one of: auto, containerd, simulated"),
        ("node: {registries: {a.io: {mirror: []}}}", "Did you mean mirrors?"),
        ("listen: everywhere", "must be an IP address"),
        ("nodes: 1\nnodes: 2", 'line 2: key "nodes" already set'),
        ("- nodes", "one map of settings"),
    ],
)
def test_a_bad_config_file(wherry, tmp_path, config, says):
    (tmp_path / "config.yaml").write_text(config)

    assert says in wherry.refused(f"{UP} --config", tmp_path / "config.yaml")
    assert not wherry.data.exists()


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (f"{UP} --apply absent.yaml", "cannot read absent.yaml"),
        (f"{UP} --nodes -1", "nodes"),
        (f"{UP} --data-dir /proc/wherry", "cannot use /proc/wherry"),
        (f"{UP} --kubernetes-version 1.20", "Choose from: 1.34, 1.35"),
        (f"{UP} --feature-gates Teleporting=true", "has no feature gate 'Teleporting'"),
        ("up --prot 0", "unrecognized arguments"),
        ("status", "there is no cluster"),
        ("kubectl get pods", "there is no cluster"),
    ],
)
def test_a_bad_command(wherry, line, says):
    assert says in wherry.refused(line)
    assert not wherry.data.exists()


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("thesis.txt", "Mine.", "did not make"),
        ("wherry.json", '{"format": 99}', "format 99"),
        ("wherry.json", "{", "damaged"),
    ],
)
def test_a_directory_that_is_not_ours_is_left_alone(wherry, name, content, says):
    wherry.data.mkdir()
    (wherry.data / name).write_text(content)

    assert says in wherry.refused(UP)
    assert says in wherry.refused("reset --yes")
    assert [(each.name, each.read_text()) for each in wherry.data.iterdir()] == [(name, content)]


def test_a_detached_start_that_fails_says_why(wherry):
    wherry(UP)
    wherry("down")
    (wherry.data / "state.db").write_text("damaged" * 100)

    assert "state.db" in wherry.refused("up --detach")
    assert not (wherry.data / "kubeconfig").exists()
