"""The machine's clock jumps, it sleeps, and it runs out of file descriptors."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests import forking
from tests.e2e.machine import until
from wherry.pki.kubeconfig import Kubeconfig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process")
WEB = Path(__file__).parents[2] / "examples" / "hello" / "hello.yaml"
# A client that lives by the machine's clock, as kubectl would. It answers each path with a line of JSON.
READ = """
import json, pathlib, sys, urllib.request
from wherry.pki.kubeconfig import Kubeconfig
for path in sys.stdin:
    try:
        config = Kubeconfig.read(pathlib.Path(sys.argv[1]))
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=config.tls())
        reply = urllib.request.build_opener(*handlers).open(config.server + path.strip(), timeout=30)
        print(json.dumps(json.load(reply)["items"]), flush=True)
    except Exception:
        print([], flush=True)
"""


@contextmanager
def running(folder, variables, popen=subprocess.Popen):
    flags = ["--runtime", "simulated", "--nodes", "2", "--port", "0", "--data-dir", folder / "data", "--apply", WEB]
    up = [sys.executable, "-m", "wherry", "up", *flags]
    read = [sys.executable, "-c", READ, folder / "data" / "kubeconfig"]
    with (
        (folder / "log").open("w") as log,
        popen(up, stdout=subprocess.PIPE, stderr=log, env=variables) as server,
        subprocess.Popen(read, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables) as client,
    ):

        def items(path):
            print(path, file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        try:
            assert b"ready" in server.stdout.readline()
            yield server, items
        finally:
            server.terminate()
    assert server.returncode == 0


def ready(objects):
    conditions = ((each["metadata"]["uid"], c) for each in objects for c in each["status"].get("conditions", ()))
    return {uid for uid, each in conditions if (each["type"], each["status"]) == ("Ready", "True")}


def test_the_clock_jumps_a_year_either_way_and_the_machine_sleeps(faketime, tmp_path):
    (offset := tmp_path / "offset").write_text("+0")
    variables = {"LD_PRELOAD": str(faketime), "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_CACHE_DURATION": "1"}
    with running(tmp_path, os.environ | variables | {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}) as (
        server,
        items,
    ):
        pods = until(lambda: ready(items("/api/v1/pods")))
        for count, moved in enumerate(("+400d", "-400d", "-399d"), 1):
            server.send_signal(signal.SIGSTOP)
            offset.write_text(moved)
            server.send_signal(signal.SIGCONT)

            until(lambda: (tmp_path / "log").read_text().count("starts its parts afresh") == count)  # noqa: B023
            until(lambda: len(ready(items("/api/v1/nodes"))) == 2)
            until(lambda: ready(items("/api/v1/pods")) == pods)
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_the_server_answers_again_once_it_has_file_descriptors(tmp_path):
    with running(tmp_path, os.environ, forking.Popen) as (server, items):
        host, port = Kubeconfig.read(tmp_path / "data" / "kubeconfig").server.removeprefix("https://").split(":")
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (60, 60))
        with ExitStack() as crowd:
            for _ in range(200):
                crowd.enter_context(socket.create_connection((host, port)))
            until(lambda: len(list(Path(f"/proc/{server.pid}/fd").iterdir())) >= 59)
            assert not items("/api/v1/nodes")

        until(lambda: len(ready(items("/api/v1/nodes"))) == 2)
