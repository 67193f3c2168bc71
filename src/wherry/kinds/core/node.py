"""Node: a machine that runs pods."""

from wherry.api import conditions
from wherry.api.types.core import Node, NodeSpec, NodeStatus
from wherry.kinds.columns import AGE, NONE, joined
from wherry.kinds.kind import Column, Kind, Occasion, Part
from wherry.kinds.shaping import changed, in_turn, rounded, shape
from wherry.kinds.status import SPEC, STATUS

_ROLE_PREFIX = "node-role.kubernetes.io/"
_UNKNOWN = "<unknown>"


def _with_both_range_fields(spec: NodeSpec) -> NodeSpec:
    """If they disagree, the older, single field wins."""
    first = spec.pod_cidrs[0] if spec.pod_cidrs else ""
    if spec.pod_cidr == first:
        return spec
    return spec.replace(pod_cidrs=(spec.pod_cidr,)) if spec.pod_cidr else spec.replace(pod_cidr=first)


def _with_allocatable(status: NodeStatus) -> NodeStatus:
    return changed(status, allocatable=status.allocatable or status.capacity)


def prepare_create(node: Node, _: Occasion) -> Node:
    """A node registers with its status."""
    return changed(node, spec=changed(node.spec, config_source=None), status=changed(node.status, config=None))


def prepare_update(new: Node, old: Node, _: Occasion) -> Node:
    return new.replace(spec=changed(new.spec, config_source=None), status=old.status)


def prepare_status(new: Node, old: Node, _: Occasion) -> Node:
    return new.replace(spec=old.spec, status=changed(new.status, config=None))


def _status(node: Node) -> str:
    ready = conditions.find(reversed(node.status.conditions), "Ready")
    word = "Unknown" if ready is None else "Ready" if ready.status == "True" else "NotReady"
    return f"{word},SchedulingDisabled" if node.spec.unschedulable else word


def _roles(node: Node) -> str:
    labels = node.metadata.labels
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    return joined(sorted((roles | {labels.get("kubernetes.io/role", "")}) - {""}))


def _address(node: Node, type: str) -> str:
    return next((address.address for address in node.status.addresses if address.type == type), NONE)


KIND = Kind(
    Node,
    short_names=("no",),
    default=shape(
        Node,
        spec=_with_both_range_fields,
        status=in_turn(shape(NodeStatus, capacity=rounded, allocatable=rounded), _with_allocatable),
    ),
    prepare_create=prepare_create,
    prepare_update=prepare_update,
    unowned=STATUS,
    parts=(Part("status", prepare=prepare_status, unowned=SPEC),),
    columns=(
        Column("Status", _status),
        Column("Roles", _roles),
        AGE,
        Column("Version", lambda node: node.status.node_info.kubelet_version),
        Column("Internal-IP", lambda node: _address(node, "InternalIP"), priority=1),
        Column("External-IP", lambda node: _address(node, "ExternalIP"), priority=1),
        Column("OS-Image", lambda node: node.status.node_info.os_image or _UNKNOWN, priority=1),
        Column("Kernel-Version", lambda node: node.status.node_info.kernel_version or _UNKNOWN, priority=1),
        Column(
            "Container-Runtime", lambda node: node.status.node_info.container_runtime_version or _UNKNOWN, priority=1
        ),
    ),
    fields={"spec.unschedulable": lambda node: str(node.spec.unschedulable).lower()},
)
