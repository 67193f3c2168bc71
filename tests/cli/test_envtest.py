"""Starts the programs as controller-runtime's envtest does: its certificates, flags, readiness checks and signal."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection

import pytest

from tests.builders import deployment, pod
from wherry.api.level import DEFAULT_VERSION
from wherry.api.requests import User
from wherry.pki import tls, tokens
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_flag(program, name):
    return re.search(rf"(?m)^\s*--{name}\b", subprocess.check_output([program, "--help"], text=True))


@contextmanager
def started(program, flags, connection, path):
    with subprocess.Popen([program, *(f"--{name}={value}" for name, value in flags.items())]) as process:
        try:
            while not is_healthy(connection, path):
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.1)
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


def is_healthy(connection, path):
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@contextmanager
def environment(assets, folder, **more):
    """Yields a kubectl that takes a user's groups first."""
    serving, clients, etcd, port = Keyring().authority(), Keyring().authority(), free_port(), free_port()
    pair = serving.for_server("localhost", ["localhost", "127.0.0.1"])
    files = {"apiserver.crt": pair.certificate, "apiserver.key": pair.key, "sa-signer.key": tokens.new_key()}
    files["sa-signer.crt"] = pair.certificate
    for name, content in (files | {"client-cert-auth-ca.crt": clients.certificate}).items():
        (folder / name).write_bytes(content)
    etcd_url, url = f"http://127.0.0.1:{etcd}", f"https://127.0.0.1:{port}"
    etcd_flags = {"advertise-client-urls": etcd_url, "data-dir": folder, "listen-client-urls": etcd_url}
    etcd_flags |= {"listen-peer-urls": f"http://127.0.0.1:{free_port()}", "unsafe-no-fsync": "true"}
    flags = {
        "allow-privileged": "true",
        "authorization-mode": "RBAC",
        "bind-address": "127.0.0.1",
        "cert-dir": folder,
        "client-ca-file": folder / "client-cert-auth-ca.crt",
        "disable-admission-plugins": "ServiceAccount",
        "etcd-servers": etcd_url,
        "secure-port": port,
        "service-account-issuer": f"{url}/",
        "service-account-key-file": folder / "sa-signer.crt",
        "service-account-signing-key-file": folder / "sa-signer.key",
        "service-cluster-ip-range": "10.0.0.0/24",
    }

    def kubectl(groups, line, stdin=None):
        own = clients.for_client(User("admin", groups))
        (folder / "config").write_bytes(Kubeconfig(url, serving.certificate, own.certificate, own.key).text())
        command = [assets / "kubectl", "--kubeconfig", folder / "config", "--cache-dir", folder, *line.split()]
        done = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    secure = HTTPSConnection("127.0.0.1", port, context=tls.unverified())
    with (
        started(assets / "etcd", etcd_flags, HTTPConnection("127.0.0.1", etcd), "/health"),
        started(assets / "kube-apiserver", flags | more, secure, "/healthz"),
    ):
        yield kubectl


@pytest.fixture
def assets(wherry, binaries, tmp_path):
    wherry.variables["PATH"] = f"{binaries}{os.pathsep}{os.environ['PATH']}"
    assert wherry("envtest", tmp_path / "my assets") == f"{tmp_path / 'my assets'}\n"
    return tmp_path / "my assets"


def test_a_suite_gets_an_api_server_with_rbac_and_no_controllers(assets, tmp_path):
    admin = ("system:masters",)
    assert has_flag(assets / "etcd", "unsafe-no-fsync")
    assert not has_flag(assets / "kube-apiserver", "insecure-port")

    with environment(assets, tmp_path) as kubectl:
        assert "Active" in kubectl(admin, "get namespace default")
        assert (
            kubectl(
                admin, "create -f -", {"apiVersion": "v1", "kind": "List", "items": [deployment("web"), pod("p")]}
            ).count("created")
            == 2
        )
        assert kubectl(admin, "get pods,nodes,replicasets -o name") == "pod/p\n"
        assert "10.0.0.1 " in kubectl(admin, "get service kubernetes")
        assert kubectl(admin, "create token -n kube-system deployment-controller").count(".") == 2
        assert "Forbidden" in kubectl(("dev",), "get pods")
        assert f"v{DEFAULT_VERSION}." in kubectl(admin, "get --raw /version")


def test_a_folder_of_the_last_release_stays_at_its_version(assets, tmp_path):
    launcher = f'#!/bin/sh\nexec {sys.executable} -P -m wherry.cluster.envtest apiserver "$@"\n'
    (assets / "kube-apiserver").write_text(launcher)

    with environment(assets, tmp_path) as kubectl:
        assert "v1.34." in kubectl(("system:masters",), "get --raw /version")


def test_a_suite_that_asks_gets_controllers(wherry, assets, tmp_path):
    wherry("envtest --controllers", assets)

    with environment(assets, tmp_path, nodes=2, **{"authorization-mode": "AlwaysAllow"}) as kubectl:
        kubectl((), "create -f -", deployment("web", 2))
        assert "successfully rolled out" in kubectl((), "rollout status deployment/web --timeout 60s")
        assert kubectl((), "get nodes -o name").split() == ["node/node-1", "node/node-2"]


def test_what_cannot_be_honoured_is_refused(wherry, assets):
    for flag in ("--oidc-issuer-url=https://example.com", "--authorization-mode=ABAC", "--anonymous-auth=false"):
        done = subprocess.run([assets / "kube-apiserver", flag], capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert flag.partition("=")[0] in done.stderr

    (assets / "etcd").write_bytes(b"\x7fELF")
    assert "another program" in wherry.refused("envtest", assets)
