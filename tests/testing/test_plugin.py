"""Each runs pytest in a process of its own, as a user would."""

import os
import re
import subprocess
import sys

from tests import forking
from tests.builders import names
from wherry import Cluster

CLIENTS = """
import asyncio, os, subprocess
import kr8s, kubernetes, kubernetes_asyncio, lightkube, pytest
from kr8s.objects import ConfigMap
from lightkube.resources import core_v1

kubernetes.config.load_kube_config()
early = kubernetes.client.CoreV1Api(), kr8s.api(), lightkube.Client(field_manager="early")
early[0].create_namespaced_config_map("default", {"metadata": {"name": "on-import"}})
early[1].version()

def write(prefix, core, api, light):
    core.create_namespaced_config_map("default", {"metadata": {"name": f"{prefix}-kubernetes"}})
    ConfigMap({"metadata": {"name": f"{prefix}-kr8s"}}, api=api).create()
    light.create(core_v1.ConfigMap.from_dict({"metadata": {"name": f"{prefix}-lightkube"}}))

async def write_without_loading():
    async with kubernetes_asyncio.client.ApiClient() as api:
        core = kubernetes_asyncio.client.CoreV1Api(api)
        await core.create_namespaced_config_map("default", {"metadata": {"name": "a"}})

@pytest.mark.parametrize("turn", [1, 2])
def test_clients(wherry_cluster, turn):
    write("early", *early)
    write("default", kubernetes.client.CoreV1Api(), kr8s.api(), lightkube.Client())
    kubernetes.config.load_kube_config()
    write("loaded", kubernetes.client.CoreV1Api(), None, lightkube.Client(trust_env=False))
    subprocess.run([os.environ["KUBECTL"], "create", "configmap", "kubectl"], check=True)
    asyncio.run(write_without_loading())
    applied = early[2].apply(core_v1.ConfigMap.from_dict({"metadata": {"name": "a"}, "data": {"k": "v"}}))
    assert applied.metadata.managedFields[0].manager == "early"
    assert len(wherry_cluster.list("cm", "default", fields="metadata.name!=kube-root-ca.crt")) == 11

def test_without_the_fixture():
    early[0].create_namespaced_config_map("default", {"metadata": {"name": "afterwards"}})
"""
SUITE = """
import sys
import pytest

pytestmark = pytest.mark.wherry(nodes=2, virtual_time=True)
BIG = {"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "99"}}}]}

@pytest.mark.wherry(nodes=3)
def test_nearest_marker(wherry_cluster):
    wherry_cluster.advance(days=1)
    assert len(wherry_cluster.list("nodes")) == 3

def test_fails(wherry_cluster):
    wherry_cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": BIG})
    wherry_cluster.settle()
    if sys.platform == "linux":
        wherry_cluster.run(["sh", "-c", "echo last words; sleep 600"], name="shop")
    wherry_cluster.get("pod", "absent")
"""


def pytest_on(source, folder, *options, **variables):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--strict-markers", *forking.WITHOUT_UNUSED_PLUGINS, *options]
    environment = os.environ | {"HOME": str(folder), "TMPDIR": str(folder)} | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False).stdout


def test_no_client_reaches_the_users_own_cluster(tmp_path, kubectl):
    with Cluster() as decoy:
        (tmp_path / ".kube").mkdir()
        (tmp_path / ".kube/config").write_bytes(decoy.kubeconfig.read_bytes())

        said = pytest_on(CLIENTS, tmp_path, KUBECONFIG=str(decoy.kubeconfig), KUBECTL=str(kubectl))

        assert " 3 passed" in said, said
        assert names(decoy.list("cm", "default")) == ["afterwards", "kube-root-ca.crt", "on-import"]


def test_markers_configure_it_and_a_failure_shows_the_cluster_also_under_xdist(tmp_path):
    said = pytest_on(SUITE, tmp_path, "--numprocesses", "1")

    assert "1 failed, 1 passed" in said, said
    shown = said.partition("wherry cluster -")[2]
    assert "Pod default/big: FailedScheduling: 0/2 nodes are available" in shown
    assert "What to do" in shown
    assert "last words" in shown.partition("wherry operator shop -")[2] or sys.platform != "linux"
    assert not re.search(r"(wherry|concurrent)/\S+\.py:\d", said), "a refusal shows only the test's own frame"


def test_it_loads_nothing_until_it_is_asked_for(tmp_path):
    source = "import sys\ndef test(): print(sorted(name for name in sys.modules if name.startswith('wherry')))"

    assert "['wherry', 'wherry.testing', 'wherry.testing.plugin']" in pytest_on(source, tmp_path, "-s")


def test_pytest_rewrites_the_users_assertions_and_not_wherrys(tmp_path):
    (tmp_path / "conftest.py").write_text("import wherry.frozen")
    source = """
import wherry.frozen, wherry.backoff
def test():
    print(*(type(each).__name__ for each in (__loader__, wherry.frozen.__loader__, wherry.backoff.__loader__)))
"""

    assert "AssertionRewritingHook SourceFileLoader SourceFileLoader" in pytest_on(source, tmp_path, "-s")


VERSIONED = """
import pytest

def test_each(wherry_cluster, wherry_version):
    assert wherry_cluster.get("node", "node-1")["status"]["nodeInfo"]["kubeletVersion"][1:5] == wherry_version

@pytest.mark.wherry(kubernetes_version="1.35")
def test_pinned(wherry_version):
    assert wherry_version == "1.35"
"""


def test_each_test_runs_at_each_version_unless_it_names_one(tmp_path):
    (tmp_path / "test_it.py").write_text(VERSIONED)

    said = forking.run_pytest("--strict-markers", "--wherry-version", "1.34,1.36", "-v", cwd=tmp_path).stdout

    assert " 3 passed" in said, said
    assert "test_each[1.34] PASSED" in said
    assert "test_each[1.36] PASSED" in said
