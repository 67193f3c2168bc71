"""ServiceAccount: each pod runs as an account that exists, and gets its token and its pull secrets."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from wherry.api.errors import ApiError
from wherry.api.types import core
from wherry.api.types.core import Container, Pod, PodSpec
from wherry.kinds.core.serviceaccount import ENFORCE_MOUNTABLE_SECRETS
from wherry.kinds.podspec.members import AnyContainer, all_containers
from wherry.kinds.podspec.validation import MIRROR
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.store.collection import in_namespace
from wherry.tasks import Signal

_VOLUME_PREFIX = "kube-api-access-"
_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_NAMESPACE_FILE = core.DownwardAPIVolumeFile(
    path="namespace", field_ref=core.ObjectFieldSelector(api_version="v1", field_path="metadata.namespace")
)
_AUTHORITY = core.ConfigMapProjection(name="kube-root-ca.crt", items=(core.KeyToPath(key="ca.crt", path="ca.crt"),))
_ACCESS = core.ProjectedVolumeSource(
    default_mode=0o644,
    sources=(
        # Kubernetes knows an automatic token by this odd lifetime.
        core.VolumeProjection(
            service_account_token=core.ServiceAccountTokenProjection(path="token", expiration_seconds=3607)
        ),
        core.VolumeProjection(config_map=_AUTHORITY),
        core.VolumeProjection(downward_api=core.DownwardAPIProjection(items=(_NAMESPACE_FILE,))),
    ),
)
_PATIENCE_SECONDS = 1.5
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def _lacks_token(container: Container) -> bool:
    return all(mount.mount_path != _MOUNT_PATH for mount in container.volume_mounts)


def _secrets_in_variables(containers: Iterable[AnyContainer]) -> Iterator[str]:
    for container in containers:
        yield from (source.secret_ref.name for source in container.env_from if source.secret_ref)
        for variable in container.env:
            if variable.value_from and variable.value_from.secret_key_ref:
                yield variable.value_from.secret_key_ref.name


def _uses_secret(volume: core.Volume) -> bool:
    fields = ("secret_name", "secret_ref", "node_publish_secret_ref")
    return any(getattr(source, field, None) for source in msgspec.structs.astuple(volume) for field in fields)


def _mirror_problem(spec: PodSpec) -> str:
    """Say why a mirror pod is refused, if it is. A node must not gain access through one."""
    sources = [source for volume in spec.volumes if volume.projected for source in volume.projected.sources]
    if spec.service_account_name or any(source.service_account_token for source in sources):
        return "a mirror pod may not reference service accounts"
    has_secret_files = any(source.secret for source in sources) or any(map(_uses_secret, spec.volumes))
    if has_secret_files or spec.image_pull_secrets or any(_secrets_in_variables(all_containers(spec))):
        return "a mirror pod may not reference secrets"
    return ""


def _unlisted_secrets(spec: PodSpec, account: core.ServiceAccount, *, is_new: bool) -> set[str]:
    listed = {secret.name for secret in account.secrets}
    if not is_new:
        return set(_secrets_in_variables(spec.ephemeral_containers)) - listed
    used = {volume.secret.secret_name for volume in spec.volumes if volume.secret}
    used.update(_secrets_in_variables(all_containers(spec)))
    return (used - listed) | {
        secret.name for secret in spec.image_pull_secrets if secret not in account.image_pull_secrets
    }


class ServiceAccount(AdmissionPlugin):
    name = "ServiceAccount"
    sets_defaults = True
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "pods/ephemeralcontainers")

    def __init__(self, server: ApiServer) -> None:
        self._server = server

    def _account(self, attributes: Attributes, name: str) -> core.ServiceAccount:
        if account := self._server.registry.peek(core.ServiceAccount, name, attributes.namespace):
            return account
        raise attributes.forbidden(
            f'error looking up service account {attributes.namespace}/{name}: serviceaccount "{name}" not found'
        )

    async def _await_default(self, namespace: str) -> None:
        """Wait, in real time, for the controller to create a new namespace's default account."""
        server = self._server
        accounts = server.registry[core.ServiceAccount].collection
        if accounts.get(namespace, "default"):
            return
        with (
            accounts.watch(server.store.revision, Signal(server.tasks), in_namespace(namespace)) as watcher,
            suppress(TimeoutError),
        ):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not (accounts.get(namespace, "default") or watcher.has_ended):
                    await watcher.take()

    def _with_token(self, spec: PodSpec) -> PodSpec:
        if not any(map(_lacks_token, (*spec.containers, *spec.init_containers))):
            return spec
        name = next((volume.name for volume in spec.volumes if volume.name.startswith(_VOLUME_PREFIX)), "")
        volumes = spec.volumes
        if not name:
            name = self._server.ids.name(_VOLUME_PREFIX)
            volumes += (core.Volume(name=name, projected=_ACCESS),)
        mount = core.VolumeMount(name=name, read_only=True, mount_path=_MOUNT_PATH)

        def mounted(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple(
                c.replace(volume_mounts=(*c.volume_mounts, mount)) if _lacks_token(c) else c for c in containers
            )

        return spec.replace(
            volumes=volumes,
            containers=mounted(spec.containers),
            init_containers=mounted(spec.init_containers),
        )

    async def mutate(self, attributes: Attributes) -> None:
        if attributes.old:
            return
        pod: Pod = attributes.object
        if MIRROR not in pod.metadata.annotations:
            name = pod.spec.service_account_name or "default"
            if name == "default":
                await self._await_default(attributes.namespace)
            account = self._account(attributes, name)
            pull_secrets = pod.spec.image_pull_secrets or account.image_pull_secrets
            spec = pod.spec.replace(service_account_name=name, service_account=name, image_pull_secrets=pull_secrets)
            wishes = (spec.automount_service_account_token, account.automount_service_account_token, True)
            if next(wish for wish in wishes if wish is not None):
                spec = self._with_token(spec)
            attributes.object = pod.replace(spec=spec)
        await self.validate(attributes)

    async def validate(self, attributes: Attributes) -> None:
        pod: Pod = attributes.object
        if attributes.old and attributes.resource == "pods":
            return
        if MIRROR in pod.metadata.annotations:
            if problem := _mirror_problem(pod.spec):
                raise attributes.forbidden(problem)
            return
        account = self._account(attributes, pod.spec.service_account_name)
        is_strict = account.metadata.annotations.get(ENFORCE_MOUNTABLE_SECRETS) in _TRUE
        if is_strict and (unlisted := _unlisted_secrets(pod.spec, account, is_new=not attributes.old)):
            why = (
                f"the service account {account.metadata.name} allows only the secrets that it lists: "
                f"add {', '.join(sorted(unlisted))} to it"
            )
            raise ApiError(500, why, "") if attributes.old else attributes.forbidden(why)  # As Kubernetes answers.
