"""What one, two and three servers on one etcd each spend on a load that is spread evenly over them.

python -m benchmarks.servers [--scale 1] [--most 3]

A server is one event loop. So with a core for each, a cluster does as much as its busiest server has the CPU for.
"""

import argparse
import asyncio
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import uvloop

from benchmarks.load.basic import MERGE_PATCH, verify_created
from benchmarks.load.bench import CONNECTIONS, Bench
from benchmarks.load.checks import require
from benchmarks.load.http import Connection, Endpoint
from benchmarks.load.objects import pod, pod_name
from benchmarks.load.tree import ProcessTree
from benchmarks.load.views import Pod
from tools.reference.etcd import etcd, store_of
from tools.robustness.rig import started
from tools.robustness.servers import Server
from wherry.config.settings import Settings
from wherry.datadir import bundle
from wherry.datadir.directory import DataDirectory

CREATES, GETS, UPDATES, WATCHERS = 900, 9000, 240, 120  # At --scale 1.


@contextmanager
def servers_on_etcd(folder, count):
    """Yields the servers' directories, and etcd's process. The advertised addresses are never connected to."""
    (source := DataDirectory(folder / "keys")).create()
    keys = bundle.pack(source, Settings(runtime="simulated"))
    with etcd(folder / "etcd") as (member,):
        servers = []
        for number in range(1, count + 1):
            directory = DataDirectory(folder / f"server-{number}")
            directory.remember(bundle.unpack(keys, directory))
            flags = "--store", store_of([member.port]), "--advertise-address", f"192.0.2.{number}", "--nodes", 0
            servers.append(Server(directory.path, *flags))
        with started(*servers):
            yield [server.directory for server in servers], ProcessTree(member.process.pid)


@asynccontextmanager
async def connected(directory):
    tree = ProcessTree(int((directory / "wherry.pid").read_text()))
    bench = Bench(Endpoint.from_kubeconfig(directory / "kubeconfig"), tree, 1, existing_nodes=True)
    bench.pool = [await bench.endpoint.connect(Connection()) for _ in range(CONNECTIONS)]
    try:
        yield bench
    finally:
        for connection in (*bench.pool, *bench.watches):
            connection.close()


class Load:
    def __init__(self, benches, store):
        self.benches, self.trees = benches, [*(bench.tree for bench in benches), store]
        self.costs = {}  # For each work: the CPU seconds an operation of each server, and last of etcd.

    @asynccontextmanager
    async def measuring(self, work, operations):
        await asyncio.gather(*(tree.settle() for tree in self.trees))
        before = [tree.cpu_seconds() for tree in self.trees]
        yield
        await asyncio.gather(*(tree.settle() for tree in self.trees))
        self.costs[work] = [
            (tree.cpu_seconds() - cpu) / operations for tree, cpu in zip(self.trees, before, strict=True)
        ]

    async def spread(self, calls, most=None):
        """Sends each call to the next server in turn, and returns the replies in the calls' order."""
        benches = self.benches[:most]
        count = len(benches)
        shares = [[bench.request(*call) for call in calls[n::count]] for n, bench in enumerate(benches)]
        replies = await asyncio.gather(*map(Bench.send_all, benches, shares))
        return [replies[n % count][n // count] for n in range(len(calls))]

    async def run(self, scale):
        creates, gets, updates = (max(round(count * scale), 1) for count in (CREATES, GETS, UPDATES))
        path = await self.benches[0].pods_collection("servers")
        async with self.measuring("A create of a pod", creates):
            replies = await self.spread([("POST", path, pod(n)) for n in range(creates)])
        pods = verify_created(replies)
        other = await self.benches[0].pods_collection("one-server")
        async with self.measuring("The same, all through one server", creates):
            replies = await self.spread([("POST", other, pod(n)) for n in range(creates)], most=1)
        verify_created(replies)

        wanted = [pods[n * 7919 % creates] for n in range(gets)]
        async with self.measuring("A get", gets):
            replies = await self.spread([("GET", f"{path}/{each.name}") for each in wanted])
        require(
            [reply.decode(Pod, 200).metadata.uid for reply in replies] == [each.uid for each in wanted], "wrong pod"
        )

        version = await self.benches[0].list_version(f"{path}?limit=1")
        benches = (self.benches[n % len(self.benches)] for n in range(WATCHERS))
        watches = [await bench.open_watch(path, version, counting_to(updates)) for bench in benches]
        labelling = [{"metadata": {"labels": {"turn": str(n)}}} for n in range(updates)]
        calls = [("PATCH", f"{path}/{pod_name(n % creates)}", each, MERGE_PATCH) for n, each in enumerate(labelling)]
        async with self.measuring(f"A watch event, with {WATCHERS} watchers", updates * WATCHERS):
            for reply in await self.spread(calls):
                reply.decode(Pod, 200)
            await asyncio.gather(*(watch.response for watch in watches))


def counting_to(count):
    seen = iter(range(1, count + 1))
    return lambda line: b'"MODIFIED"' in line[:20] and next(seen) == count


async def costs_of(directories, store, scale):
    async with AsyncExitStack() as stack:
        load = Load([await stack.enter_async_context(connected(each)) for each in directories], store)
        await load.run(scale)
        return load.costs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of requests")
    parser.add_argument("--most", type=int, default=3, help="the most servers")
    options = parser.parse_args()
    results = []
    for count in range(1, options.most + 1):
        with tempfile.TemporaryDirectory() as folder, servers_on_etcd(Path(folder), count) as (directories, store):
            results.append(uvloop.run(costs_of(directories, store, options.scale)))
    print("| Work | Servers | CPU of each server | Of etcd | A second, with a core each |\n" + "| --- " * 5 + "|")
    for work in results[0]:
        for *servers, store in (costs[work] for costs in results):
            each = ", ".join(f"{cpu * 1e6:,.0f}" for cpu in sorted(servers, reverse=True))
            print(f"| {work} | {len(servers)} | {each} µs | {store * 1e6:,.0f} µs | {1 / max(servers):,.0f} |")


if __name__ == "__main__":
    main()
