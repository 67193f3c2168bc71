"""Defines the annotations through which the local-path provisioner and the kubelets work together.

A node may not write volumes, so it answers through annotations of its Node.
"""

from wherry.api.types.core import PersistentVolume
from wherry.placement.volumes import PROVISIONED_BY

PROVISIONER = "wherry.dev/local-path"
SIMULATED_ROOT = "/simulated"
# These stand on a volume.
NODE = "wherry.dev/local-path-node"
PENDING = "wherry.dev/local-path-pending"  # Only while this is there is its folder made, and until then no pod has it.
# These stand on a Node. The last two list volumes.
ROOT = "wherry.dev/local-path-root"
CREATED = "wherry.dev/local-path-created"
CLEARED = "wherry.dev/local-path-cleared"


def is_provisioned(volume: PersistentVolume) -> bool:
    return volume.metadata.annotations.get(PROVISIONED_BY) == PROVISIONER


def is_pending(volume: PersistentVolume) -> bool:
    return is_provisioned(volume) and PENDING in volume.metadata.annotations


def node_of(volume: PersistentVolume) -> str:
    return volume.metadata.annotations.get(NODE, "")
