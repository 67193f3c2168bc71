"""Finds the volumes that a change deletes, or cuts off from every node that could use them."""

from collections.abc import Collection, Iterator, Sequence

from wherry.api import conditions
from wherry.api.subjects import Subject
from wherry.api.types.core import Node, PersistentVolume, PersistentVolumeClaim
from wherry.explain.text import listed
from wherry.placement import volumes
from wherry.server.lister import Lister
from wherry.whatif.findings import Finding, finding


def volume_findings(
    lister: Lister, first_volumes: Sequence[PersistentVolume], first_nodes: Sequence[Node], drained: Collection[str]
) -> Iterator[Finding]:
    nodes = {node.metadata.name: node for node in lister.peek_all(Node)}
    gone = [node for node in first_nodes if _is_ready(node) and not _is_ready(nodes.get(node.metadata.name))]
    leaving = [*gone, *(node for node in first_nodes if node.metadata.name in drained)]
    ready = [node for node in nodes.values() if _is_ready(node)]
    for volume in first_volumes:
        holder = volume.spec.claim_ref
        if volume.status.phase != "Bound" or not holder:
            continue
        claim = lister.peek(PersistentVolumeClaim, holder.name, holder.namespace)
        subject = Subject("PersistentVolumeClaim", holder.namespace, holder.name)
        if not claim or holder.uid not in ("", claim.metadata.uid):
            present = lister.peek(PersistentVolume, volume.metadata.name) or volume
            yield _unclaimed(subject, present)
        elif volume.spec.node_affinity and (homes := [n.metadata.name for n in leaving if volumes.reaches(volume, n)]):
            others = {node.metadata.name for node in ready if volumes.reaches(volume, node)}
            cause = f"Its volume {volume.metadata.name} can be used only on {listed(dict.fromkeys(homes), 3)}"
            if not others:
                yield finding(subject, "VolumeStranded", "is stranded: no node that is left can reach it", cause)
            elif others <= set(drained):
                yield finding(subject, "VolumeCordoned", "is stranded until its node is uncordoned", cause)


def _is_ready(node: Node | None) -> bool:
    return node is not None and conditions.is_true(node.status.conditions, "Ready")


def _unclaimed(claim: Subject, volume: PersistentVolume) -> Finding:
    policy, name = volume.spec.persistent_volume_reclaim_policy, volume.metadata.name
    cause = f"The reclaim policy of the PersistentVolume {name} is {policy}"
    if policy == "Retain":
        return finding(claim, "VolumeReleased", f"is deleted, and leaves its volume {name} stranded", cause)
    cause += ".\nWhat to do: To keep the data, set that policy to Retain first"
    return finding(claim, "VolumeDeleted", f"is deleted, and the data of its volume {name} with it", cause)
