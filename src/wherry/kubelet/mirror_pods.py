"""Mirror pods, which stand in the API for the static pods that a node reads from files."""

from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import ObjectMeta, OwnerReference

_MIRROR = "kubernetes.io/config.mirror"


def mirrored_uid(pod: Pod) -> str:
    """Return the UID of the static pod that this one stands for, if it does."""
    return pod.metadata.annotations.get(_MIRROR, "")


def mirror_of(static: Pod, node: Node) -> Pod:
    owner = OwnerReference(
        api_version="v1", kind="Node", name=node.metadata.name, uid=node.metadata.uid, controller=True
    )
    metadata = ObjectMeta(
        name=static.metadata.name,
        namespace=static.metadata.namespace,
        labels=static.metadata.labels,
        annotations={**static.metadata.annotations, _MIRROR: static.metadata.uid},
        owner_references=(owner,),
    )
    return Pod(metadata=metadata, spec=static.spec)
