"""A Python operator follows the cluster's clock exactly."""

import base64
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.builders import pod
from wherry import AsyncCluster, Cluster

PROGRAMS = Path(__file__).with_name("programs")


def secret(name, size=1):
    data = {"key": base64.b64encode(b"x" * size).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


def test_every_way_to_wait_follows_the_clock(cluster, run):
    operator = run("timers.py")
    cluster.advance(minutes=59, seconds=59.99)
    assert operator.output == ""

    cluster.advance(hours=2, seconds=0.01)
    ways = ("asyncio", "event", "future", "join", "queue", "select", "simple-queue", "sleep")
    assert sorted(operator.output.splitlines()) == [
        f"{way} 2025-01-01 0{hour}:00:00.000000 0{hour}:00:00 {hour * 3600}.0" for way in ways for hour in (1, 2, 3)
    ]


def test_the_present_is_written_with_the_fraction_that_a_lease_demands(run):
    source = """
import datetime, signal
now = datetime.datetime.now(datetime.UTC)
print(now.isoformat(), now.replace(microsecond=0).isoformat(), now.isoformat(timespec="seconds"))
signal.pause()
"""
    whole = "2025-01-01T00:00:00+00:00"
    assert run(source).output.split() == ["2025-01-01T00:00:00.000000+00:00", whole, whole]


def test_only_the_batch_window_of_older_kopf_passes_without_an_advance(run):
    source = """
import asyncio, contextlib, signal
async def wait():
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.Queue().get(), timeout=0.1)
    print(__name__)
for __name__ in ("kopf._core.reactor.queueing", "handlers"):
    asyncio.run(wait())
signal.pause()
"""
    assert run(source).output == "kopf._core.reactor.queueing\n"


def test_an_operator_can_exec_into_a_simulated_container(cluster, run):
    @cluster.simulate(image="db:*")
    def database(container):
        container.on_exec(lambda process: process.stdout.write(b"primary") and 0)

    cluster.apply(pod("db", image="db:1"))
    source = """
import signal
from kubernetes import client, config, stream
config.load_kube_config()
connect = client.CoreV1Api().connect_get_namespaced_pod_exec
for _ in range(20):  # Whether several frames are sent together is a matter of timing.
    print(stream.stream(connect, "db", "default", command=["role"], stdout=True, stderr=True))
signal.pause()
"""
    assert run(source).output == "primary\n" * 20


@pytest.mark.parametrize("virtual_time", [True, False])
async def test_settle_waits_for_the_operator_and_for_large_bodies(virtual_time):
    async with AsyncCluster(virtual_time=virtual_time, bare=True) as cluster:
        await cluster.run([sys.executable, "-m", "copier"], cwd=PROGRAMS)
        await cluster.apply([secret("small"), secret("large", 700_000)])
        await cluster.settle()
        assert (await cluster.get("configmap", "small"))["data"] == {"key": "eA=="}
        assert len((await cluster.get("configmap", "large"))["data"]["key"]) > 900_000


def test_a_watch_ends_before_its_client_times_out(cluster, run):
    run("copier.py")
    cluster.advance(minutes=10)
    cluster.apply(secret("late"))
    assert cluster.get("configmap", "late")


def test_a_seeded_run_repeats_and_a_restart_draws_anew():
    def outputs(seed):
        with Cluster(virtual_time=True, seed=seed, bare=True) as cluster:
            operator = cluster.run(["python", PROGRAMS / "gambler.py"])
            cluster.advance(seconds=1)
            operator.crash()
            operator.start()
            cluster.advance(seconds=1)
            return operator.output.splitlines()

    first, restarted = outputs(1)
    assert first != restarted
    assert outputs(1) == [first, restarted]
    assert outputs(2)[0] != first


def test_it_can_spin_until_a_thread_is_up_or_the_time_has_changed(run):
    source = """
import asyncio, signal, threading, time
async def up():
    await asyncio.sleep(0)
    done.append(True)
done = []
threading.Thread(target=asyncio.run, args=[up()]).start()
while not done: pass  # As kr8s does.
start = time.monotonic()
while time.monotonic() == start: pass  # As kopf does.
print(round(time.monotonic() - start, 3))
signal.pause()
"""
    assert run(source).output == "0.0\n"


def test_each_start_reads_the_source_anew(cluster, tmp_path):
    (tmp_path / "main.py").write_text("import time, words; print(words.WORD); time.sleep(60)")
    (tmp_path / "words.py").write_text("WORD = 'one'")
    operator = cluster.run(["python", tmp_path / "main.py"])
    (tmp_path / "words.py").write_text("WORD = 'another'")
    operator.crash()
    operator.start()
    assert operator.output == "one\nanother\n"


def test_settle_waits_for_a_child_and_for_a_service_of_the_test(cluster, run):
    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.1)
            self.send_response_only(200)
            self.end_headers()

    source = """
import kube, os, subprocess, sys, time, urllib.request
urllib.request.urlopen(os.environ["SERVICE"], timeout=5)
subprocess.check_output([sys.executable, "-Sc", "import kube; kube.create('of-the-child')"])
subprocess.run(["true"], timeout=5)
kube.create("of-the-parent")
time.sleep(60)
"""
    with HTTPServer(("127.0.0.1", 0), Slow) as service:
        threading.Thread(target=service.handle_request).start()
        run(source, env={"SERVICE": f"http://127.0.0.1:{service.server_port}"})
    assert cluster.get("configmap", "of-the-child")
    assert cluster.get("configmap", "of-the-parent")


def test_stop_gives_it_time_to_end_and_leaves_the_clock_alone(cluster, run):
    source = """
import atexit, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
atexit.register(print, "ended")
try:
    signal.pause()
finally:
    time.sleep(20)
"""
    operator, before = run(source), cluster.now
    operator.stop()
    assert (operator.output, cluster.now) == ("ended\n", before)
