"""Stands in for the source's volume provisioners, as if each always succeeded."""

from collections.abc import Sequence

from wherry.api.types.core import (
    CSIPersistentVolumeSource,
    HostPathVolumeSource,
    Node,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    VolumeNodeAffinity,
)
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.storage import CSIDriver, CSINode, StorageClass
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.placement import localpath, volumes

ASSUMED = "wherry.dev/assumed"  # The annotation of a volume that no real provisioner has made.
_HOST = "kubernetes.io/hostname"
_ON_ONE_NODE = (localpath.PROVISIONER, "rancher.io/local-path")


def _provisioner_of(volume: PersistentVolume) -> tuple[str]:
    return (volume.metadata.annotations.get(volumes.PROVISIONED_BY, ""),)


class AssumedProvisioner(Controller[PersistentVolumeClaim]):
    """It acts only for a provisioner of which the source has some sign: a CSIDriver, or a volume that it has made."""

    name = "assumed-provisioner"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolumeClaim, only=lambda claim: not claim.spec.volume_name)
        self._made_by = self.lister(PersistentVolume).index(_provisioner_of)
        self._classes, self._drivers = self.lister(StorageClass), self.lister(CSIDriver)
        self._nodes, self._csi_nodes = self.lister(Node), self.lister(CSINode)

    async def reconcile(self, claim: PersistentVolumeClaim) -> None:
        notes = claim.metadata.annotations
        provisioner = notes.get(volumes.PROVISIONER, "")
        storage_class = self._classes.get(volumes.class_of(claim))
        node = self._nodes.get(notes.get(volumes.SELECTED_NODE, ""))
        is_there = provisioner in _ON_ONE_NODE or provisioner in self._made_by or self._drivers.get(provisioner)
        if not (provisioner and is_there and storage_class) or claim.spec.volume_name or claim.is_terminating:
            return
        if volumes.waits_for_pod(storage_class) and not node:
            return
        name, is_csi = f"pvc-{claim.metadata.uid}", "/" not in provisioner
        volume = PersistentVolume(
            metadata=ObjectMeta(name=name, annotations={volumes.PROVISIONED_BY: provisioner, ASSUMED: "true"}),
            spec=PersistentVolumeSpec(
                capacity={"storage": volumes.requested(claim)},
                csi=CSIPersistentVolumeSource(driver=provisioner, volume_handle=name) if is_csi else None,
                host_path=None if is_csi else HostPathVolumeSource(path=f"/{name}"),
                access_modes=claim.spec.access_modes,
                volume_mode=claim.spec.volume_mode,
                volume_attributes_class_name=claim.spec.volume_attributes_class_name or None,
                persistent_volume_reclaim_policy=storage_class.reclaim_policy or "Delete",
                storage_class_name=storage_class.metadata.name,
                node_affinity=_near(node, self._topology_keys(provisioner, node)) if node else None,
            ),
        )
        with ignoring("AlreadyExists"):
            await self.client.create(volumes.promised(volume, claim))

    def _topology_keys(self, provisioner: str, node: Node) -> Sequence[str]:
        """Return the labels by which the provisioner ties a volume to some of the nodes."""
        if provisioner in _ON_ONE_NODE:
            return [_HOST]
        for volume in self._made_by[provisioner][:1]:
            required = volume.spec.node_affinity and volume.spec.node_affinity.required
            terms = required.node_selector_terms[:1] if required else ()
            return [requirement.key for term in terms for requirement in term.match_expressions]
        csi_node = self._csi_nodes.get(node.metadata.name)
        drivers = csi_node.spec.drivers if csi_node else ()
        return [key for driver in drivers or () if driver.name == provisioner for key in driver.topology_keys or ()]


def _near(node: Node, keys: Sequence[str]) -> VolumeNodeAffinity | None:
    labels = node.metadata.labels
    same = tuple(
        NodeSelectorRequirement(key=key, operator="In", values=(labels[key],)) for key in keys if key in labels
    )
    terms = (NodeSelectorTerm(match_expressions=same),)
    return VolumeNodeAffinity(required=NodeSelector(node_selector_terms=terms)) if same else None
