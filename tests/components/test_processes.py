"""Components as processes, on loopback."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.e2e.machine import until
from tools.reference.credentials import admin_kubeconfig, write_credentials
from tools.reference.processes import free_ports
from wherry.api.level import DEFAULT_VERSION

API_SERVER = """apiserver --bind-address 127.0.0.1 --allow-privileged --client-ca-file ca.crt --token-auth-file tokens
    --tls-cert-file server.crt --tls-private-key-file server.key --service-account-signing-key-file sa.key"""
BOOTSTRAP = """create secret generic bootstrap-token-abcdef -n kube-system --type bootstrap.kubernetes.io/token
    --from-literal token-id=abcdef --from-literal token-secret=0123456789abcdef
    --from-literal usage-bootstrap-authentication=true"""


class Folder:
    def __init__(self, path, kubectl, etcd):
        self.path, self._kubectl, self._etcd, self._port = path, kubectl, etcd, free_ports("api")["api"]
        write_credentials(path)
        (path / "tokens").write_text('of-a-node,system:node:one,1,"system:nodes"\n')
        (path / "admin").write_text(json.dumps(config := admin_kubeconfig(path, f"https://127.0.0.1:{self._port}")))
        config["users"][0]["user"] = {}
        (path / "nobody").write_text(json.dumps(config))

    def kubectl(self, line, token=""):
        who = ["--kubeconfig=nobody", f"--token={token}"] if token else ["--kubeconfig=admin"]
        command = [self._kubectl, "--cache-dir=cache", *who, *line.split()]
        return subprocess.run(
            command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout

    @contextmanager
    def running(self, line):
        with subprocess.Popen([sys.executable, "-m", "wherry", *line.split()], cwd=self.path) as process:
            try:
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    @contextmanager
    def server(self, more):
        with self.running(f"{API_SERVER} --etcd-servers {self._etcd} --secure-port {self._port} {more}"):
            until(lambda: self.kubectl("get --raw /readyz") == "ok")
            yield


@pytest.fixture
def folder(tmp_path, kubectl, member):
    return Folder(tmp_path, kubectl, member.url)


def test_an_api_server_keeps_its_objects_in_etcd_and_opens_only_the_ways_that_its_flags_name(folder):
    bootstrap = "abcdef.0123456789abcdef"
    with folder.server("--authorization-mode RBAC"):
        assert "created" in folder.kubectl(BOOTSTRAP)
        assert "Unauthorized" in folder.kubectl("auth whoami", bootstrap)
        assert "Forbidden" in folder.kubectl("get services", "of-a-node")

    with folder.server("--authorization-mode Node,RBAC --enable-bootstrap-token-auth"):
        assert "system:bootstrap:abcdef" in folder.kubectl("auth whoami", bootstrap)
        assert "ClusterIP" in folder.kubectl("get services", "of-a-node")


def test_an_api_server_keeps_the_version_that_its_etcd_has(folder, member):
    def version(flags):
        with folder.server(flags):
            return f"1.{json.loads(folder.kubectl('get --raw /version'))['minor']}"

    assert version("") == DEFAULT_VERSION
    member.control("del", "/wherry/kubernetes-version")  # The last release noted none.
    assert [version(flags) for flags in ("", "--emulated-version 1.35", "")] == ["1.34", "1.35", "1.35"]


def test_a_leader_gives_up_its_lease_as_it_stops(folder):
    def holder():
        return folder.kubectl("get lease kube-scheduler -n kube-system -o jsonpath={.spec.holderIdentity}")

    with folder.server(""):
        with folder.running("scheduler --kubeconfig admin --secure-port 0"):
            until(lambda: "_" in holder())
        assert holder() == ""
