"""Makes the Secrets and ConfigMaps that a new pod needs, in a copy whose reader was not allowed to list them."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from wherry.api.types.core import ConfigMap, Pod, Secret
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import resource_of
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kubelet.container.projection import as_projected
from wherry.kubelet.container.state import containers_of


class Need(NamedTuple):
    """A Secret or a ConfigMap without which a pod cannot start."""

    type: type[Secret] | type[ConfigMap]
    name: str
    keys: tuple[str, ...] = ()


def needs_of(pod: Pod) -> Iterator[Need]:
    for container in containers_of(pod):
        for source in filter(None, (variable.value_from for variable in container.env)):
            if (secret := source.secret_key_ref) and not secret.optional:
                yield Need(Secret, secret.name, (secret.key,))
            if (config := source.config_map_key_ref) and not config.optional:
                yield Need(ConfigMap, config.name, (config.key,))
        for whole in container.env_from:
            if whole.secret_ref and not whole.secret_ref.optional:
                yield Need(Secret, whole.secret_ref.name)
            if whole.config_map_ref and not whole.config_map_ref.optional:
                yield Need(ConfigMap, whole.config_map_ref.name)
    for volume in pod.spec.volumes:
        projected = None if volume.name.startswith("kube-api-access-") else as_projected(volume)
        for part in projected.sources if projected else ():
            if part.secret and not part.secret.optional:
                yield Need(Secret, part.secret.name, tuple(item.key for item in part.secret.items))
            if part.config_map and not part.config_map.optional:
                yield Need(ConfigMap, part.config_map.name, tuple(item.key for item in part.config_map.items))


class Placeholders(Controller[Pod]):
    name = "placeholders"

    def __init__(self, context: Context, unread: Container[str]) -> None:
        super().__init__(context, Pod, workers=1, only=lambda pod: pod.status.phase == "Pending")
        self._unread = unread

    async def reconcile(self, pod: Pod) -> None:
        for need in needs_of(pod):
            if resource_of(need.type).name in self._unread:
                await self._provide(need, pod.metadata.namespace)

    async def _provide(self, need: Need, namespace: str) -> None:
        empty: Any = need.type(metadata=ObjectMeta(name=need.name, namespace=namespace))
        present = await self.client.find(type(empty), need.name, namespace) or await self.client.create(empty)
        lacking = dict.fromkeys(need.keys, b"" if need.type is Secret else "")
        await self.client.patch_from(present, present.replace(data={**lacking, **present.data}))
