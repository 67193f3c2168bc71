"""One control plane, with a copy of its workloads that watches keep current."""

import asyncio
import itertools
import json
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tools.parity import Failure
from tools.parity.cases import PATCH_TYPES, load_resources
from tools.parity.player import Player
from tools.parity.server import Reply, Server
from tools.parity.trees import Json, overlay, select

RESOURCES = load_resources()
WORKLOADS = ("deploy", "rs", "rc", "sts", "ds", "job", "cronjob")
_WATCHED = (*WORKLOADS, "pod", "revision", "pvc", "pdb", "quota", "node")
SEQUENCE = "parity/sequence"  # The label by which a node names the namespace that it belongs to.
_HEARTBEAT_SECONDS, _HEARTBEATS_AT_ONCE = 20, 20
_PROBES, _PROBE_SECONDS = 8, 0.25


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def ready_node() -> Json:
    return {"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp()}]}}


def is_observed(obj: Json) -> bool:
    return obj.get("status", {}).get("observedGeneration") == obj["metadata"].get("generation")


def _is_heartbeat(old: Json, new: Json) -> bool:
    return (old["spec"], old["metadata"]["labels"]) == (new["spec"], new["metadata"]["labels"])


@dataclass
class Contents:
    """What one namespace holds."""

    objects: dict[str, dict[str, Json]] = field(default_factory=lambda: {kind: {} for kind in _WATCHED})
    changed_at: float = field(default_factory=time.monotonic)

    def note(self, kind: str, event: Json) -> None:
        name = event["object"]["metadata"]["name"]
        old, new = self.objects[kind].get(name), event["object"]
        self.objects[kind][name] = new
        if event["type"] == "DELETED":
            del self.objects[kind][name]
        elif kind == "node" and old and _is_heartbeat(old, new):
            return
        # Upstream makes such a StatefulSet's revision anew as often as its collector deletes it, and may never rest.
        finalizers = select(self.objects["sts"], "*.metadata.finalizers.*")
        if "foregroundDeletion" in finalizers:
            self.objects["revision"].clear()
            if kind == "revision":
                return
        self.changed_at = time.monotonic()


class Plane:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.namespaces: dict[str, Contents] = {}  # Those of the sequences that are being played.
        self.probed_at: deque[float] = deque([0.0], maxlen=_PROBES)  # When each of the last finished probes began.
        self._versions: dict[str, int] = defaultdict(int)

    async def send(self, verb: str, kind: str, namespace: str, suffix: str = "", body: Json = None) -> Reply:
        path = RESOURCES[kind].path.replace("$ns", namespace) + suffix
        if verb in PATCH_TYPES:
            reply = await self.server.send("PATCH", path, body, [("Content-Type", PATCH_TYPES[verb])])
        else:
            reply = await self.server.send(verb, path, body)
        if reply.status == 500:
            raise Failure(f"the {self.server.role} answered {reply}")
        return reply

    def shows(self, kind: str, reply: Reply) -> bool:
        """Whether the copy has caught up with a write."""
        version = reply.body.get("metadata", {}).get("resourceVersion") if reply.ok else None
        return self._versions[kind] >= int(version or 0)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator["Plane"]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._beat())]
            for kind in _WATCHED:
                path = RESOURCES[kind].path.replace("/namespaces/$ns", "")
                listing = await self.server.send("GET", f"{path}?limit=1")
                self._versions[kind] = int(listing.body["metadata"]["resourceVersion"])
                tasks.append(group.create_task(self._watch(kind, path)))
            tasks.append(group.create_task(self._probe()))
            yield self
            for task in tasks:
                task.cancel()

    async def _watch(self, kind: str, path: str) -> None:
        while True:
            query = f"watch=true&timeoutSeconds=120&allowWatchBookmarks=true&resourceVersion={self._versions[kind]}"
            reply = await self.server.send("GET", f"{path}?{query}", stream=True)
            if not reply.stream:
                raise Failure(f"the {self.server.role} refused a watch of {path}: {reply}")
            with closing(reply.stream):
                async for line in reply.stream.content:
                    self._note(kind, json.loads(line))

    def _note(self, kind: str, event: Json) -> None:
        if event["type"] == "ERROR":
            raise Failure(f"the {self.server.role}'s watch ended: {event['object'].get('message')}")
        metadata = event["object"]["metadata"]
        self._versions[kind] = int(metadata["resourceVersion"])
        if contents := self.namespaces.get(metadata.get("namespace") or metadata.get("labels", {}).get(SEQUENCE)):
            contents.note(kind, event)

    async def _probe(self) -> None:
        """Keep changing a Deployment, and wait each time until its ReplicaSet has followed.

        On a busy machine silence proves nothing. A finished probe shows that controllers and watches have had a turn.
        """
        player = Player(self.server)
        await player.create_namespace()
        namespace = player.expand("$ns")
        contents = self.namespaces[namespace] = Contents()
        deployment = overlay(player.expand(RESOURCES["deploy"].object), {"spec.replicas": 0}, {}, null_deletes=True)
        await self.send("POST", "deploy", namespace, body=deployment)
        for count in itertools.cycle(range(1, 100)):
            began = time.monotonic()
            await self.send("MERGE", "deploy", namespace, "/x", {"spec": {"minReadySeconds": count}})
            while not any(
                rs["spec"].get("minReadySeconds") == count and is_observed(rs) for rs in contents.objects["rs"].values()
            ):
                await asyncio.sleep(_PROBE_SECONDS / 10)
            self.probed_at.append(began)
            await asyncio.sleep(began + _PROBE_SECONDS - time.monotonic())

    async def _beat(self) -> None:
        """Post the nodes' status, as their kubelets would, so that none is taken for lost."""
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            names = [name for contents in self.namespaces.values() for name in contents.objects["node"]]
            for start in range(0, len(names), _HEARTBEATS_AT_ONCE):
                paths = (f"/{name}/status" for name in names[start : start + _HEARTBEATS_AT_ONCE])
                await asyncio.gather(*(self.send("STRATEGIC", "node", "", path, ready_node()) for path in paths))
