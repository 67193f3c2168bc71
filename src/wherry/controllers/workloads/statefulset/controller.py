"""Keeps a StatefulSet's numbered pods, each with its claims."""

from wherry.api.errors import ApiError
from wherry.api.objects import Key, Object
from wherry.api.types.apps import ControllerRevision, StatefulSet
from wherry.api.types.core import PersistentVolumeClaim, Pod
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.workloads import pods
from wherry.controllers.workloads.history import Historian, template_in
from wherry.controllers.workloads.statefulset import members
from wherry.controllers.workloads.statefulset.order import Roster, revision_of


def _stems(stateful_set: StatefulSet) -> list[Key]:
    """The names of its pods and of its claims, less their ordinals."""
    namespace, name = stateful_set.key
    claims = (f"{claim.metadata.name}-{name}" for claim in stateful_set.spec.volume_claim_templates)
    return [(namespace, stem) for stem in (name, *claims)]


class StatefulSets(Historian[StatefulSet]):
    name = "statefulset-controller"
    hash_label = "controller.kubernetes.io/hash"
    longest_name = 63  # A revision's name is a label of its pods.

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
        status = roster.status()
        await self.client.change(stateful_set, stateful_set.replace(status=status), "status")
        if not stateful_set.is_terminating:
            for pod in owned:  # Before any is deleted, since a claim may have to go with it.
                await self._tend(stateful_set, pod)
            step = roster.step()
            await pods.delete(self, stateful_set, step.delete)
            await pods.create(
                self, stateful_set, [pod for pod in step.create if await self._provide(stateful_set, pod)]
            )
            await self.prune(stateful_set, history, {status.current_revision, *map(revision_of, owned)})
        return Requeue.at_first(*(moment for moment in roster.available_from.values() if moment > now))

    async def _tend(self, stateful_set: StatefulSet, pod: Pod) -> None:
        if (labelled := members.labelled(pod)) is not pod:
            await self.client.change(pod, labelled)
        for wanted in members.new_claims(stateful_set, pod):
            if claim := self._claims.get(wanted.metadata.name, wanted.metadata.namespace):
                await self.client.change(claim, members.retained(claim, stateful_set, pod))
            elif pod.status.phase == "Pending" and not pod.is_terminating:
                await self._create_claim(stateful_set, wanted)

    async def _provide(self, stateful_set: StatefulSet, pod: Pod) -> bool:
        """Make the claims of a pod to be. False while an old one is in the way."""
        for wanted in members.new_claims(stateful_set, pod):
            claim = self._claims.get(wanted.metadata.name, wanted.metadata.namespace)
            if not claim:
                await self._create_claim(stateful_set, wanted)
            elif members.is_doomed(claim, pod):
                message = f"Pod {pod.metadata.name} waits until the old claim {claim.metadata.name} is gone"
                self.events.warn(stateful_set, "FailedCreate", message)
                return False
        return True

    async def _create_claim(self, stateful_set: StatefulSet, claim: PersistentVolumeClaim) -> None:
        try:
            await self.client.create(claim)
        except ApiError as error:
            self.events.warn(stateful_set, "FailedCreate", f"Error creating claim {claim.metadata.name}: {error}")
            raise
        self.events.note(stateful_set, "SuccessfulCreate", f"Created claim: {claim.metadata.name}")
