"""The workloads of plain reads and writes, and of a rollout."""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import msgspec

from benchmarks.load.bench import CONNECTIONS, Bench
from benchmarks.load.checks import require
from benchmarks.load.http import Connection, Response
from benchmarks.load.objects import IMAGE, SHARDS, deployment, lease, node, pod, pod_name
from benchmarks.load.tree import SETTLE_STEP_S
from benchmarks.load.views import Metadata, Object, ObjectList, Pod, PodEvent, PodList, View

Json = dict[str, Any]
WATCHERS = 100
NODES = 100
REPLICAS = 100
PODS_PER_NODE = 110

# Sizes at --scale 1.
PODS = 10_000
GETS = 10_000
LISTS = 5
PATCHES = 2_000
APPLIED_DEPLOYMENTS = 300
WATCHED_UPDATES = 1_000
SERIAL_WRITES = 1_000
ROLLOUT_PODS = 2_000

LEASE_RENEWAL_S = 10
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


def verify_created(responses: Sequence[Response]) -> list[Metadata]:
    """Check the answers to POSTs of pod(0), pod(1), ..."""
    created = [response.decode(Pod, 201) for response in responses]
    for index, item in enumerate(created):
        require(item.metadata.name == pod_name(index), "a create answered with another pod")
        require(any(m.manager == "loadgen" for m in item.metadata.managed_fields), "a pod lacks managedFields")
        require((item.status.phase, item.status.qos_class) == ("Pending", "Burstable"), "wrong initial pod status")
    require(len({item.metadata.uid for item in created}) == len(created), "uids repeat")
    require(len({item.metadata.revision for item in created}) == len(created), "resource versions repeat")
    return [item.metadata for item in created]


class Basic(Bench):
    async def verify_stored(self, path: str, expected: Sequence[Metadata]) -> None:
        """Read back a sample of about 100 objects."""
        sample = expected[:: max(1, len(expected) // 100)]
        responses = await self.send_all([self.request("GET", f"{path}/{item.name}") for item in sample])
        require([r.decode(Pod, 200).metadata.revision for r in responses] == [m.revision for m in sample], "lost write")

    async def need_pods(self) -> None:
        if not self.pods:
            await self.run_create()

    async def run_idle(self) -> Json:
        """Three seconds without requests."""
        async with self.measure(1) as figures:
            await asyncio.sleep(3)
        return {"cores": round(figures["server_cpu_s"] / (figures["wall_s"] + SETTLE_STEP_S), 4)}

    async def run_create(self) -> Json:
        """Create the pods that get, list and patch use. `memory` is the figure at that many pods."""
        path = self.pods_path = await self.pods_collection("pods")
        requests = [self.request("POST", path, pod(index)) for index in range(self.scaled(PODS))]
        async with self.measure(len(requests)) as figures:
            responses = await self.send_all(requests)
        self.pods = verify_created(responses)
        await self.verify_stored(path, self.pods)
        (await self.call("POST", path, pod(0))).decode(View, 409)
        invalid = pod(len(requests))
        invalid["spec"]["containers"][0]["ports"][0]["containerPort"] = 70_000
        (await self.call("POST", path, invalid)).decode(View, 422)
        return figures | {"request_bytes": len(msgspec.json.encode(pod(0))), "response_bytes": len(responses[0].body)}

    async def run_get(self) -> Json:
        await self.need_pods()
        wanted = [self.pods[index * 7919 % len(self.pods)] for index in range(self.scaled(GETS))]
        requests = [self.request("GET", f"{self.pods_path}/{item.name}") for item in wanted]
        async with self.measure(len(requests)) as figures:
            responses = await self.send_all(requests)
        for item, response in zip(wanted, responses, strict=True):
            got = response.decode(Pod, 200).metadata
            require((got.uid, got.revision) == (item.uid, item.revision), f"wrong answer for {item.name}")
        return figures

    async def run_list(self) -> Json:
        """Unpaged lists. `cached` ones pass resourceVersion=0, which upstream serves without etcd."""
        await self.need_pods()
        selector = f"labelSelector={quote('tier=backend,shard=0')}"
        variants = {
            "plain": ("", self.pods),
            "plain_cached": ("?resourceVersion=0", self.pods),
            "selector": (f"?{selector}", self.pods[::SHARDS]),
            "selector_cached": (f"?{selector}&resourceVersion=0", self.pods[::SHARDS]),
        }
        results: Json = {}
        for variant, (query, expected) in variants.items():
            async with self.measure(LISTS) as figures:
                responses = await self.send_all([self.request("GET", self.pods_path + query)] * LISTS, connections=1)
            versions = [(item.name, item.revision) for item in expected]
            for response in responses:
                listed = [(item.metadata.name, item.metadata.revision) for item in response.decode(PodList, 200).items]
                require(listed == versions, f"the {variant} list has wrong, stale or unsorted items")
            results[variant] = figures | {"items": len(expected), "response_bytes": len(responses[0].body)}
        return results

    async def run_patch(self) -> Json:
        """Strategic-merge patches of one container's image."""
        await self.need_pods()
        targets = self.pods[: self.scaled(PATCHES)]
        patches = [{"spec": {"containers": [{"name": "app", "image": f"{IMAGE}:2.{i}"}]}} for i in range(len(targets))]
        requests = [
            self.request("PATCH", f"{self.pods_path}/{item.name}", patch, STRATEGIC_PATCH)
            for item, patch in zip(targets, patches, strict=True)
        ]
        async with self.measure(len(requests)) as figures:
            responses = await self.send_all(requests)
        for index, (before, response) in enumerate(zip(targets, responses, strict=True)):
            after = response.decode(Pod, 200)
            containers = after.spec.containers
            require([c.name for c in containers] == ["app", "log-shipper"] and containers[0].env, "patch didn't merge")
            require(containers[0].image == f"{IMAGE}:2.{index}", "patch didn't set the image")
            require(after.metadata.uid == before.uid and after.metadata.revision > before.revision, "wrong version")
            self.pods[index] = after.metadata
        await self.verify_stored(self.pods_path, self.pods[: len(targets)])
        return figures

    async def run_apply(self) -> Json:
        """Server-side apply of Deployments without replicas: once to create, once to swap a label."""
        path = f"/apis/apps/v1/namespaces/{await self.namespace('apply')}/deployments"
        names = [f"app-{index}" for index in range(self.scaled(APPLIED_DEPLOYMENTS))]
        results: Json = {}
        for phase, status in (("create", 201), ("update", 200)):
            labels = {phase: "true"}
            bodies = {f"{path}/{name}?fieldManager=applier": deployment(name, 0, labels, {}) for name in names}
            requests = [self.request("PATCH", url, body, APPLY_PATCH) for url, body in bodies.items()]
            async with self.measure(len(requests)) as results[phase]:
                responses = await self.send_all(requests)
            for name, response in zip(names, responses, strict=True):
                got = response.decode(Object, status).metadata
                require((got.name, got.labels) == (name, labels), "apply didn't add and prune labels")
                owned = [m.fields_v1 for m in got.managed_fields if (m.manager, m.operation) == ("applier", "Apply")]
                require(len(owned) == 1 and f'"f:{phase}"'.encode() in bytes(owned[0]), "wrong field ownership")
        return results

    async def run_watch(self) -> Json:
        """Every watcher gets every update. An operation is one delivered event, its share of the write included."""
        path = await self.pods_collection("watch")
        verify_created(await self.send_all([self.request("POST", path, pod(index)) for index in range(CONNECTIONS)]))
        version = await self.list_version(path)
        requests = [
            self.request(
                "PATCH",
                f"{path}/{pod_name(index % CONNECTIONS)}",
                {"metadata": {"annotations": {"sequence": str(index)}}},
                STRATEGIC_PATCH,
            )
            for index in range(self.scaled(WATCHED_UPDATES))
        ]
        first: list[bytes] = []  # Event i as first delivered. Comparing bytes spares decoding it 100 times.

        def consumer(stream: list[bytes]) -> Callable[[bytes], bool]:
            def consume(line: bytes) -> bool:
                index = len(stream)
                if index == len(first):
                    first.append(line)
                stream.append(first[index] if line == first[index] else line)
                return len(stream) == len(requests)

            return consume

        streams: list[list[bytes]] = [[] for _ in range(min(WATCHERS, len(requests)))]
        watches = [await self.open_watch(path, version, consumer(stream)) for stream in streams]
        async with self.measure(len(requests) * len(streams)) as figures:
            responses = await self.send_all(requests)
            written = [response.decode(Pod, 200).metadata.revision for response in responses]
            await asyncio.gather(*(watch.response for watch in watches))
        expected = sorted((revision, "MODIFIED", str(index)) for index, revision in enumerate(written))
        for lines in set(map(tuple, streams)):
            events = [msgspec.json.decode(line, type=PodEvent) for line in lines]
            seen = [(e.object.metadata.revision, e.type, e.object.metadata.annotations.get("sequence")) for e in events]
            require(seen == expected, "a watcher got missing, extra or reordered events")
        resumes = sum(watch.resumes for watch in watches)
        return figures | {"watchers": len(streams), "updates": len(requests), "resumes": resumes}

    async def run_latency(self) -> Json:
        """Pod creates from one client, one at a time."""
        path = await self.pods_collection("latency")
        requests = [self.request("POST", path, pod(index)) for index in range(self.scaled(SERIAL_WRITES))]
        responses, seconds = [], []
        async with self.measure(len(requests)) as figures:
            for request in requests:
                start = time.perf_counter()
                responses.append(await self.pool[0].send(request))
                seconds.append(time.perf_counter() - start)
        created = verify_created(responses)
        require(created == sorted(created, key=lambda item: item.revision), "resource versions went backwards")
        await self.verify_stored(path, created)
        seconds.sort()
        return figures | {f"p{p}_ms": round(seconds[math.ceil(len(seconds) * p / 100) - 1] * 1e3, 3) for p in (50, 99)}

    @asynccontextmanager
    async def nodes(self, pods: int, purpose: str) -> AsyncIterator[tuple[set[str], Json]]:
        """Yield the names of the nodes to roll out to, and a nodeSelector for them."""
        if self.existing_nodes:
            listed = (await self.call("GET", "/api/v1/nodes")).decode(ObjectList, 200).items
            require(listed, "--existing-nodes was given, but there are no nodes")
            yield {item.metadata.name for item in listed}, {}
            return

        names, labels = [f"{self.prefix}-{purpose}-{index}" for index in range(min(NODES, pods))], {"loadgen": purpose}
        capacity = max(PODS_PER_NODE, math.ceil(2 * pods / NODES))
        creates = [self.request("POST", "/api/v1/nodes", node(name, labels, capacity)) for name in names]
        untaints = [self.request("PATCH", f"/api/v1/nodes/{n}", {"spec": {"taints": None}}, MERGE_PATCH) for n in names]
        for requests, status in ((creates, 201), (untaints, 200)):
            for response in await self.send_all(requests):
                response.decode(Object, status)

        connection = await self.endpoint.connect(Connection())
        self.pool.append(connection)

        async def keep_ready() -> None:  # Until cancelled, at the latest by the workload's timeout.
            leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
            while True:
                await asyncio.sleep(LEASE_RENEWAL_S)
                for name in names:
                    renewal = self.request("PATCH", f"{leases}/{name}?fieldManager=loadgen", lease(name), APPLY_PATCH)
                    (await connection.send(renewal)).decode(Object, 200, 201)

        heartbeat = asyncio.create_task(keep_ready())
        try:
            yield set(names), labels
        finally:
            if not heartbeat.cancel():
                heartbeat.result()

    async def run_rollout(self, purpose: str = "rollout", pods: int = ROLLOUT_PODS, template=deployment) -> Json:
        """From the first Deployment's POST until a watch has seen every pod bound. An operation is one pod."""
        total = self.scaled(pods)
        replicas = {f"web-{start}": min(REPLICAS, total - start) for start in range(0, total, REPLICAS)}
        namespace = await self.namespace(purpose)
        pods, apps = f"/api/v1/namespaces/{namespace}/pods", f"/apis/apps/v1/namespaces/{namespace}"
        bound: dict[str, str] = {}

        def consume(line: bytes) -> bool:
            event = msgspec.json.decode(line, type=PodEvent)
            require(event.type in ("ADDED", "MODIFIED"), f"a {event.type} event arrived during the rollout")
            if event.object.spec.node_name:
                bound[event.object.metadata.name] = event.object.spec.node_name
            return len(bound) == total

        async with self.nodes(total, purpose) as (nodes, selector):
            bodies = [template(name, count, {}, selector) for name, count in replicas.items()]
            requests = [self.request("POST", f"{apps}/deployments", body) for body in bodies]
            watch = await self.open_watch(pods, await self.list_version(pods), consume)
            async with self.measure(total) as figures:
                for response in await self.send_all(requests):
                    response.decode(Object, 201)
                await watch.response

        listed = (await self.call("GET", pods)).decode(PodList, 200).items
        require({item.metadata.name: item.spec.node_name for item in listed} == bound, "list and watch disagree")
        require(Counter(item.metadata.labels.get("app") for item in listed) == replicas, "wrong replica counts")
        sets = (await self.call("GET", f"{apps}/replicasets")).decode(ObjectList, 200).items
        require(len(sets) == len(replicas), "expected one ReplicaSet for each Deployment")
        load = Counter(bound.values())
        require(load.keys() <= nodes, "a pod was bound to a node that it doesn't fit")
        fullest = max(load.values())
        require(self.existing_nodes or fullest <= 2 * total / NODES + 5, "pods weren't spread over the nodes")
        return figures | {"deployments": len(replicas), "nodes": len(nodes), "most_pods_on_a_node": fullest}
