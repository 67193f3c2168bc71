"""The rules for the spec of a PersistentVolume."""

import posixpath

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import CSIPersistentVolumeSource, PersistentVolumeSpec
from wherry.frozen import replace
from wherry.kinds.affinity import node_selector
from wherry.kinds.rules import Causes, one_of, optional_text, positive, required_text
from wherry.kinds.volumes import claims, drivers, paths
from wherry.kinds.volumes.drivers import VolumeSourceRules


def _csi(source: CSIPersistentVolumeSource, at: FieldPath) -> Causes:
    yield from drivers.driver_name(source.driver, at / "driver")
    for field, secret in (
        ("controllerPublishSecretRef", source.controller_publish_secret_ref),
        ("controllerExpandSecretRef", source.controller_expand_secret_ref),
        ("nodePublishSecretRef", source.node_publish_secret_ref),
        ("nodeExpandSecretRef", source.node_expand_secret_ref),
    ):
        if secret:
            yield from required_text(secret.name, names.dns_subdomain, at / field / "name")
            yield from required_text(secret.namespace, names.dns_label, at / field / "namespace")


SOURCES = drivers.in_order(
    """host_path gce_persistent_disk aws_elastic_block_store glusterfs flocker nfs rbd quobyte cephfs iscsi cinder fc
    flex_volume azure_file vsphere_volume photon_persistent_disk portworx_volume azure_disk scale_io local storageos
    csi""",
    flex_volume=replace(drivers.SHARED["flex_volume"], is_never_surplus=True),
    local=VolumeSourceRules("local", ("path",), lambda source, at: paths.no_backsteps(source.path, at / "path")),
    csi=VolumeSourceRules("csi", ("volumeHandle",), _csi),
)


def _mounting(spec: PersistentVolumeSpec, name: str, at: FieldPath) -> Causes:
    yield from claims.access_modes(spec.access_modes, at / "accessModes")
    yield from drivers.exactly_one(spec, SOURCES, at)
    if spec.iscsi:
        yield from drivers.iscsi_interface(spec.iscsi, name, at / "iscsi.targetportal")
    if spec.local and not spec.node_affinity and not any(getattr(spec, name) for name in list(SOURCES)[:-3]):
        yield (at / "nodeAffinity").required("a local volume must say which node has it")
    is_root = spec.host_path and spec.host_path.path and not posixpath.normpath(spec.host_path.path).strip("/")
    if is_root and spec.persistent_volume_reclaim_policy == "Recycle":
        yield (at / "persistentVolumeReclaimPolicy").forbidden("Recycle would erase the host's root directory")


def volume_spec(spec: PersistentVolumeSpec, name: str, at: FieldPath) -> Causes:
    yield from _mounting(spec, name, at)
    if spec.volume_attributes_class_name is not None:
        yield from required_text(
            spec.volume_attributes_class_name, names.dns_subdomain, at / "volumeAttributesClassName"
        )
        if not spec.csi:
            yield (at / "csi").required("only a CSI volume can have a volumeAttributesClassName")
    if not spec.capacity:
        yield (at / "capacity").required()
    if list(spec.capacity) != ["storage"]:
        yield (at / "capacity").unsupported(list(spec.capacity), ["storage"])
    for resource, amount in spec.capacity.items():
        yield from positive(amount, (at / "capacity")[resource])
    policy = spec.persistent_volume_reclaim_policy or None
    yield from one_of(policy, ("Delete", "Recycle", "Retain"), at / "persistentVolumeReclaimPolicy")
    if spec.node_affinity and spec.node_affinity.required:
        yield from node_selector(spec.node_affinity.required, at / "nodeAffinity.required")
    elif spec.node_affinity:
        yield (at / "nodeAffinity.required").required("say which nodes can reach the volume")
    yield from optional_text(spec.storage_class_name, names.dns_subdomain, at / "storageClassName")
    yield from one_of(spec.volume_mode, claims.VOLUME_MODES, at / "volumeMode")


def inline_volume_spec(spec: PersistentVolumeSpec, at: FieldPath) -> Causes:
    """Validate the spec that stands for a pod's inline volume in a VolumeAttachment."""
    yield from _mounting(spec, "", at)
    if not spec.csi:
        yield (at / "csi").required("an inline volume must be a CSI volume")
    for field, is_set in (
        ("claimRef", spec.claim_ref),
        ("capacity", spec.capacity),
        ("persistentVolumeReclaimPolicy", spec.persistent_volume_reclaim_policy not in ("", "Retain")),
        ("nodeAffinity", spec.node_affinity),
        ("storageClassName", spec.storage_class_name),
        ("volumeMode", spec.volume_mode not in (None, "Filesystem")),
    ):
        if is_set:
            yield (at / field).forbidden("must be left at its default for an inline volume")
