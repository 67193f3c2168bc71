"""Creates the claim of a generic ephemeral volume. The pod owns the claim, which is deleted with it."""

from wherry.api.errors import ApiError
from wherry.api.pods import claims_of
from wherry.api.types.core import PersistentVolumeClaim, Pod
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller


class EphemeralVolumeController(Controller[Pod]):
    name = "ephemeral-volume-controller"
    event_source = "ephemeral_volume"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Pod, only=lambda pod: any(volume.ephemeral for volume in pod.spec.volumes))
        self._users = self.objects.index(claims_of)
        self._claims = self.watches(PersistentVolumeClaim, self._using)

    def _using(self, claim: PersistentVolumeClaim) -> list[Key]:
        return [pod.key for pod in self._users[claim.key]]

    async def reconcile(self, pod: Pod) -> None:
        for volume in () if pod.is_terminating else pod.spec.volumes:
            name = f"{pod.metadata.name}-{volume.name}"
            template = volume.ephemeral and volume.ephemeral.volume_claim_template
            if not template or self._claims.get(name, pod.metadata.namespace):
                continue
            metadata = ObjectMeta(
                name=name,
                namespace=pod.metadata.namespace,
                labels=template.metadata.labels,
                annotations=template.metadata.annotations,
                owner_references=(pod.as_controller(),),
            )
            try:
                await self.client.create(PersistentVolumeClaim(metadata=metadata, spec=template.spec))
            except ApiError as error:
                self.events.warn(pod, "FailedBinding", f"ephemeral volume {volume.name}: {error}")
                raise
