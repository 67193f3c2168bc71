"""The names of the objects that a pod needs from its namespace."""

from collections.abc import Iterator

import msgspec

from wherry.api.types.core import Pod
from wherry.kinds.podspec.members import all_containers


def secrets(pod: Pod) -> Iterator[str]:
    yield from (reference.name for reference in pod.spec.image_pull_secrets)
    yield from _read_as_settings(pod, "secret")
    for volume in pod.spec.volumes:
        for source in filter(None, msgspec.structs.astuple(volume)):
            if name := getattr(source, "secret_name", ""):
                yield name
            if reference := getattr(source, "secret_ref", None) or getattr(source, "node_publish_secret_ref", None):
                yield reference.name


def config_maps(pod: Pod) -> Iterator[str]:
    yield from _read_as_settings(pod, "config_map")
    yield from (volume.config_map.name for volume in pod.spec.volumes if volume.config_map)


def _read_as_settings(pod: Pod, kind: str) -> Iterator[str]:
    """Yield the names of the objects that are read into variables, or into a projected volume."""
    found = [getattr(s, kind) for volume in pod.spec.volumes if volume.projected for s in volume.projected.sources]
    for container in all_containers(pod.spec):
        found += [getattr(source, f"{kind}_ref") for source in container.env_from]
        found += [getattr(variable.value_from, f"{kind}_key_ref", None) for variable in container.env]
    return (reference.name for reference in found if reference)


def volume_claims(pod: Pod) -> Iterator[str]:
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield volume.persistent_volume_claim.claim_name
        elif volume.ephemeral:
            yield f"{pod.metadata.name}-{volume.name}"


def device_claims(pod: Pod) -> Iterator[str]:
    named = [each.resource_claim_name for each in pod.spec.resource_claims]
    made = [each.resource_claim_name for each in pod.status.resource_claim_statuses]
    extended = pod.status.extended_resource_claim_status
    return filter(None, [*named, *made, extended.resource_claim_name if extended else None])


def accounts(pod: Pod) -> Iterator[str]:
    return filter(None, [pod.spec.service_account_name])
