"""Works out the files of a ConfigMap, Secret, downward API or projected volume."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    ConfigMap,
    ConfigMapProjection,
    DownwardAPIProjection,
    Pod,
    ProjectedVolumeSource,
    Secret,
    SecretProjection,
    ServiceAccountTokenProjection,
    Volume,
    VolumeProjection,
)
from wherry.kubelet.container.sources import Missing, Sources, field_value, resource_value

Tokens = Callable[[Pod, ServiceAccountTokenProjection], Awaitable[str]]


class File(NamedTuple):
    content: bytes
    mode: int
    owner: int | None = None


def as_projected(volume: Volume) -> ProjectedVolumeSource | None:
    """Express a ConfigMap, Secret or downward API volume as a projected volume with one source."""
    if config := volume.config_map:
        source = ConfigMapProjection(name=config.name, items=config.items, optional=config.optional)
        return ProjectedVolumeSource(sources=(VolumeProjection(config_map=source),), default_mode=config.default_mode)
    if secret := volume.secret:
        hidden = SecretProjection(name=secret.secret_name, items=secret.items, optional=secret.optional)
        return ProjectedVolumeSource(sources=(VolumeProjection(secret=hidden),), default_mode=secret.default_mode)
    if fields := volume.downward_api:
        own = DownwardAPIProjection(items=fields.items)
        return ProjectedVolumeSource(sources=(VolumeProjection(downward_api=own),), default_mode=fields.default_mode)
    return volume.projected


async def project(
    pod: Pod, volume: ProjectedVolumeSource, sources: Sources, allocatable: Mapping[str, Quantity], tokens: Tokens
) -> dict[str, File]:
    default = 0o644 if volume.default_mode is None else volume.default_mode
    files: dict[str, File] = {}
    for source in volume.sources:
        if source.config_map or source.secret:
            files |= await keyed_files(source, sources, default)
        elif source.downward_api:
            for item in source.downward_api.items:
                text = field_value(pod, item.field_ref) if item.field_ref else ""
                text += resource_value(pod, item.resource_field_ref, allocatable) if item.resource_field_ref else ""
                files[item.path] = File(text.encode(), default if item.mode is None else item.mode)
        elif token := source.service_account_token:
            owner = _only_user(pod)
            context = pod.spec.security_context
            is_private = owner is not None or (context and context.fs_group is not None)
            files[token.path] = File((await tokens(pod, token)).encode(), 0o600 if is_private else default, owner)
        elif source.cluster_trust_bundle or source.pod_certificate:
            raise Missing("wherry cannot project a clusterTrustBundle or a podCertificate")
    return files


async def keyed_files(source: VolumeProjection, sources: Sources, default_mode: int) -> dict[str, File]:
    reference = source.config_map or source.secret
    if not reference:
        return {}
    of = ConfigMap if source.config_map else Secret
    data = await sources.data(of, reference.name, reference.optional)
    if not reference.items:
        return {key: File(content, default_mode) for key, content in data.items()}
    for item in reference.items:
        if item.key not in data and not reference.optional:
            raise Missing(f'{of.__name__.lower()} "{reference.name}" has no key {item.key}')
    return {
        item.path: File(data[item.key], default_mode if item.mode is None else item.mode)
        for item in reference.items
        if item.key in data
    }


def _only_user(pod: Pod) -> int | None:
    """Return the user that all of the pod's containers run as, if there is one."""
    shared = pod.spec.security_context.run_as_user if pod.spec.security_context else None
    own = (
        container.security_context.run_as_user if container.security_context else None
        for container in (*pod.spec.init_containers, *pod.spec.containers)
    )
    users = {shared if user is None else user for user in own}
    return users.pop() if len(users) == 1 else None
