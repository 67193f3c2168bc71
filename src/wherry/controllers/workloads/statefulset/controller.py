"""Keeps a StatefulSet's numbered pods, each with its claims."""

from wherry.api.errors import ApiError
from wherry.api.types.apps import ControllerRevision, StatefulSet
from wherry.api.types.core import PersistentVolumeClaim, Pod
from wherry.api.types.objects import Key, Object
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.workloads import pods
from wherry.controllers.workloads.history import Historian, template_in
from wherry.controllers.workloads.statefulset import members
from wherry.controllers.workloads.statefulset.order import Roster, Step, revision_of


def _stems(stateful_set: StatefulSet) -> list[Key]:
    """The names of its pods and of its claims, less their ordinals."""
    namespace, name = stateful_set.key
    claims = (f"{claim.metadata.name}-{name}" for claim in stateful_set.spec.volume_claim_templates)
    return [(namespace, stem) for stem in (name, *claims)]


class StatefulSets(Historian[StatefulSet]):
    name = "statefulset-controller"
    hash_label = "controller.kubernetes.io/hash"
    longest_prefix = 223
    limit_counts_revisions_in_use = False

    def __init__(self, context: Context) -> None:
        super().__init__(context, StatefulSet)
        self._by_stem = self.objects.index(_stems)
        self._claims = self.follow(PersistentVolumeClaim, self._needing_the_name)
        self.follow(Pod, self._needing_the_name)

    def _needing_the_name(self, obj: Object) -> list[Key]:
        return [each.key for each in self._by_stem[obj.metadata.namespace, members.split(obj.metadata.name)[0]]]

    def mark(self, revision: ControllerRevision) -> str:
        return revision.metadata.name

    def may_own(self, owner: StatefulSet, dependent: Object) -> bool:
        return not isinstance(dependent, Pod) or members.split(dependent.metadata.name)[0] == owner.metadata.name

    async def reconcile(self, stateful_set: StatefulSet) -> Requeue | None:
        owned, history, now = await self.claim(stateful_set), await self.history(stateful_set), self.clock.now()
        settled = (each for each in history if self.mark(each) == stateful_set.status.current_revision)
        current = next((each for each in settled if template_in(each.data)), history[-1])
        roster = Roster(stateful_set, {members.ordinal_of(pod): pod for pod in owned}, current, history[-1], now)
        step = Step() if stateful_set.is_terminating else roster.step()
        status = roster.status(step)
        await self.client.change(stateful_set, stateful_set.replace(status=status), "status")
        if not stateful_set.is_terminating:
            await self.prune(stateful_set, history, {status.current_revision, *map(revision_of, owned)})
            for pod in owned:
                await self._spare_claims(stateful_set, pod)
            for pod in step.tend:  # Before any is deleted, since a claim may have to go with it.
                await self._tend(stateful_set, pod)
            await self._claims.caught_up()
            for pod in step.pending:
                await self._provide(stateful_set, pod)
            await pods.delete(self, stateful_set, step.delete)
            await pods.create(
                self, stateful_set, [pod for pod in step.create if await self._provide(stateful_set, pod)]
            )
        return Requeue.at_first(*(moment for moment in roster.available_from.values() if moment > now))

    async def _spare_claims(self, stateful_set: StatefulSet, pod: Pod) -> None:
        """Carry out a change of the policy to `Retain` at once. Upstream waits for the pod's turn, and risks data."""
        for wanted in members.new_claims(stateful_set, pod):
            if claim := self._claims.get(wanted.metadata.name, wanted.metadata.namespace):
                await self.client.change(claim, members.spared(claim, stateful_set, pod))
        await self._claims.caught_up()

    async def _tend(self, stateful_set: StatefulSet, pod: Pod) -> None:
        is_member = members.ordinal_of(pod) in members.ordinals(stateful_set)
        is_stuck = is_member and not members.mounts_its_claims(stateful_set, pod)
        if is_stuck:
            message = (
                f"Pod {pod.metadata.name} lacks a volume of the volumeClaimTemplates, and cannot gain one: delete it"
            )
            self.events.warn(stateful_set, "FailedUpdate", message)
        elif is_member:
            await self.client.change(pod, members.labelled(pod))
        for wanted in members.new_claims(stateful_set, pod):
            if claim := self._claims.get(wanted.metadata.name, wanted.metadata.namespace):
                if not is_stuck:
                    await self.client.change(claim, members.retained(claim, stateful_set, pod))
            elif is_stuck:
                await self._create_claim(stateful_set, wanted.with_metadata(owner_references=()))

    async def _provide(self, stateful_set: StatefulSet, pod: Pod) -> bool:
        """Make the claims that a pod needs to start. False while an old one is in the way."""
        for wanted in members.new_claims(stateful_set, pod):
            claim = self._claims.get(wanted.metadata.name, wanted.metadata.namespace)
            if not claim:
                await self._create_claim(stateful_set, wanted)
            elif members.is_doomed(claim, pod):
                message = f"Pod {pod.metadata.name} waits until the old claim {claim.metadata.name} is gone"
                self.events.warn(stateful_set, "FailedCreate", message)
                return False
            elif not pod.metadata.uid:  # A new pod takes over its old claim, under the present policy.
                await self.client.change(claim, members.retained(claim, stateful_set, pod))
        return True

    async def _create_claim(self, stateful_set: StatefulSet, claim: PersistentVolumeClaim) -> None:
        try:
            await self.client.create(claim)
        except ApiError as error:
            self.events.warn(stateful_set, "FailedCreate", f"Error creating claim {claim.metadata.name}: {error}")
            raise
        self.events.note(stateful_set, "SuccessfulCreate", f"Created claim: {claim.metadata.name}")
