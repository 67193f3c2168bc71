"""Fills a large simulated cluster on SQLite while a client times its own calls, and then restarts it.

python -m benchmarks.scale [--nodes 5000] [--pods 150000] [--keep FOLDER]

A folder that is kept is filled only once. Later runs only restart its cluster.
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import uvloop

from benchmarks import subjects
from benchmarks.load.basic import MERGE_PATCH
from benchmarks.load.bench import Bench
from benchmarks.load.checks import BenchmarkError, require
from benchmarks.load.http import Connection, Endpoint
from benchmarks.load.objects import deployment
from benchmarks.load.tree import ProcessTree
from benchmarks.load.views import Object, ObjectList

STAGES = 10  # Each has a namespace, and is reported by itself.
AT_ONCE = 5  # Deployments.
PAUSE = 0.2
PATIENCE = 600
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/node-1"


class Counting(Connection):
    """Counts a text in a reply, and keeps none of it: to hold gigabytes takes the client seconds of its own."""

    def __init__(self, text):
        super().__init__()
        self.text, self.tail, self.count, self.size = text, b"", 0, 0

    def on_body(self, chunk):
        seen = self.tail + chunk
        self.count += seen.count(self.text)
        self.size += len(chunk)
        self.tail = seen[1 - len(self.text) :]


class Scale(Bench):
    async def probe(self, seconds):
        """For as long as the pods come."""
        connection, path = (
            await self.endpoint.connect(Connection()),
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        self.watches.append(connection)
        for turn in range(10**9):
            calls = {
                "get": self.request("GET", path),
                "write": self.request("PATCH", path, {"metadata": {"labels": {"turn": str(turn)}}}, MERGE_PATCH),
            }
            for name, request in calls.items():
                began = time.perf_counter()
                (await connection.send(request)).decode(Object, 200)
                seconds[name].append(time.perf_counter() - began)
            await asyncio.sleep(PAUSE)

    async def roll_out(self, path, names, replicas):
        for name in names:
            (await self.call("POST", path, deployment(name, replicas, {}, {}))).decode(Object, 201)
        for name in names:
            while (
                msgspec.json.decode((await self.call("GET", f"{path}/{name}")).body)["status"].get("readyReplicas")
                != replicas
            ):
                await asyncio.sleep(PAUSE)

    async def run_filling(self, pods, replicas):
        seconds, count = defaultdict(list), pods // replicas // STAGES
        probing = asyncio.create_task(self.probe(seconds))
        for stage in range(1, STAGES + 1):
            namespace, before, began = (
                await self.namespace(f"stage-{stage}"),
                self.tree.cpu_seconds(),
                time.perf_counter(),
            )
            for first in range(0, count, AT_ONCE):
                names = [f"web-{number}" for number in range(first, min(first + AT_ONCE, count))]
                await self.roll_out(f"/apis/apps/v1/namespaces/{namespace}/deployments", names, replicas)
            cost, took = (self.tree.cpu_seconds() - before) / count / replicas, time.perf_counter() - began
            began, listed = time.perf_counter(), await self.call("GET", f"/api/v1/namespaces/{namespace}/pods")
            seconds["list of a namespace's pods"].append(time.perf_counter() - began)
            require(len(listed.decode(ObjectList, 200).items) == count * replicas, "pods are missing")
            memory = self.tree.memory()["rss_mib"]
            figures = f"{took:.0f} s, {cost * 1000:.1f} ms of CPU a pod, {memory:,.0f} MiB"
            print(f"{stage * count * replicas:>8,} pods: {figures}", flush=True)
        require(probing.cancel(), "the probe has failed")
        for name, times in seconds.items():
            print(f"p99 of a {name}: {sorted(times)[len(times) * 99 // 100]:.2f} s")
        await self.count_lost_nodes()
        return {}

    async def count_lost_nodes(self):
        lost = await self.call("GET", "/api/v1/events?fieldSelector=reason%3DNodeNotReady,involvedObject.kind%3DNode")
        print(f"Nodes that turned NotReady: {len(lost.decode(ObjectList, 200).items)}", flush=True)

    async def run_restarted(self, pods, began, grace):
        ready, path = time.perf_counter(), f"/apis/apps/v1/namespaces/{await self.namespace('after')}/deployments"
        await self.roll_out(path, ["web"], 1)
        print(f"Restart to a new Deployment's pod Ready: {time.perf_counter() - began:.1f} s", flush=True)

        began, listed = time.perf_counter(), await self.endpoint.connect(Counting(b'"podIP":'))
        self.watches.append(listed)
        await listed.send(self.request("GET", "/api/v1/pods"))
        print(f"A list of all pods, {listed.size / 2**20:,.0f} MiB: {time.perf_counter() - began:.1f} s", flush=True)
        require(listed.count == pods + 1, f"it has {listed.count - 1} of the {pods} pods")

        await self.call("DELETE", path.replace("/apis/apps/", "/api/").removesuffix("/deployments"))
        await asyncio.sleep(ready + grace - time.perf_counter())
        await self.count_lost_nodes()
        return {}


async def first_answers(endpoint):
    """When a server that is starting has first taken a write to a node's lease, and then given a pod."""
    deadline, change = time.perf_counter() + PATIENCE, {"metadata": {"labels": {"asked": str(time.time_ns())}}}
    while time.perf_counter() < deadline:
        with suppress(OSError):
            connection = await endpoint.connect(Connection())
            (await connection.send(endpoint.request("PATCH", LEASE, change, MERGE_PATCH))).decode(Object, 200)
            answer = await connection.send(endpoint.request("GET", "/api/v1/pods?limit=1"))
            require(answer.decode(ObjectList, 200).items, "the pods are gone")
            connection.close()
            return time.perf_counter()
        await asyncio.sleep(PAUSE)
    raise BenchmarkError("the restarted server does not answer")


def peak_memory(kubeconfig):
    status = Path(f"/proc/{kubeconfig.with_name('wherry.pid').read_text().strip()}/status").read_text()
    return f"{int(status.partition('VmHWM:')[2].split()[0]) / 1024:,.0f} MiB at the peak"


def scale_bench(kubeconfig):
    return Scale(Endpoint.from_kubeconfig(kubeconfig), ProcessTree(os.getpid()), 1, existing_nodes=True)


def fill(folder, options):
    began = time.perf_counter()
    with subjects.wherry(folder, nodes=options.nodes) as kubeconfig:
        print(f"Start to ready: {time.perf_counter() - began:.1f} s", flush=True)
        uvloop.run(scale_bench(kubeconfig).run("filling", options.pods, options.replicas))
        print(f"Memory: {peak_memory(kubeconfig)}", flush=True)


def restart(folder, options):
    endpoint = Endpoint.from_kubeconfig(folder / "data" / "kubeconfig")
    asking = ThreadPoolExecutor().submit(uvloop.run, first_answers(endpoint))
    began = time.perf_counter()
    with subjects.wherry(folder, "--port", str(endpoint.port), nodes=options.nodes) as kubeconfig:
        ready = time.perf_counter() - began
        print(f"Restart to a lease written and a pod read: {asking.result() - began:.1f} s")
        print(f"Restart to ready: {ready:.1f} s", flush=True)
        uvloop.run(scale_bench(kubeconfig).run("restarted", options.pods, began, options.grace))
        print(f"Memory since the restart: {peak_memory(kubeconfig)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000, help=f"a multiple of {STAGES} times the replicas")
    parser.add_argument("--replicas", type=int, default=100, help="of each Deployment")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to keep the cluster")
    parser.add_argument("--grace", type=float, default=60, help="seconds after ready at which lost nodes are counted")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        if not (folder / "data").exists():
            folder.mkdir(parents=True, exist_ok=True)
            fill(folder, options)
        restart(folder, options)


if __name__ == "__main__":
    main()
