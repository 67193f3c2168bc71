"""The defaults of volumes and claims."""

from wherry.api.types import core
from wherry.kinds.shaping import dropped, each, in_turn, rounded, shape

_FILE_MODE = 0o644
_RBD = {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"}
_SCALE_IO = {"storage_mode": "ThinProvisioned", "fs_type": "xfs"}
_host_path = shape(core.HostPathVolumeSource, type="")
_azure_disk = shape(
    core.AzureDiskVolumeSource, caching_mode="ReadWrite", fs_type="ext4", read_only=False, kind="Shared"
)

field_selector = shape(core.ObjectFieldSelector, api_version="v1")
_downward_files = each(shape(core.DownwardAPIVolumeFile, field_ref=field_selector))
_projection = shape(
    core.VolumeProjection,
    downward_api=shape(core.DownwardAPIProjection, items=_downward_files),
    service_account_token=shape(core.ServiceAccountTokenProjection, expiration_seconds=3600),
)

claim_spec = shape(
    core.PersistentVolumeClaimSpec,
    volume_mode="Filesystem",
    resources=shape(core.VolumeResourceRequirements, limits=rounded, requests=rounded),
)
claim = shape(
    core.PersistentVolumeClaim,
    spec=claim_spec,
    status=shape(core.PersistentVolumeClaimStatus, phase="Pending", capacity=rounded, allocated_resources=rounded),
)

inline_spec = shape(
    core.PersistentVolumeSpec,
    capacity=rounded,
    host_path=_host_path,
    azure_disk=_azure_disk,
    rbd=shape(core.RBDPersistentVolumeSource, **_RBD),
    iscsi=shape(core.ISCSIPersistentVolumeSource, iscsi_interface="default"),
    scale_io=shape(core.ScaleIOPersistentVolumeSource, **_SCALE_IO),
)
persistent_spec = in_turn(
    inline_spec, shape(core.PersistentVolumeSpec, persistent_volume_reclaim_policy="Retain", volume_mode="Filesystem")
)

_sources = shape(
    core.Volume,
    host_path=_host_path,
    azure_disk=_azure_disk,
    rbd=shape(core.RBDVolumeSource, **_RBD),
    iscsi=shape(core.ISCSIVolumeSource, iscsi_interface="default"),
    scale_io=shape(core.ScaleIOVolumeSource, **_SCALE_IO),
    secret=shape(core.SecretVolumeSource, default_mode=_FILE_MODE),
    config_map=shape(core.ConfigMapVolumeSource, default_mode=_FILE_MODE),
    downward_api=shape(core.DownwardAPIVolumeSource, default_mode=_FILE_MODE, items=_downward_files),
    projected=shape(core.ProjectedVolumeSource, default_mode=_FILE_MODE, sources=each(_projection)),
    ephemeral=shape(
        core.EphemeralVolumeSource, volume_claim_template=shape(core.PersistentVolumeClaimTemplate, spec=claim_spec)
    ),
)


def volume(volume: core.Volume) -> core.Volume:
    if volume == core.Volume(name=volume.name):
        return volume.replace(empty_dir=core.EmptyDirVolumeSource())
    return _sources(volume)


without_gated = shape(
    core.Volume,
    projected=shape(
        core.ProjectedVolumeSource,
        sources=each(shape(core.VolumeProjection, cluster_trust_bundle=dropped, pod_certificate=dropped)),
    ),
)
