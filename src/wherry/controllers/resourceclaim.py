"""Creates a pod's ResourceClaims from their templates, and deallocates the claims that no pod needs any more."""

from wherry.api.pods import EXTENDED_RESOURCE_CLAIM, device_claim_names, has_finished
from wherry.api.types.core import Pod, PodResourceClaimStatus
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.api.types.resource import (
    ResourceClaim,
    ResourceClaimConsumerReference,
    ResourceClaimStatus,
    ResourceClaimTemplate,
)
from wherry.client.context import Context
from wherry.client.controller import Controller

_MADE_FOR = "resource.kubernetes.io/pod-claim-name"
_PROTECTION = "resource.kubernetes.io/delete-protection"


def _templates(pod: Pod) -> list[Key]:
    names = (claim.resource_claim_template_name for claim in pod.spec.resource_claims)
    return [(pod.metadata.namespace, name) for name in names if name]


def _is_done(pod: Pod) -> bool:
    return has_finished(pod) or (pod.is_terminating and not pod.spec.node_name)


class ResourceClaimTemplateController(Controller[Pod]):
    name = "resource-claim-controller"
    event_source = "resource_claim"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Pod, only=_templates)
        users = self.objects.index(_templates)
        self._templates = self.watches(ResourceClaimTemplate, lambda template: [pod.key for pod in users[template.key]])
        self._claims = self.lister(ResourceClaim)

    async def reconcile(self, pod: Pod) -> None:
        if pod.is_terminating or _is_done(pod):
            return
        statuses = {status.name: status for status in pod.status.resource_claim_statuses}
        made = {claim.metadata.annotations.get(_MADE_FOR): claim for claim in self._claims.owned_by(pod.metadata.uid)}
        for wanted in pod.spec.resource_claims:
            if wanted.name in statuses or not wanted.resource_claim_template_name:
                continue
            template = self._templates.get(wanted.resource_claim_template_name, pod.metadata.namespace)
            if not template:
                self.events.warn(
                    pod, "FailedResourceClaimCreation", f"there is no template {wanted.resource_claim_template_name}"
                )
                continue
            metadata = ObjectMeta(
                generate_name=f"{pod.metadata.name[:200]}-{wanted.name[:50]}-",
                namespace=pod.metadata.namespace,
                labels=template.spec.metadata.labels,
                annotations={**template.spec.metadata.annotations, _MADE_FOR: wanted.name},
                owner_references=(pod.as_controller(),),
            )
            claim = made.get(wanted.name) or await self.client.create(
                ResourceClaim(metadata=metadata, spec=template.spec.spec)
            )
            statuses[wanted.name] = PodResourceClaimStatus(name=wanted.name, resource_claim_name=claim.metadata.name)
        status = pod.status.replace(resource_claim_statuses=tuple(statuses.values()))
        await self.client.patch_from(pod, pod.replace(status=status), "status")


class ResourceClaimController(Controller[ResourceClaim]):
    name = "resource-claim-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ResourceClaim)
        self._pods = self.watches(
            Pod, lambda pod: [(pod.metadata.namespace, name) for name in device_claim_names(pod) if name]
        )

    async def _still_needs(self, consumer: ResourceClaimConsumerReference, namespace: str) -> bool:
        if (consumer.api_group, consumer.resource) != ("", "pods"):
            return True
        pod = self._pods.get(consumer.name, namespace) or await self.client.find(Pod, consumer.name, namespace)
        return bool(pod and pod.metadata.uid == consumer.uid and not _is_done(pod))

    async def reconcile(self, claim: ResourceClaim) -> None:
        meta, before = claim.metadata, claim.status.reserved_for
        consumers = tuple([each for each in before if await self._still_needs(each, meta.namespace)])
        is_ours = _PROTECTION in meta.finalizers
        if not consumers and is_ours and (before or claim.is_terminating):
            claim = await self.client.patch_from(claim, claim.replace(status=ResourceClaimStatus()), "status")
            await self.client.patch_from(
                claim, claim.with_metadata(finalizers=tuple(f for f in meta.finalizers if f != _PROTECTION))
            )
        else:
            await self.client.patch_from(
                claim, claim.replace(status=claim.status.replace(reserved_for=consumers)), "status"
            )
        pod = (
            self._pods.get(claim.controlled_by.name, meta.namespace)
            if claim.controlled_by and meta.annotations.keys() & {_MADE_FOR, EXTENDED_RESOURCE_CLAIM}
            else None
        )
        if pod and pod.as_controller() == claim.controlled_by and _is_done(pod) and not consumers:
            await self.client.delete(claim)
