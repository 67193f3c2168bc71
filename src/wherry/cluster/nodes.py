"""Adds a simulated node to a running cluster."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from wherry.api.codecs import json
from wherry.api.errors import already_exists
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, NodeSpec, Taint
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import resource_of
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client.base import Client
from wherry.config.settings import MOST_NODES


def _taint(taint: str | Mapping[str, Any]) -> Taint:
    def refuse(notice: str) -> None:
        raise ValueError(f"a taint has an {notice}")

    if not isinstance(taint, str):
        return json.from_plain(dict(taint), Taint, refuse)
    rest, colon, effect = taint.rpartition(":")
    if not colon:
        raise ValueError(f"a taint is written key=value:Effect, as in gpu=true:NoSchedule, not {taint!r}")
    key, _, value = rest.partition("=")
    return Taint(key=key, value=value, effect=effect)


def _amount(name: str, amount: object) -> str:
    try:
        if (quantity := Quantity.parse(str(amount))) >= Quantity():
            return str(quantity)
    except ValueError:
        pass
    raise ValueError(f"a node's {name} must be a quantity such as 4 or 16Gi, not {amount!r}")


def simulated(plane: ControlPlane, method: str) -> SimulatedNodes:
    if not isinstance(plane.nodes, SimulatedNodes):
        raise RuntimeError(f"`{method}` is for simulated nodes, and this cluster's are real")
    return plane.nodes


def check_own(plane: ControlPlane, name: str) -> None:
    own = plane.nodes.settings if isinstance(plane.nodes, SimulatedNodes) else plane.settings.node_names()
    if name not in own:
        raise KeyError(f"the cluster has no node {name!r}: its own are named node-1 and up")


async def add(
    plane: ControlPlane,
    client: Client,
    name: str | None,
    labels: Mapping[str, str],
    taints: Iterable[str | Mapping[str, Any]],
    capacity: Mapping[str, object],
) -> str:
    nodes = simulated(plane, "add_node")
    if len(nodes.settings) >= MOST_NODES:
        raise ValueError(f"a cluster has at most {MOST_NODES} nodes")
    numbered = (f"node-{number}" for number in itertools.count(len(nodes.settings) + 1))
    name = name or next(each for each in numbered if each not in nodes)
    if name in nodes:
        raise already_exists(resource_of(Node), name)
    amounts = {key: _amount(key, value) for key, value in capacity.items() if value is not None}
    own_taints = tuple(map(_taint, [taints] if isinstance(taints, str) else taints))
    taken = {machine.pod_cidr for machine in nodes.settings.values()}
    free = (nodes.settings_for(name, index, amounts) for index in itertools.count(len(nodes.settings)))
    machine = nodes.settings[name] = next(each for each in free if each.pod_cidr not in taken)
    spec = NodeSpec(pod_cidr=machine.pod_cidrs[0], pod_cidrs=machine.pod_cidrs, taints=own_taints)
    try:
        # By the administrator, since a node may not give itself a label such as node-role.kubernetes.io/worker.
        node = json.from_plain(json.to_plain(Node(metadata=ObjectMeta(name=name, labels=labels), spec=spec)), Node)
        if not plane.server.registry.peek(Node, name):  # Or it is left from before a restart.
            await client.create(node)
    except BaseException:
        del nodes.settings[name]
        raise
    await nodes.start_one(name)
    return name
