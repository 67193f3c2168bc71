"""The rules for the volumes of a pod."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types import core
from wherry.kinds import metadata
from wherry.kinds.rules import Causes, optional_text, required_choice, required_text, set_fields
from wherry.kinds.volumes import claims, drivers, files, paths
from wherry.kinds.volumes.drivers import VolumeSourceRules


def _empty_dir(source: core.EmptyDirVolumeSource, at: FieldPath) -> Causes:
    if source.size_limit and source.size_limit.nanos < 0:
        yield (at / "sizeLimit").forbidden("must not be negative")


def _csi(source: core.CSIVolumeSource, at: FieldPath) -> Causes:
    yield from drivers.driver_name(source.driver, at / "driver")
    if secret := source.node_publish_secret_ref:
        if not secret.name:
            yield (at / "nodePublishSecretRef.name").required()
        yield from optional_text(secret.name, names.dns_subdomain, at / "name")


def _ephemeral(source: core.EphemeralVolumeSource, at: FieldPath) -> Causes:
    template, at = source.volume_claim_template, at / "volumeClaimTemplate"
    if template is None:
        yield at.required()
        return
    yield from metadata.of_template(template.metadata, at / "metadata")
    yield from claims.claim_spec(template.spec, at / "spec")


def _image(source: core.ImageVolumeSource, at: FieldPath) -> Causes:
    yield from required_choice(source.pull_policy, ("Always", "IfNotPresent", "Never"), at / "pullPolicy")


_SOURCES = drivers.in_order(
    """empty_dir host_path git_repo gce_persistent_disk aws_elastic_block_store secret nfs iscsi glusterfs flocker
    persistent_volume_claim rbd cinder cephfs quobyte downward_api fc flex_volume config_map azure_file vsphere_volume
    photon_persistent_disk portworx_volume azure_disk storageos projected scale_io csi ephemeral image""",
    empty_dir=VolumeSourceRules("emptyDir", (), _empty_dir),
    git_repo=VolumeSourceRules(
        "gitRepo", ("repository",), lambda source, at: paths.descending(source.directory, at / "directory")
    ),
    secret=VolumeSourceRules("secret", ("secretName",), files.keyed),
    persistent_volume_claim=VolumeSourceRules("persistentVolumeClaim", ("claimName",)),
    downward_api=VolumeSourceRules("downwarAPI", (), files.downward, "downwardAPI"),
    config_map=VolumeSourceRules("configMap", ("name",), files.keyed),
    projected=VolumeSourceRules("projected", (), files.projected),
    csi=VolumeSourceRules("csi", (), _csi),
    ephemeral=VolumeSourceRules("ephemeral", (), _ephemeral),
    image=VolumeSourceRules("image", (), _image),
)


@passed_once
def _volume(volume: core.Volume, at: FieldPath) -> Causes:
    yield from drivers.exactly_one(volume, _SOURCES, at)
    yield from required_text(volume.name, names.dns_label, at / "name")


def volumes(
    volumes: tuple[core.Volume, ...], pod_name: str | None, at: FieldPath, usable: dict[str, core.Volume]
) -> Causes:
    """Validate volumes, and put the valid ones, which can be mounted, in `usable`. A template has no `pod_name`."""
    made_claims = {f"{pod_name}-{volume.name}" for volume in volumes if volume.ephemeral and pod_name}
    for index, volume in enumerate(volumes):
        here, name = at[index], volume.name
        causes = list(_volume(volume, here))
        if volume.image and pod_name is not None and not volume.image.reference and len(set_fields(volume)) <= 2:
            causes.append((here / "image.reference").required("only a template may leave it to be filled in"))
        if volume.iscsi:
            causes += drivers.iscsi_interface(volume.iscsi, name, here / "name")
        if volume.ephemeral and pod_name and name and (problem := names.dns_subdomain(f"{pod_name}-{name}")):
            causes.append((here / "name").invalid(f"the name of its claim, <pod>-<volume>, {problem}", name))
        if name in usable:
            causes.append((here / "name").duplicate(name))
        if not causes:
            usable[name] = volume
        yield from causes
        if (claim := volume.persistent_volume_claim) and claim.claim_name in made_claims:
            why = "must not be the claim that is made for an ephemeral volume"
            yield (here / "persistentVolumeClaim.claimName").invalid(why, claim.claim_name)
