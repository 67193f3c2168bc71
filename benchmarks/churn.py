"""Makes and deletes namespaces full of objects, and prints whether memory and the database level off.

python -m benchmarks.churn [--minutes 60] [--pause 2]
"""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks import subjects
from benchmarks.load.bench import Bench
from benchmarks.load.http import Endpoint
from benchmarks.load.objects import deployment
from benchmarks.load.tree import ProcessTree
from benchmarks.load.views import View

REPORTS = 12
PODS = 10


class Churn(Bench):
    async def until(self, path, condition):
        while not condition(await self.call("GET", path)):
            await asyncio.sleep(0.2)

    async def one_life(self, number):
        namespace = await self.namespace(f"churn-{number}")
        core, apps = f"/api/v1/namespaces/{namespace}", f"/apis/apps/v1/namespaces/{namespace}/deployments"
        service = {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
        for path, body in (
            (f"{core}/configmaps", {"metadata": {"name": "checkout"}, "data": {"life": str(number)}}),
            (f"{core}/services", service),
            (apps, deployment("web", PODS, {}, {})),
        ):
            (await self.call("POST", path, body)).decode(View, 201)
        await self.until(f"{apps}/web", lambda answer: b'"readyReplicas":%d' % PODS in answer.body)
        (await self.call("DELETE", core)).decode(View, 200)
        await self.until(core, lambda answer: answer.status == 404)

    async def run_lives(self, database, minutes, pause):
        began, lives = time.monotonic(), 0
        for report in range(1, REPORTS + 1):
            while (passed := (time.monotonic() - began) / 60) < minutes * report / REPORTS:
                await self.one_life(lives := lives + 1)
                await asyncio.sleep(pause)
            stored = sum(file.stat().st_size for file in database.parent.glob(f"{database.name}*")) / 2**20
            sizes = f"{self.tree.memory()['rss_mib']:.0f} MiB of memory, {stored:.1f} MiB on disk"
            print(f"{passed:5.1f} min, {lives * PODS:>7,} pods: {sizes}", flush=True)
        return {}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--pause", type=float, default=2, help="seconds between two namespaces")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, subjects.wherry(Path(folder), nodes=10) as kubeconfig:
        bench = Churn(Endpoint.from_kubeconfig(kubeconfig), ProcessTree(os.getpid()), 1, existing_nodes=True)
        uvloop.run(bench.run("lives", kubeconfig.with_name("state.db"), options.minutes, options.pause))


if __name__ == "__main__":
    main()
