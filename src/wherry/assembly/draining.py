"""What `kubectl drain` does first: it cordons a node, and chooses the pods to evict."""

from wherry.api.types.core import Node, Pod
from wherry.client.base import Client
from wherry.kubelet.mirror_pods import mirrored_uid


async def cordon(client: Client, name: str, *, is_cordoned: bool) -> None:
    node = await client.get(Node, name)
    await client.patch_from(node, node.replace(spec=node.spec.replace(unschedulable=is_cordoned)), if_unchanged=False)


def stays(pod: Pod) -> bool:
    return bool(mirrored_uid(pod) or (pod.controlled_by and pod.controlled_by.kind == "DaemonSet"))
