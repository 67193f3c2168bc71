"""Matches PersistentVolumes against claims, and against the nodes that can use them."""

from collections.abc import Iterable

from wherry.api import selectors
from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    FCVolumeSource,
    ISCSIPersistentVolumeSource,
    ISCSIVolumeSource,
    Node,
    ObjectReference,
    PersistentVolume,
    PersistentVolumeClaim,
)
from wherry.api.types.objects import Key
from wherry.api.types.storage import CSIDriver, StorageClass
from wherry.placement.affinity import selector_matches

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
PROVISIONER = "volume.kubernetes.io/storage-provisioner"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_RESERVATION = "wherry.dev/reserved/"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")

LunSource = ISCSIVolumeSource | ISCSIPersistentVolumeSource | FCVolumeSource


def class_of(obj: PersistentVolume | PersistentVolumeClaim) -> str:
    return obj.metadata.annotations.get(_OLD_CLASS, obj.spec.storage_class_name or "")


def class_if_free(volume: PersistentVolume) -> list[str]:
    return [] if volume.spec.claim_ref else [class_of(volume)]


def holder_of(volume: PersistentVolume) -> list[Key]:
    holder = volume.spec.claim_ref
    return [(holder.namespace, holder.name)] if holder else []


def waits_for_pod(storage_class: StorageClass | None) -> bool:
    return bool(storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer")


def requested(claim: PersistentVolumeClaim) -> Quantity:
    return claim.spec.resources.requests.get("storage", Quantity())


def capacity(volume: PersistentVolume) -> Quantity:
    return volume.spec.capacity.get("storage", Quantity())


def is_promised_to(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    holder = volume.spec.claim_ref
    return bool(holder and (holder.namespace, holder.name) == claim.key and holder.uid in ("", claim.metadata.uid))


def promised(volume: PersistentVolume, claim: PersistentVolumeClaim) -> PersistentVolume:
    if not volume.spec.claim_ref:
        volume = volume.with_metadata(annotations={**volume.metadata.annotations, BOUND_BY_CONTROLLER: "yes"})
    elif volume.spec.claim_ref.uid:
        return volume
    meta = claim.metadata
    holder = ObjectReference(
        kind=claim.kind,
        api_version=claim.api_version,
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
    )
    return volume.replace(spec=volume.spec.replace(claim_ref=holder))


def is_large_enough(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """Return whether the volume has the claim's size and modes, which even a pre-bound volume must have."""
    return (
        not volume.is_terminating
        and capacity(volume) >= requested(claim)
        and volume.spec.volume_mode == claim.spec.volume_mode
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (volume.spec.volume_attributes_class_name or "") == (claim.spec.volume_attributes_class_name or "")
    )


def best_free(claim: PersistentVolumeClaim, volumes: Iterable[PersistentVolume]) -> PersistentVolume | None:
    """Return the unbound volume that suits the claim and wastes least, among volumes of its class."""
    selector = selectors.of(claim.spec.selector) if claim.spec.selector else selectors.EVERYTHING
    fitting = (
        volume
        for volume in volumes
        if not volume.spec.claim_ref and is_large_enough(volume, claim) and selector.matches(volume.metadata.labels)
    )
    return min(
        fitting,
        key=lambda volume: (len(volume.spec.access_modes), capacity(volume), volume.metadata.name),
        default=None,
    )


def csi_name(driver: str, handle: str) -> str:
    """Return the name by which a Node's status lists a CSI volume."""
    return f"kubernetes.io/csi/{driver}^{handle}"


def lun_name(source: LunSource) -> str:
    """Return the name by which a Node's status lists an iSCSI or Fibre Channel volume."""
    if not isinstance(source, FCVolumeSource):
        return f"kubernetes.io/iscsi/{source.target_portal}:{source.iqn}:{source.lun}"
    if source.target_wwns:
        return f"kubernetes.io/fc/[{' '.join(source.target_wwns)}]:{source.lun}"
    return f"kubernetes.io/fc/[{' '.join(source.wwids)}]"


def is_multi_node(volume: PersistentVolume) -> bool:
    """Return whether the volume's access modes let several nodes use it at once."""
    return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(volume.spec.access_modes)


def needs_reservation(volume: PersistentVolume, driver: CSIDriver | None) -> bool:
    """Return whether several nodes could reach a volume that is for one, with no attachment to stop them."""
    spec = volume.spec
    is_unattached = spec.nfs or spec.azure_file or spec.flex_volume or (driver and driver.spec.attach_required is False)
    return bool(is_unattached) and not is_multi_node(volume)


def reservation_name(volume: str) -> str:
    """Return the name by which a Node's status lists a PersistentVolume that needs a reservation."""
    return _RESERVATION + volume


def reserved_volumes(unique_names: Iterable[str]) -> list[str]:
    return [name.removeprefix(_RESERVATION) for name in unique_names if name.startswith(_RESERVATION)]


def reaches(volume: PersistentVolume, node: Node) -> bool:
    return not volume.spec.node_affinity or selector_matches(volume.spec.node_affinity.required, node)


def is_in_zone(volume: PersistentVolume, node: Node) -> bool:
    """Return whether the node matches the volume's zone and region labels. A node with neither is in every zone."""
    labels = node.metadata.labels
    return not any(key in labels for key in _ZONE_LABELS) or all(
        labels.get(key) in volume.metadata.labels[key].split("__")
        for key in _ZONE_LABELS
        if key in volume.metadata.labels
    )


def can_provision(storage_class: StorageClass, node: Node) -> bool:
    labels = node.metadata.labels
    return storage_class.provisioner != NO_PROVISIONER and (
        not storage_class.allowed_topologies
        or any(
            term.match_label_expressions
            and all(labels.get(each.key) in each.values for each in term.match_label_expressions)
            for term in storage_class.allowed_topologies
        )
    )
