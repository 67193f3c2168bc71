"""Filters out the nodes on which a pod's volumes cannot be reached, bound, provisioned or attached."""

from collections.abc import Iterator, Sequence

from wherry.api import selectors
from wherry.api.pods import claim_names, claims_of
from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, Pod
from wherry.api.types.storage import CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment
from wherry.placement import volumes
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Edit, Handle, Plugin, Unschedulable


def _node_of(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.node_name]


class VolumeBinding(Plugin):
    reads = (
        PersistentVolume,
        PersistentVolumeClaim,
        StorageClass,
        CSINode,
        CSIDriver,
        CSIStorageCapacity,
        VolumeAttachment,
    )

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(claim_names(pod))

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._claims = [self._claim(name) for name in dict.fromkeys(claim_names(pod))]
        self._bound = [volume for claim in self._claims if (volume := self._volume_of(claim))]
        self._unbound = [claim for claim in self._claims if claim.status.phase != "Bound"]
        if any(claim.spec.volume_name or not volumes.waits_for_pod(self._class_of(claim)) for claim in self._unbound):
            raise Unschedulable("pod has unbound immediate PersistentVolumeClaims")
        exclusive = (claim.key for claim in self._claims if "ReadWriteOncePod" in claim.spec.access_modes)
        users = (other for key in exclusive for other in handle.informers[Pod].index(claims_of)[key])
        self._exclusive_users = {other.metadata.uid: 1 for other, _ in handle.cache.placed(users)}
        self._holders = [nodes for claim in self._claims if (nodes := self._nodes_holding(claim))]

    def _nodes_holding(self, claim: PersistentVolumeClaim) -> set[str]:
        """Return the nodes that use a volume which is for one node, and which no attachment keeps to one."""
        volume = self._volume_of(claim)
        if not volume:
            return set()
        driver = self.handle.informers[CSIDriver].get(volume.spec.csi.driver) if volume.spec.csi else None
        if not volumes.needs_reservation(volume, driver):
            return set()
        users = self.handle.informers[Pod].index(claims_of)[claim.key]
        others = (each for each in users if each.metadata.uid != self.pod.metadata.uid)
        return {node_info.name for _, node_info in self.handle.cache.placed(others)}

    def _claim(self, name: str) -> PersistentVolumeClaim:
        pod = self.pod
        claim = self.handle.informers[PersistentVolumeClaim].get(name, pod.metadata.namespace)
        if not claim or claim.is_terminating or claim.status.phase == "Lost":
            state = "not found"
            if claim:
                state = "is being deleted" if claim.is_terminating else "has lost its volume"
            raise Unschedulable(f'persistentvolumeclaim "{name}" {state}')
        is_ephemeral = any(each.ephemeral and name == f"{pod.metadata.name}-{each.name}" for each in pod.spec.volumes)
        if is_ephemeral and (not claim.controlled_by or claim.controlled_by.uid != pod.metadata.uid):
            raise Unschedulable(f'persistentvolumeclaim "{name}" was not made for this pod')
        return claim

    def _volume_of(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        return self.handle.informers[PersistentVolume].get(claim.spec.volume_name)

    def _class_of(self, claim: PersistentVolumeClaim) -> StorageClass | None:
        return self.handle.informers[StorageClass].get(volumes.class_of(claim))

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        if other.metadata.uid in self._exclusive_users:
            self._exclusive_users[other.metadata.uid] += count

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        if any(self._exclusive_users.values()):
            return ["node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"]
        if any(node_info.name not in nodes for nodes in self._holders):
            return ["node(s) cannot use a ReadWriteOnce volume that is in use on another node"]
        if not all(volumes.reaches(volume, node_info.node) for volume in self._bound):
            return ["node(s) didn't match PersistentVolume's node affinity"]
        if not all(volumes.is_in_zone(volume, node_info.node) for volume in self._bound):
            return ["node(s) had no available volume zone"]
        if None in self._arrangements(node_info):
            return ["node(s) didn't find available persistent volumes to bind"]
        return ["node(s) exceed max volume count"] if self._exceeds_limit(node_info) else ()

    def _arrangements(self, node_info: NodeInfo) -> Iterator[Edit | None]:
        """Yield, for each unbound claim, the edit that gets it a volume on this node, or None if there is none."""
        taken: set[str] = set()
        for claim in sorted(self._unbound, key=volumes.requested):
            storage_class = self._class_of(claim)
            assert storage_class
            stored, name = self.handle.informers[PersistentVolume], storage_class.metadata.name
            held = (each for each in stored.index(volumes.holder_of)[claim.key] if volumes.class_of(each) == name)
            reserved = next((each for each in held if volumes.is_promised_to(each, claim)), None)
            free = (each for each in stored.index(volumes.class_if_free)[name] if each.metadata.name not in taken)
            near = (each for each in free if volumes.reaches(each, node_info.node))
            selected = claim.metadata.annotations.get(volumes.SELECTED_NODE)
            if reserved or selected:  # It has been arranged already, for this pod or another.
                is_here = volumes.reaches(reserved, node_info.node) if reserved else selected == node_info.name
                yield Edit(claim, claim) if is_here else None
            elif volume := volumes.best_free(claim, near):
                taken.add(volume.metadata.name)
                yield Edit(volume, volumes.promised(volume, claim))
            elif volumes.can_provision(storage_class, node_info.node) and self._has_capacity(
                claim, storage_class, node_info
            ):
                yield Edit(
                    claim,
                    claim.with_metadata(
                        annotations={**claim.metadata.annotations, volumes.SELECTED_NODE: node_info.name}
                    ),
                )
            else:
                yield None

    def _has_capacity(self, claim: PersistentVolumeClaim, storage_class: StorageClass, node_info: NodeInfo) -> bool:
        driver = self.handle.informers[CSIDriver].get(storage_class.provisioner)
        return not (driver and driver.spec.storage_capacity) or any(
            each.storage_class_name == storage_class.metadata.name
            and selectors.of(each.node_topology).matches(node_info.node.metadata.labels)
            and (largest := each.maximum_volume_size or each.capacity) is not None
            and largest >= volumes.requested(claim)
            for each in self.handle.informers[CSIStorageCapacity]
        )

    def _exceeds_limit(self, node_info: NodeInfo) -> bool:
        node = self.handle.informers[CSINode].get(node_info.name)
        limits = {d.name: d.allocatable.count for d in (node.spec.drivers if node else ()) if d.allocatable}
        if not limits:
            return False
        present = {each for other in node_info.pods.values() for each in self._attachments(other)}
        present.update(self._attached_to(node_info.name))
        wanted = present | set(self._attachments(self.pod))
        return any(
            (most := limits.get(driver)) is not None and sum(each[0] == driver for each in wanted) > most
            for driver, _ in wanted - present
        )

    def _attached_to(self, node: str) -> Iterator[tuple[str, str]]:
        """Yield the volumes that are attached to a node. One takes up a slot for a while after its pod has gone."""
        for attachment in self.handle.informers[VolumeAttachment].index(_node_of)[node]:
            volume = self.handle.informers[PersistentVolume].get(attachment.spec.source.persistent_volume_name or "")
            if volume and volume.spec.csi:
                yield volume.spec.csi.driver, volume.spec.csi.volume_handle

    def _attachments(self, pod: Pod) -> Iterator[tuple[str, str]]:
        """Yield the driver of each of the pod's volumes, with an ID that is unique within that driver."""
        for namespace, name in claims_of(pod):
            if not (claim := self.handle.informers[PersistentVolumeClaim].get(name, namespace)):
                continue
            if (volume := self._volume_of(claim)) and volume.spec.csi:
                yield volume.spec.csi.driver, volume.spec.csi.volume_handle
            elif not volume and (storage_class := self._class_of(claim)):
                yield storage_class.provisioner, claim.metadata.uid

    def edits(self, node_info: NodeInfo) -> list[Edit]:
        return [edit for edit in self._arrangements(node_info) if edit]

    def awaited(self) -> str:
        names = ", ".join(claim.metadata.name for claim in self._unbound)
        return f"a volume for {names}" if names else ""
