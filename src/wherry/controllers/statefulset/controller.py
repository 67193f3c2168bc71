"""Keeps a StatefulSet's numbered pods, each with its PersistentVolumeClaims."""

from wherry.api.errors import ApiError
from wherry.api.types.apps import ControllerRevision, StatefulSet, StatefulSetStatus
from wherry.api.types.core import PersistentVolumeClaim, Pod
from wherry.api.types.objects import Key, Object
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.statefulset import identity
from wherry.controllers.statefulset.replicas import Replicas, Step, revision_of
from wherry.controllers.util import pods
from wherry.controllers.util.history import ControllerRevisionHistory, template_in


def _stems(stateful_set: StatefulSet) -> list[Key]:
    """Return the names of the StatefulSet's pods and claims, without their ordinals."""
    namespace, name = stateful_set.key
    claims = (f"{claim.metadata.name}-{name}" for claim in stateful_set.spec.volume_claim_templates)
    return [(namespace, stem) for stem in (name, *claims)]


class StatefulSetController(ControllerRevisionHistory[StatefulSet]):
    name = "statefulset-controller"
    hash_label = "controller.kubernetes.io/hash"
    longest_prefix = 223
    limit_counts_revisions_in_use = False

    def __init__(self, context: Context) -> None:
        super().__init__(context, StatefulSet)
        self._by_stem = self.objects.index(_stems)
        self._claims = self.watches(PersistentVolumeClaim, self._needing_the_name)
        self._awaiting = self._claims.index(identity.awaited_from)
        self.watches(Pod, self._needing_the_name)

    def _needing_the_name(self, obj: Object) -> list[Key]:
        return [each.key for each in self._by_stem[obj.metadata.namespace, identity.split(obj.metadata.name)[0]]]

    def revision_label(self, revision: ControllerRevision) -> str:
        return revision.metadata.name

    def may_own(self, owner: StatefulSet, dependent: Object) -> bool:
        return not isinstance(dependent, Pod) or identity.split(dependent.metadata.name)[0] == owner.metadata.name

    async def reconcile(self, stateful_set: StatefulSet) -> Requeue | None:
        owned = await self.claim(stateful_set)
        history = await self.history(stateful_set)
        now = self.clock.now()
        settled = (each for each in history if self.revision_label(each) == stateful_set.status.current_revision)
        current = next((each for each in settled if template_in(each.data)), history[-1])
        replicas = Replicas(stateful_set, {identity.ordinal_of(pod): pod for pod in owned}, current, history[-1], now)
        stateful_set = await self._update_status(stateful_set, replicas.status())
        if not stateful_set.is_terminating:
            await self.prune(stateful_set, history, {stateful_set.status.current_revision, *map(revision_of, owned)})
            for pod in owned:
                await self._retain_claims(stateful_set, pod)
            await self._recover_claims(stateful_set, replicas)
            for step in replicas.steps():
                if step.delete:
                    stateful_set = await self._update_status(stateful_set, replicas.status(step.delete))
                await self._take_step(stateful_set, step)
        return Requeue.at_first(*(moment for moment in replicas.available_from.values() if moment > now))

    async def _update_status(self, stateful_set: StatefulSet, status: StatefulSetStatus) -> StatefulSet:
        return await self.client.patch_from(stateful_set, stateful_set.replace(status=status), "status")

    async def _take_step(self, stateful_set: StatefulSet, step: Step) -> None:
        for pod in step.to_check:  # Before any is deleted, since a claim may have to go with it.
            await self._update_pod(stateful_set, pod)
        await self._claims.caught_up()
        for pod in step.pending:
            await self._ensure_claims(stateful_set, pod)
        await pods.delete(self, stateful_set, step.delete)
        try:
            with_claims = [pod for pod in step.create if await self._ensure_claims(stateful_set, pod, is_new=True)]
            await pods.create(self, stateful_set, with_claims, first_batch=len(with_claims))
        except ApiError:
            await self._stop_awaiting(stateful_set)  # Upstream keeps the claims of a pod that is refused.
            raise
        await self._stop_awaiting(stateful_set)

    async def _stop_awaiting(self, stateful_set: StatefulSet) -> None:
        await self._claims.caught_up()
        for claim in list(self._awaiting[stateful_set.metadata.uid]):
            with ignoring("NotFound"):
                await self.client.patch_from(claim, identity.not_awaiting(claim), if_unchanged=False)

    async def _recover_claims(self, stateful_set: StatefulSet, replicas: Replicas) -> None:
        """Delete the claims of a pod that a crash kept from being made, if it has been scaled away since."""
        for claim in list(self._awaiting[stateful_set.metadata.uid]):
            ordinal = identity.split(claim.metadata.name)[1]
            is_left_over = ordinal not in replicas.wanted and ordinal not in replicas.pods
            if is_left_over and identity.deletes_when_scaled(stateful_set):
                await self.client.delete(claim, if_unchanged=True)

    async def _retain_claims(self, stateful_set: StatefulSet, pod: Pod) -> None:
        """Apply a change of the policy to `Retain` at once. Upstream waits for the pod's turn, and risks data."""
        for wanted in identity.new_claims(stateful_set, pod):
            if claim := self._claims.get(wanted.metadata.name, wanted.metadata.namespace):
                await self.client.patch_from(claim, identity.without_unwanted_owners(claim, stateful_set, pod))
        await self._claims.caught_up()

    async def _update_pod(self, stateful_set: StatefulSet, pod: Pod) -> None:
        is_member = identity.ordinal_of(pod) in identity.ordinals(stateful_set)
        is_stuck = is_member and not identity.mounts_its_claims(stateful_set, pod)
        if is_stuck:
            message = (
                f"Pod {pod.metadata.name} lacks a volume of the volumeClaimTemplates, and cannot gain one: delete it"
            )
            self.events.warn(stateful_set, "FailedUpdate", message)
        elif is_member:
            await self.client.patch_from(pod, identity.labelled(pod))
        for wanted in identity.new_claims(stateful_set, pod):
            if claim := self._claims.get(wanted.metadata.name, wanted.metadata.namespace):
                await self.client.patch_from(claim, identity.with_policy_owner(claim, stateful_set, pod))
            elif is_stuck:
                await self._create_claim(stateful_set, wanted.with_metadata(owner_references=()))

    async def _ensure_claims(self, stateful_set: StatefulSet, pod: Pod, *, is_new: bool = False) -> bool:
        """Create the claims that a pod needs to start. Return False while a stale claim is in the way."""
        # While another's pod has the name, its claims must not come to go with this StatefulSet.
        is_name_taken = is_new and self.dependents.get(pod.metadata.name, pod.metadata.namespace)
        for wanted in identity.new_claims(stateful_set, pod):
            claim = self._claims.get(wanted.metadata.name, wanted.metadata.namespace)
            if not claim and is_name_taken:
                await self._create_claim(stateful_set, wanted.with_metadata(owner_references=()))
            elif not claim:
                await self._create_claim(stateful_set, identity.awaiting(wanted, stateful_set) if is_new else wanted)
            elif identity.is_stale(claim, pod):
                message = f"Pod {pod.metadata.name} waits until the old claim {claim.metadata.name} is gone"
                self.events.warn(stateful_set, "FailedCreate", message)
                return False
            elif not is_name_taken:  # A new or pending pod has its claim under the present policy.
                await self.client.patch_from(claim, identity.with_policy_owner(claim, stateful_set, pod))
        return True

    async def _create_claim(self, stateful_set: StatefulSet, claim: PersistentVolumeClaim) -> None:
        try:
            await self.client.create(claim)
        except ApiError as error:
            self.events.warn(stateful_set, "FailedCreate", f"Error creating claim {claim.metadata.name}: {error}")
            raise
        self.events.note(stateful_set, "SuccessfulCreate", f"Created claim: {claim.metadata.name}")
