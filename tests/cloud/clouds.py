"""Clusters with a `cloud` section, and a provider whose cloud is a few dicts."""

import asyncio
import threading

from tests.builders import names
from wherry import Cluster
from wherry.cloud import Instance
from wherry.frozen import replace

GROUP = "node-restriction.kubernetes.io/wherry-group"


def cluster_with(cloud, **settings):
    cluster = Cluster(nodes=1, virtual_time=True, seed=1)
    cluster._cluster._settings = cluster._cluster._settings.overlaid({"cloud": cloud, **settings}, "the test")
    return cluster


def members(cluster, group="small"):
    return names(cluster.list("nodes", labels=f"{GROUP}={group}"))


def told(cluster, reason):
    return "\n".join(event["message"] for event in cluster.list("events") if event["reason"] == reason)


def taints(node):
    return [taint["key"] for taint in node["spec"].get("taints", ())]


def install(folder, target="tests.cloud.clouds:make"):
    """As pip would, in a folder on the path."""
    info = folder / "paper_cloud-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: paper-cloud\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[wherry.cloud_providers]\npaper = {target}\n")


def make(options, groups):
    return Paper(options, groups)


class Paper:
    def __init__(self, options=None, groups=()):
        self.machines = {name: Instance(provider_id=f"paper://{name}") for name in (options or {}).get("machines", ())}
        self.table, self.balancers, self.groups = {}, {}, {group.name: group for group in groups}
        self.trouble, self.unblocked, self.orders = {}, threading.Event(), []

    async def _enter(self, subject):
        match self.trouble.get(subject):
            case "raise":
                raise ConnectionError("the paper is torn")
            case "hang":
                await asyncio.Event().wait()
            case "block":
                self.unblocked.wait(60)

    async def instance(self, node):
        await self._enter(node["metadata"]["name"])
        return self.machines.get(node["metadata"]["name"])

    async def routes(self):
        return self.table

    async def add_route(self, cidr, node):
        await self._enter(cidr)
        self.table[cidr] = node["metadata"]["name"]

    async def remove_route(self, cidr):
        del self.table[cidr]

    async def ensure_load_balancer(self, service, nodes):
        await self._enter(service["metadata"]["name"])
        self.balancers[service["metadata"]["name"]] = names(nodes)
        return ["192.0.2.7", "edge.example"]

    async def remove_load_balancer(self, service):
        await self._enter(service["metadata"]["name"])
        self.balancers.pop(service["metadata"]["name"], None)

    async def node_groups(self):
        return list(self.groups.values())

    async def grow(self, group, size):
        """No machine ever comes."""
        self.orders.append((group, size))
        await self._enter(group)
        self.groups[group] = replace(self.groups[group], members=[f"paper://{group}/{n}" for n in range(size)])

    async def remove_instance(self, group, provider_id):
        left = [each for each in self.groups[group].members if each != provider_id]
        self.groups[group] = replace(self.groups[group], members=left)
