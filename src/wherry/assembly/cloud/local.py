"""The built-in provider. Its Nodes are its only record, so its machines are wherever the cluster's objects are."""

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

from wherry.api.types.core import Node, NodeSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.assembly.node_pool import Machines
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.cloud import Instance, NodeGroup, marks
from wherry.config.cloud import GROUP
from wherry.config.settings import Settings
from wherry.frozen import replace
from wherry.network.settings import share_size

_SCHEME, _STARTING = "local://", f"{marks.STARTING}wherry"
_CAPACITY = {"cpu": "2", "memory": "4Gi"}


def _group_of(node: Node) -> list[str]:
    return [node.metadata.labels[GROUP]] if GROUP in node.metadata.labels and not node.is_terminating else []


class LocalProvider(Controller[Node]):
    name = "local-cloud-provider"

    def __init__(self, context: Context, settings: Settings, groups: Sequence[NodeGroup], machines: Machines) -> None:
        super().__init__(context, Node, workers=8)
        self._settings, self._machines = settings, machines
        self._groups = {
            each.name: replace(each, capacity={**_CAPACITY, **each.capacity}, labels={**each.labels, GROUP: each.name})
            for each in groups
        }
        self._members = self.objects.index(_group_of)
        self._numbers: dict[str, int | None] = dict.fromkeys(machines.names())  # Of the machines that there may be.
        self._started: set[str] = set()
        for name in self._numbers:
            self.queue.add(("", name))

    async def instance(self, node: dict[str, Any], /) -> Instance | None:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        provider_id = node.get("spec", {}).get("providerID", _SCHEME + name)
        if GROUP not in labels and name not in self._numbers:  # Another's machine, of which nothing is known.
            return Instance(provider_id=provider_id)
        group = self._groups.get(labels.get(GROUP))
        return Instance(
            provider_id=provider_id,
            zone=group.labels.get(marks.ZONE, "") if group else "",
            is_shut_down=self._machines.is_shut_down(name),
        )

    async def node_groups(self) -> Sequence[NodeGroup]:
        await self.objects.caught_up()
        # A group that the settings no longer have is left to run empty.
        former = {name: NodeGroup(name=name, max=0) for node in self.objects for name in _group_of(node)}
        return [
            replace(group, members=[_SCHEME + node.metadata.name for node in self._members[name]])
            for name, group in (former | self._groups).items()
        ]

    async def grow(self, group: str, size: int, /) -> None:
        await self.objects.caught_up()
        stated, free = self._groups[group], self._free_ranges()
        taints = tuple(map(marks.parse_taint, stated.taints))
        for _ in range(size - self._members.count(group)):
            if not free:
                raise OSError("network.cluster-cidr or network.node-cidr has no room for another node")
            pods = free.pop()
            node = Node(
                metadata=ObjectMeta(name=self.context.ids.name(f"{group}-"), labels=stated.labels),
                spec=NodeSpec(pod_cidr=pods[0], pod_cidrs=pods, taints=taints),
            )
            await self.client.create(marks.tainted(marks.tainted(node, marks.UNINITIALIZED, "true"), _STARTING))

    async def remove_instance(self, group: str, provider_id: str, /) -> None:
        node = self.objects.get(provider_id.removeprefix(_SCHEME))
        if node and group in _group_of(node):
            await self.client.delete(node)

    def _free_ranges(self) -> list[tuple[str, ...]]:
        """List the pod ranges that a new node may take. They come from the end, as other nodes' come from the start."""
        settings, held = self._settings, set(self._numbers.values())
        room = settings.most_nodes()
        taken = {node.spec.pod_cidr for node in self.objects}
        most = len(taken) + len(held) + max(group.max for group in self._groups.values())
        numbers = (number for number in range(max(room - most, settings.nodes), room) if number not in held)
        ranges = (tuple(settings.pods_of_node(number).split(",")) for number in numbers)
        return [pods for pods in ranges if pods[0] not in taken]

    def _number_of(self, node: Node) -> int:
        pods, whole = ip_network(node.spec.pod_cidr), self._settings.addresses().pods
        return (int(pods.network_address) - int(whole.network_address)) // share_size(whole)

    async def reconcile(self, node: Node) -> None:
        name, groups = node.metadata.name, _group_of(node)
        # The label alone is not enough: it may have been put on a node that has a machine already.
        is_ours = node.spec.provider_id == _SCHEME + name or marks.taint_of(node, _STARTING)
        if not is_ours and not groups and name in self._numbers:  # Deleted as it started, and so made by its kubelet.
            await self.client.delete(node)
        if not (is_ours and groups):
            return
        if name not in self._started:
            number = self._numbers[name] = self._number_of(node)
            kept = {key: str(amount) for key, amount in node.status.capacity.items()}
            group = self._groups.get(groups[0])
            await self._machines.start(name, number, kept or (group.capacity if group else _CAPACITY))
            self._started.add(name)
            self.queue.add(node.key)
        else:
            await self.client.patch_from(node, marks.untainted(node, _STARTING))

    async def reconcile_absent(self, key: Key) -> None:
        if (name := key[1]) in self._numbers:
            self._started.discard(name)
            await self._machines.remove(name)
            del self._numbers[name]
