"""`Cluster(runtime="containerd")`, and the contract between simulated and real nodes."""

import gzip
import json
import subprocess

import pytest

from tests.contract import life_cycles
from tests.e2e.machine import busybox_archive, until
from tests.e2e.user import User
from wherry import Cluster
from wherry.kubelet.layout import Layout

PRELUDE = """
import os, socket, sys, urllib.request
import pytest
from tests.builders import *
from wherry import ApiError, Cluster

ARCHIVE = os.path.join(os.environ["TMPDIR"], "..", "busybox.tar.gz")

def web(name="web", script="ls /data; hostname >/data/index.html; httpd -f -p 8080 -h /data", **spec):
    main = {"name": "main", "image": "busybox:1", "command": ["sh", "-c", script]}
    main |= {"volumeMounts": [{"name": "data", "mountPath": "/data"}], "readinessProbe": {"tcpSocket": {"port": 8080}}}
    main["readinessProbe"]["periodSeconds"] = 1
    made = pod(name, {"app": "web"}, containers=[main], volumes=mounting("data"), **spec)
    return [claim("data"), service("web", ports=[{"port": 80, "targetPort": 8080}]), made]
"""


@pytest.fixture(params=["root", "user"])
def anyone(request, machine):
    return _prepared(User(machine) if request.param == "user" else machine)


def _prepared(machine):
    (machine.folder / "busybox.tar.gz").write_bytes(gzip.compress(busybox_archive(), 1))
    machine.environment["TMPDIR"] = str(machine.folder / "tmp")
    machine.run("mkdir", machine.folder / "tmp")
    return machine


def _traces(machine):
    root = getattr(machine, "root", machine)
    return root.traces() | {"files": sorted(each.name for each in (machine.folder / "tmp").iterdir())}


def _cgroups_of(machine):
    (folder,) = (machine.folder / "tmp").glob("wherry-nodes-*")
    name = Layout(folder / "node").name
    return lambda: machine.run("find", "/sys/fs/cgroup/", "-maxdepth", "2", "-name", name)


def test_a_simulated_node_reports_what_a_real_one_does(machine):
    with Cluster(virtual_time="auto") as cluster:
        simulated = life_cycles.play(cluster, is_real=False)

    with machine.background("python", "-m", "tests.contract.life_cycles", stdout=subprocess.PIPE) as real:
        assert json.load(real.stdout) == simulated


SERVES = """
with Cluster(runtime="containerd") as cluster:
    assert cluster.load_image(ARCHIVE) == ["docker.io/library/busybox:1"]
    cluster.mutate("pods")(lambda pod: pod["metadata"]["labels"].update(seen="yes"))
    cluster.apply(web())
    cluster.wait("pods", labels="seen=yes", condition="Ready", timeout=90)
    assert urllib.request.urlopen(f"http://{cluster.connect('default/web', 80)}").read() == b"web\\n"
    script = "cat; until wget -qO- web.default; do sleep 0.1; done; echo no TLS | nc 10.96.0.1 443 >&2 && exit 3"
    result = cluster.exec("web", ["sh", "-c", script], stdin="in ")
    assert (result.stdout, result.code) == ("in web\\n", 3), result
    with pytest.raises(RuntimeError, match="docker save"):
        cluster.load_image(sys.executable)
    assert "v1beta1.metrics.k8s.io" not in names(cluster.list("apiservices"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    autoscaling = {"scaleTargetRef": target, "maxReplicas": 2}
    cluster.apply(resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=autoscaling))
    cluster.wait("apiservice", "v1beta1.metrics.k8s.io")
    print(cluster.kubeconfig, flush=True)
    sys.stdin.read()
"""


def test_real_containers_change_nothing_on_the_machine_and_leave_nothing_after_a_kill(anyone):
    before = _traces(anyone)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with anyone.background("python", "-c", PRELUDE + SERVES, **pipes) as test:
        assert (kubeconfig := test.stdout.readline().strip())
        proxied = "/api/v1/namespaces/default/services/web:80/proxy/"
        assert anyone.kubectl("--kubeconfig", kubeconfig, "get", "--raw", proxied) == "web\n"
        during, cgroups = _traces(anyone), _cgroups_of(anyone)
        assert [name for name in before if before[name] != during[name]] == ["processes", "files"]

    until(lambda: _traces(anyone) == before)  # The end of the block has sent its process group SIGKILL.
    assert not cgroups()


SHARES = """
pytestmark = pytest.mark.wherry(runtime="containerd")
boots = set()

@pytest.mark.parametrize("turn", range(2))
def test_it_is_clean(wherry_shared_cluster, turn):
    cluster = wherry_shared_cluster
    assert not cluster.list("pods") and not cluster.list("persistentvolumes")
    if turn == 0:
        cluster.load_image(ARCHIVE)
    cluster.apply(web())
    cluster.wait("pod", "web", condition="Ready", timeout=90)
    assert cluster.logs("web") == ""
    assert urllib.request.urlopen(f"http://{cluster.connect('default/web', 80)}").read() == b"web\\n"
    assert os.popen("cat /proc/[0-9]*/cmdline").read().count("-p\\x008080") == 1
    boots.add(cluster.kubeconfig.parents[1])
    assert len(boots) == 1
    cluster.validate("pods")(lambda _: "this must not outlast the test")
"""


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_shared_fixture_gives_each_test_a_clean_cluster_on_the_same_nodes(machine, nodes):
    before = _traces(_prepared(machine))
    suite = PRELUDE + SHARES.replace('"containerd"', f'"containerd", nodes={nodes}')
    (machine.folder / "test_shares.py").write_text(suite)

    command = ("python", "-m", "pytest", "-p", "no:cacheprovider", "--capture=sys", machine.folder / "test_shares.py")
    with machine.background(*command, stdout=subprocess.PIPE) as run:
        assert " 2 passed" in run.stdout.read()
    assert _traces(machine) == before


@pytest.mark.parametrize(
    ("arguments", "says"),
    [({"runtime": "docker"}, "simulated"), ({"virtual_time": True}, "real time"), ({"nodes": 33}, "between 0 and 32")],
)
def test_what_real_containers_cannot_do_is_refused(arguments, says):
    with pytest.raises(ValueError, match=says):
        Cluster(**{"runtime": "containerd", **arguments})


def test_simulated_nodes_need_no_image(cluster):
    assert cluster.load_image(__file__) == []
    with pytest.raises(FileNotFoundError, match="docker save"):
        cluster.load_image("missing.tar")
