"""Sets every scenario up on upstream's control plane, makes the changes there, and compares `what-if`'s answers.

It takes about ten minutes, as it waits for the eviction of lost nodes' pods. With --install, run it where there is no
route out: upstream dials the webhooks and the aggregated APIs that the manifests bring.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from contextlib import aclosing
from pathlib import Path

from tools.parity.whatif import scenarios
from tools.parity.whatif.nodes import START_SECONDS, Nodes
from tools.parity.whatif.watching import Watcher
from tools.reference import binaries, control_plane
from wherry.api.types.core import Node
from wherry.client.context import Informers
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks
from wherry.whatif.change import nodes_named

WHERRY = (sys.executable, "-m", "wherry")
SECONDS_TO_EVICT = 450
SHARED_NODES = ("shared-1", "shared-2", "shared-3")
INSTALLED = "installed"  # The scenario that drains a node of what --install has brought.


async def run(*command, stdin=b""):
    process = await asyncio.create_subprocess_exec(*map(str, command), stdin=-1, stdout=-1, stderr=-1)
    printed, complaint = await process.communicate(stdin)
    return process.returncode, printed.decode(), complaint.decode()


class Comparison:
    def __init__(self, kubeconfig, client, nodes, watcher):
        self._kubeconfig, self._client, self._nodes, self._watcher = kubeconfig, client, nodes, watcher
        self._snapshot = kubeconfig.with_name("snapshot")
        self._scenarios = {name: scenarios.named(name) for name in scenarios.SCENARIOS}
        self._refused = set()

    async def _kubectl(self, *words, objects=(), must_succeed=True):
        stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
        code, _, complaint = await run(binaries() / "kubectl", "--kubeconfig", self._kubeconfig, *words, stdin=stdin)
        if code and must_succeed:
            raise SystemExit(f"kubectl {' '.join(map(str, words))}: {complaint}")
        return code

    async def set_up(self, installs):
        for name in self._scenarios:
            for node, labels in scenarios.labels_of_nodes(name).items():
                await self._nodes.add(node, labels, scenarios.POOL)
        for node in SHARED_NODES:
            await self._nodes.add(node, {})
        objects = [obj for scenario in self._scenarios.values() for obj in scenario.first]
        await self._kubectl(
            "apply", "--validate=false", "-f", "-", objects=[obj for obj in objects if obj["kind"] != "Pod"]
        )
        await asyncio.sleep(START_SECONDS)  # A pod needs its namespace's account.
        await self._kubectl(
            "apply", "--validate=false", "-f", "-", objects=[obj for obj in objects if obj["kind"] == "Pod"]
        )
        for install in installs:
            namespace, _, path = install.rpartition("=")
            await self._kubectl(
                "apply", "--validate=false", "--server-side", "-f", path, *(["-n", namespace] if namespace else [])
            )
            established = ("--for=condition=Established", "crd", "--all", "--timeout=5m")
            await self._kubectl("wait", *established, must_succeed=False)  # It fails while there is none.
        if installs:
            self._scenarios[INSTALLED] = scenarios.Scenario([], {"drain": [SHARED_NODES[0]]})
        short = None
        while short != (short := self._watcher.short_workloads()):
            await asyncio.sleep(4 * START_SECONDS)
        print(f"Not ready before any change: {sorted(short)}", flush=True)

    async def take_snapshot(self):
        code, _, complaint = await run(*WHERRY, "snapshot", self._snapshot, "--kubeconfig", self._kubeconfig, "--yes")
        if code:
            raise SystemExit(complaint)

    async def ask(self):
        answers = {}
        for name, scenario in self._scenarios.items():
            change = scenario.change
            flags = [
                word
                for key in ("delete", "drain", "lose")
                for text in change.get(key, ())
                for word in (f"--{key}", text)
            ]
            flags += [f"--scale={target}={count}" for target, count in change.get("scale", {}).items()]
            flags += ["--apply", "-"] * ("apply" in change)
            stdin = "\n---\n".join(map(json.dumps, change.get("apply", ()))).encode()
            command = (*WHERRY, "what-if", "--snapshot", self._snapshot, "-n", name, "-o", "json", *flags)
            code, printed, complaint = await run(*command, stdin=stdin)
            answers[name] = code, json.loads(printed)["findings"] if printed else sys.exit(complaint)
        return answers

    async def _change(self, name, change):
        for obj in change.get("apply", ()):
            if await self._kubectl("apply", "--validate=false", "-f", "-", objects=[obj], must_succeed=False):
                self._refused.add((name, f"{obj['kind']}/{obj['metadata']['name']}"))
        for target in change.get("delete", ()):
            await self._kubectl("delete", "-n", name, target, "--wait=false")
        for target, count in change.get("scale", {}).items():
            await self._kubectl("scale", "-n", name, target, f"--replicas={count}")
        for node in nodes_named(change.get("lose", ()), (await self._client.list(Node)).items):
            await self._nodes.lose(node)
        for node in change.get("drain", ()):
            flags = ("--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout=300s")
            if await self._kubectl("drain", node, *flags, must_succeed=False):
                self._refused.add((name, f"Node/{node}"))
                self._refused |= self._watcher.workloads_on(node)

    async def change(self):
        self._watcher.begin()
        await asyncio.gather(*(self._change(name, each.change) for name, each in self._scenarios.items()))

    def report(self, answers):
        """Print each scenario, and return how many differ."""
        harmed, changed = self._watcher.results()
        harmed |= self._refused
        wrong = 0
        for name, (code, findings) in answers.items():
            really = self._own(name, harmed), self._own(name, changed - harmed)
            said = scenarios.predicted(findings)
            scenario = self._scenarios[name]
            is_recorded = name == INSTALLED or really == (set(scenario.harmed.split()), set(scenario.others.split()))
            agrees = said == really and code == bool(really[0])
            wrong += not (agrees and is_recorded)
            print(f"{name}: {'agrees' if agrees else 'DIFFERS'}{'' if is_recorded else ', and is NOT AS RECORDED'}")
            print(f"  upstream: harmed {sorted(really[0])}, also affected {sorted(really[1])}")
            if not agrees:
                print(f"  what-if: exit {code}, harmed {sorted(said[0])}, also affected {sorted(said[1])}")
        print(f"{len(answers) - wrong} of {len(answers)} scenarios agree.")
        return wrong

    def _own(self, scenario, names):
        if scenario == INSTALLED:
            return {name for namespace, name in names if namespace not in scenarios.SCENARIOS}
        return {name for namespace, name in names if namespace == scenario}


async def play(kubeconfig, installs):
    tasks = Tasks(RealClock())
    async with aclosing(RemoteClient.of(Kubeconfig.read(kubeconfig), tasks)) as client:
        try:
            watcher = Watcher(Informers(client, tasks))
            await watcher.synced()
            comparison = Comparison(kubeconfig, client, Nodes(client, tasks, await client.version()), watcher)
            await comparison.set_up(installs)
            await comparison.take_snapshot()
            await asyncio.gather(comparison.change(), asyncio.sleep(SECONDS_TO_EVICT))
            return comparison
        finally:
            await tasks.stop()


def main():
    parser = argparse.ArgumentParser("python -m tools.parity.whatif", description=__doc__)
    parser.add_argument("--install", action="append", default=[], metavar="[NAMESPACE=]PATH", help="further manifests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with control_plane(Path(folder)) as kubeconfig:
            comparison = asyncio.run(play(kubeconfig, options.install))
        return bool(comparison.report(asyncio.run(comparison.ask())))


if __name__ == "__main__":
    sys.exit(main())
