"""The labels and taints by which nodes, providers and the autoscaler understand each other."""

from wherry.api import names
from wherry.api.types.core import Node, Taint

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUT_DOWN = "node.cloudprovider.kubernetes.io/shutdown"
LEAVING = "ToBeDeletedByClusterAutoscaler"
# The start of any key that a node sheds once it is set up.
STARTING = "startup-taint.cluster-autoscaler.kubernetes.io/"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def parse_taint(text: str) -> Taint:
    """Parse a taint such as `gpu=true:NoSchedule`. Raises ValueError."""
    rest, _, effect = text.rpartition(":")
    key, _, value = rest.partition("=")
    if effect not in _EFFECTS or names.qualified_name(key) or names.label_value(value):
        raise ValueError(f"a taint is written key=value:Effect, as in gpu=true:NoSchedule, not {text!r}")
    return Taint(key=key, value=value, effect=effect)


def taint_of(node: Node, key: str) -> Taint | None:
    return next((taint for taint in node.spec.taints if taint.key == key), None)


def tainted(node: Node, key: str, value: str = "") -> Node:
    added = () if taint_of(node, key) else (Taint(key=key, value=value, effect="NoSchedule"),)
    return node.replace(spec=node.spec.replace(taints=(*node.spec.taints, *added)))


def untainted(node: Node, key: str) -> Node:
    return node.replace(spec=node.spec.replace(taints=tuple(each for each in node.spec.taints if each.key != key)))
