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
from wherry.api.types.resource import Device
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client.base import Client, ignoring
from wherry.cluster import devices
from wherry.config.settings import MOST_NODES
from wherry.kubelet.settings import ARCH_LABEL, OS_LABEL

_ARCHITECTURES = ("amd64", "arm64", "arm", "ppc64le", "riscv64", "s390x")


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


def with_platform(labels: Mapping[str, str], system: str | None, arch: str | None) -> dict[str, str]:
    stated = {key: value for key, value in ((OS_LABEL, system), (ARCH_LABEL, arch)) if value is not None}
    merged = {**labels, **stated}
    if merged.get(OS_LABEL, "linux") not in ("linux", "windows"):
        raise ValueError(f"a node's os is linux or windows, not {merged[OS_LABEL]!r}")
    if merged.get(ARCH_LABEL, "amd64") not in _ARCHITECTURES:
        raise ValueError(f"a node's arch is one of {', '.join(_ARCHITECTURES)}, not {merged[ARCH_LABEL]!r}")
    return merged


async def _publish(client: Client, node: Node, by_driver: Mapping[str, list[Device]]) -> None:
    for driver, listed in by_driver.items():
        for obj in (*devices.slices(node, driver, listed), devices.device_class(driver)):
            with ignoring("AlreadyExists"):
                await client.create(obj)


async def add(
    plane: ControlPlane,
    client: Client,
    name: str | None,
    labels: Mapping[str, str],
    taints: Iterable[str | Mapping[str, Any]],
    capacity: Mapping[str, object],
    stated_devices: devices.Devices,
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
    by_driver = devices.read(stated_devices)
    taken = {machine.pod_cidr for machine in nodes.settings.values() if machine.pod_cidr}
    free = (nodes.settings_for(name, index, amounts, labels) for index in itertools.count(len(nodes.settings)))
    machine = nodes.settings[name] = next(each for each in free if each.pod_cidr not in taken)
    spec = NodeSpec(
        pod_cidr=machine.pod_cidr.partition(",")[0],
        pod_cidrs=machine.pod_cidrs,
        taints=(*own_taints, *machine.taints),
        provider_id=machine.provider_id,
    )
    made = None
    try:
        # By the administrator, since a node may not give itself a label such as node-role.kubernetes.io/worker.
        wanted = json.from_plain(json.to_plain(Node(metadata=ObjectMeta(name=name, labels=labels), spec=spec)), Node)
        if not (node := plane.server.registry.peek(Node, name)):  # Or it is left from before a restart.
            node = made = await client.create(wanted)
        await _publish(client, node, by_driver)
    except BaseException:
        del nodes.settings[name]
        if made:
            await client.delete(made)
        raise
    await nodes.start_one(name)
    return name
