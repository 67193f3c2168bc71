"""What every workload does: sending, watching and measuring."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from benchmarks.load.http import Connection, Endpoint, Response, Watch
from benchmarks.load.tree import ProcessTree
from benchmarks.load.views import Metadata, Object, PodList, View

Json = dict[str, Any]
CONNECTIONS = 32


class Bench:
    """A workload is a method, named `run_` and its name, that returns its figures."""

    def __init__(self, endpoint: Endpoint, tree: ProcessTree, scale: float, existing_nodes: bool) -> None:
        self.endpoint = endpoint
        self.request = endpoint.request
        self.tree = tree
        self.scale = scale
        self.existing_nodes = existing_nodes
        self.prefix = f"loadgen-{secrets.token_hex(3)}"
        self.pool: list[Connection] = []
        self.watches: list[Watch] = []
        self.pods_path = ""
        self.pods: list[Metadata] = []  # Made by `create`, and kept current by `patch`.

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    async def run(self, workload: str, *arguments: object) -> Json:
        self.pool = [await self.endpoint.connect(Connection()) for _ in range(CONNECTIONS)]
        try:
            method: Callable[..., Awaitable[Json]] = getattr(self, f"run_{workload}")
            return await method(*arguments) | {"memory": self.tree.memory()}
        finally:
            for connection in (*self.pool, *self.watches):
                connection.close()
            self.watches.clear()

    async def reconnect(self) -> None:
        """Replace connections that timed out between steps: upstream closes an unused one after about 30 s."""
        for lane in range(CONNECTIONS):
            if self.pool[lane].transport.is_closing():
                self.pool[lane] = await self.endpoint.connect(Connection())

    async def call(self, method: str, path: str, body: Json | None = None) -> Response:
        return (await self.send_all([self.request(method, path, body)], connections=1))[0]

    async def send_all(self, requests: Sequence[bytes], connections: int = CONNECTIONS) -> list[Response]:
        """Request i goes over connection i % connections, after the earlier ones on that connection."""
        await self.reconnect()
        responses = [Response(0, b"")] * len(requests)

        async def drive(lane: int) -> None:
            for index in range(lane, len(requests), connections):
                responses[index] = await self.pool[lane].send(requests[index])

        await asyncio.gather(*map(drive, range(connections)))
        return responses

    async def list_version(self, path: str) -> str:
        return (await self.call("GET", path)).decode(PodList, 200).metadata.resource_version

    async def open_watch(self, path: str, version: str, consume: Callable[[bytes], bool]) -> Watch:
        watch = Watch(lambda since: self.request("GET", f"{path}?watch=true&resourceVersion={since}"), version, consume)
        await self.endpoint.connect(watch)
        self.watches.append(watch)
        ended = watch.send(watch.request(version))
        await asyncio.wait([watch.opened, ended], return_when=asyncio.FIRST_COMPLETED)
        if ended.done():
            ended.result()
        return watch

    @asynccontextmanager
    async def measure(self, operations: int) -> AsyncIterator[Json]:
        figures: Json = {"operations": operations}
        await self.tree.settle()
        await self.reconnect()
        server, client, start = self.tree.cpu_seconds(), time.process_time(), time.perf_counter()
        yield figures
        wall, client = time.perf_counter() - start, time.process_time() - client
        settled = await self.tree.settle()
        server = self.tree.cpu_seconds() - server
        figures.update(
            wall_s=round(wall, 3),
            per_s=round(operations / wall, 1),
            server_cpu_s=round(server, 3),
            server_cpu_us_per_op=round(server / operations * 1e6, 1),
            client_cpu_us_per_op=round(client / operations * 1e6, 1),
            client_busy=round(client / wall, 2),
            settled=settled,
        )

    async def namespace(self, purpose: str) -> str:
        name = f"{self.prefix}-{purpose}"
        body: Json = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        (await self.call("POST", "/api/v1/namespaces", body)).decode(Object, 201)
        # Pods need this account, and a server without controllers doesn't make it.
        body = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        (await self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", body)).decode(View, 201, 409)
        return name

    async def pods_collection(self, purpose: str) -> str:
        return f"/api/v1/namespaces/{await self.namespace(purpose)}/pods"
