"""Tokens, and simulated machines that join with them."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import Shell
from tests.e2e.machine import until


@pytest.fixture
def other(wherry, tmp_path):
    shell = Shell(tmp_path / "other", wherry.variables | {"WHERRY_DATA_DIR": str(tmp_path / "other")})
    yield shell
    shell.run("down")


@pytest.fixture
def ask(wherry, kubectl):
    def ask(*arguments):
        command = [kubectl, "--kubeconfig", wherry.data / "kubeconfig", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    return ask


def invited(wherry, *flags):
    """The arguments of `wherry join`, by flag."""
    _, _, url, *rest = shlex.split(wherry("token create", *flags))
    return {"url": url, **dict(zip(rest[::2], rest[1::2], strict=True))}


def joining(invitation, name="far"):
    url, *flags = [word for pair in invitation.items() for word in pair][1:]
    return ["join --detach --runtime simulated --node-name", name, url, *flags]


def test_a_wrong_token_or_hash_sends_no_credential_and_leaves_no_file(wherry, other, ask, tmp_path):
    (tmp_path / "policy").write_text(
        '{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}'
    )
    audit = {"policy": str(tmp_path / "policy"), "log": str(tmp_path / "audit")}
    (tmp_path / "config").write_text(json.dumps({"server": {"audit": audit}}))
    wherry("up --detach --runtime simulated --port 0 --config", tmp_path / "config")
    good, gone = invited(wherry, "--description", "for the shed"), invited(wherry, "--ttl", "1h")
    wherry("token delete", gone["--token"])
    until(lambda: gone["--token"][:6] not in ask("get", "-n", "kube-public", "configmap/cluster-info", "-ojson"))

    for wrong, complaint in (
        ({"--token": good["--token"][:7] + "a" * 16}, "the token is wrong"),
        ({"--token": gone["--token"]}, "the token is wrong, deleted or expired"),
        ({"--token": "secret"}, "a token is six"),
        ({"--ca-hash": "sha256:" + "0" * 64}, "does not match --ca-hash"),
        ({"url": "http://127.0.0.1:1"}, "is not a server's URL"),
    ):
        assert complaint in other.refused(*joining(good | wrong))
    calls = [json.loads(line) for line in (tmp_path / "audit").read_text().splitlines()]
    assert not [call for call in calls if "bootstrap" in json.dumps(call.get("user")).replace("bootstrap-signer", "")]
    assert not [call for call in calls if call.get("responseStatus", {}).get("code") == 401]
    assert "already has a node node-1" in other.refused(*joining(good, "node-1"))
    assert "only for nodes" in other.refused(*joining(good), "--control-plane")
    assert "for a server to set" in other.refused(*joining(good), "--port", "1")
    assert not other.data.exists()

    (_, listed) = wherry("token list").splitlines()
    assert (listed.split()[0], listed.split(maxsplit=2)[2]) == (good["--token"][:6], "for the shed")
    assert good["--token"][7:] not in listed


@pytest.mark.waits
def test_a_token_is_deleted_when_it_expires(wherry):
    wherry("up --detach --runtime simulated --port 0")
    wherry("token create --ttl 4s")
    until(lambda: len(wherry("token list").splitlines()) == 1)


def test_a_node_comes_back_with_up_even_before_its_server(wherry, other, ask):
    wherry("up --detach --runtime simulated --port 0 --nodes 0 --kubernetes-version 1.34")
    other(*joining(invited(wherry)))
    assert "kubelet-client-current.pem" in (other.data / "kubeconfig").read_text()
    assert "system:node:far" in other("certs list")
    assert "only a node" in other.refused("token create")
    other("down")
    wherry("down")

    with subprocess.Popen(other.command("up"), env=other.variables, stderr=subprocess.PIPE, text=True) as node:
        assert "waiting for the cluster" in node.stderr.readline()
        wherry("up --detach")
        ask("run", "web", "--image=web")
        until(lambda: ask("get", "pod/web", "-ojsonpath={.spec.nodeName} {.status.phase}") == "far Running")
        wherry("down")
        wherry("up --detach --disable dns --kubernetes-version 1.35")
        until(lambda: ask("get", "node/far", "-ojsonpath={.status.nodeInfo.kubeletVersion}").startswith("v1.35."))
        until(lambda: json.loads((other.data / "wherry.json").read_text())["settings"]["disable"] == ["dns"])
        node.terminate()
    other("reset --yes")
    assert list(other.data.iterdir()) == []


def test_the_unit_runs_wherry_on_its_directory_and_hears_when_it_is_ready(wherry, tmp_path):
    data = tmp_path / 'a "100%" $odd place'
    wherry("up --detach --runtime simulated --port 0 --data-dir", data)
    wherry("down --data-dir", data)
    wherry("service install --unit-dir", tmp_path, "--data-dir", data)
    unit = dict(line.partition("=")[::2] for line in (tmp_path / "wherry.service").read_text().splitlines())
    assert (unit["Type"], unit["KillMode"]) == ("notify", "process")

    command = shlex.split(unit["ExecStart"].replace("%%", "%").replace("$$", "$"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.settimeout(60)
        systemd.bind(f"\0wherry-test-{os.getpid()}")
        variables = os.environ | {"NOTIFY_SOCKET": f"@wherry-test-{os.getpid()}"}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as service:
            assert systemd.recv(99) == b"READY=1"
            assert "running" in wherry("status --data-dir", data)
            assert "has restarted" in wherry("restart --data-dir", data)
            assert systemd.recv(99) == b"READY=1"
            assert int((data / "wherry.pid").read_text()) == service.pid
            service.send_signal(signal.SIGTERM)
    assert service.returncode == 0

    wherry("service install --unit-dir", tmp_path, "--data-dir", data)
    assert "nothing was written" in wherry.refused("service install --unit-dir", tmp_path)
    assert "odd place" in (tmp_path / "wherry.service").read_text()
    wherry("service install --yes --unit-dir", tmp_path)
    assert "odd place" not in (tmp_path / "wherry.service").read_text()

    wherry("service uninstall --unit-dir", tmp_path)
    (tmp_path / "wherry.service").write_text("[Unit]\n")
    assert "not one that wherry wrote" in wherry.refused("service install --unit-dir", tmp_path)


def test_bash_completes_commands_and_flags(wherry):
    script = """
        eval "$(wherry completion bash)"
        completer=$(complete -p wherry | sed 's/.*-F //; s/ .*//')
        for COMP_LINE in 'wherry tok' 'wherry up --runtime sim'; do
            COMP_POINT=${#COMP_LINE}; $completer wherry 2>/dev/null; echo $COMPREPLY
        done
    """
    variables = wherry.variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["token", "simulated"]


def test_a_backup_in_a_blank_directory_gets_its_joined_node_back(wherry, other, ask, tmp_path):
    wherry("up --detach --runtime simulated --port 0 --nodes 0")
    other(*joining(invited(wherry)))
    wherry("backup create", tmp_path / "backup.zip")
    ask("run", "later", "--image=web")
    wherry("reset --yes")

    wherry("backup restore", tmp_path / "backup.zip")
    wherry("up --detach")

    ask("run", "web", "--image=web")
    until(lambda: ask("get", "pods", "-ojsonpath={.items[*].spec.nodeName} {.items[*].status.phase}") == "far Running")
