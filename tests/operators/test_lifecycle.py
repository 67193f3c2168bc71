"""Who an operator is, how it fails, and that nothing is left of it."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from wherry import ApiError, Cluster
from wherry.host.syscalls import pidfd_open

WITH_A_DAEMON = """
import os, subprocess, time
print(os.getpid(), subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
time.sleep(600)
"""


def test_it_has_the_rights_and_the_namespace_of_its_account(cluster, run):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    source = "import kube, signal; print(kube.MAPS); kube.create('made'); signal.pause()"
    with pytest.raises(RuntimeError, match=r"(?s)shop exited with code 1.*namespaces/shop/.*403"):
        run(source, service_account="shop/default", name="shop")
    with pytest.raises(ApiError, match="not found"):
        run(source, service_account="shop/absent")
    assert run(source, name="free").user == "wherry:operator:free"


def test_it_finds_no_other_cluster(cluster, run, monkeypatch, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text("real")
    (tmp_path / "token").write_text("real")
    monkeypatch.setattr("wherry.operators.environment.POD_ACCOUNT", str(tmp_path / "account"))
    (tmp_path / "account").mkdir()
    (tmp_path / "account" / "token").write_text("real")
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "https_proxy"):
        monkeypatch.setenv(name, "real")
    source = """
import os, pathlib, signal
home = pathlib.Path.home()
print([name for name, value in os.environ.items() if value == "real"], os.path.exists(os.environ["ACCOUNT"] + "/token"))
print(home / ".kube/config" == pathlib.Path(os.environ["KUBECONFIG"]), (home / "token").read_text())
signal.pause()
"""
    given = {"HOME": str(tmp_path), "KUBECONFIG": "real", "ACCOUNT": str(tmp_path / "account")}
    assert run(source, env=given).output == "[] False\nTrue real\n"


@pytest.mark.parametrize(
    ("command", "error", "words"),
    [
        ("kopf run", ValueError, "a command is a list of words"),
        (["no-such-program"], RuntimeError, "cannot start: there is no program no-such-program on the PATH"),
        (["python", "absent.py"], RuntimeError, r"(?s)operator absent exited with code 1.*No such file"),
        (["sh", "-c", "echo why; exit 3"], RuntimeError, "sh exited with code 3. Its last output:\n  why"),
        (["sh", "-c", "kill -9 $$"], RuntimeError, "was ended by SIGKILL. It has printed nothing"),
        (["yes", "a" * 999], TimeoutError, r"(?s)yes did not come to rest: it printed 32 MiB.*aaa"),
    ],
)
def test_one_that_cannot_start_is_named_with_its_output(cluster, command, error, words):
    with pytest.raises(error, match=words):
        cluster.run(command)


def test_an_exit_is_raised_by_the_next_call(cluster, run):
    run("import time; time.sleep(60); print('enough')", name="brief")
    with pytest.raises(RuntimeError, match=r"brief exited with code 0. Its last output:\n  enough"):
        cluster.advance(minutes=5)


def test_one_that_may_restart_does_so_with_a_back_off(cluster, run):
    operator = run("import time; print(time.strftime('%M:%S')); time.sleep(60)")
    operator._operator._process.restarts = True
    cluster.advance(minutes=3)
    assert operator.output.split() == ["00:00", "01:10", "02:30"]


def test_one_that_hangs_is_named_with_its_output():
    with Cluster(bare=True) as cluster:
        source = "import kube\nnext(kube.watch('/api/v1/secrets'))\nprint('spinning')\nwhile True: pass"
        cluster.run(["python", "-c", source], cwd=Path(__file__).with_name("programs"), name="stuck")
        cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cause"}})
        with pytest.raises(TimeoutError, match=r"(?s)stuck has not come to rest.*spinning.*It is at:\n  <string>:4"):
            cluster.settle(timeout=1.5)


def test_a_flood_of_requests_is_named(run, monkeypatch):
    monkeypatch.setattr("wherry.operators.process._MOST_REPEATS", 20)
    with pytest.raises(TimeoutError, match="did not come to rest: it sent GET /version 20 times"):
        run("import kube\nwhile True: kube.send('/version').close()")


def test_a_crash_takes_its_children_too(run):
    operator = run(WITH_A_DAEMON)
    operator.crash()
    assert [Path("/proc", pid).exists() for pid in operator.output.split()] == [False, False]


def test_nothing_outlives_a_test_that_is_killed(tmp_path):
    test = f"""
import sys, wherry
with wherry.Cluster(bare=True) as cluster:
    print(cluster.run(["python", "-c", {WITH_A_DAEMON!r}]).output, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", test], **pipes) as process:
        pids = [int(pid) for pid in process.stdout.readline().split()]
        launcher = int(Path(f"/proc/{pids[0]}/stat").read_text().rpartition(") ")[2].split()[1])
        descriptors = [pidfd_open(pid) for pid in (*pids, launcher)]
        process.send_signal(signal.SIGKILL)
    for descriptor in descriptors:
        assert select.select([descriptor], [], [], 30)[0]
        os.close(descriptor)
    assert not list(tmp_path.iterdir())
