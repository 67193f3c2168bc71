"""Takes a Deployment's rollout one step further at each reconcile."""

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.pods import has_finished
from wherry.api.types.apps import Deployment, DeploymentStatus, ReplicaSet
from wherry.api.types.core import Pod
from wherry.client.context import Context
from wherry.client.queue import Requeue
from wherry.controllers.deployment import sizing
from wherry.controllers.deployment.revisions import REVISION, ROLLBACK_TO, Rollout, int_annotation, size
from wherry.controllers.deployment.status import deadline, is_complete, present_status, refused, terminating_replicas
from wherry.controllers.util.owner import OwnerController


class DeploymentController(OwnerController[Deployment, ReplicaSet]):
    name = "deployment-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Deployment, ReplicaSet)
        self._counts_terminating = context.level.has("DeploymentReplicaSetTerminatingReplicas")
        self._pods = self.lister(Pod)
        self._pods.on_change(self._pod_changed)

    def selector(self, owner: Deployment) -> selectors.Selector:
        return selectors.of(owner.spec.selector)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Wake a Deployment under Recreate when its last pod has gone. As upstream, one that has ended counts too."""
        if new or not old or not (parent := old.controlled_by):
            return
        replica_set = self.dependents.get(parent.name, old.metadata.namespace)
        for namespace, name in self.claimants(replica_set) if replica_set else ():
            deployment = self.objects.get(name, namespace)
            if deployment and deployment.spec.strategy.type == "Recreate":
                sets = self.dependents.owned_by(deployment.metadata.uid)
                if not any(self._pods.count_owned_by(each.metadata.uid) for each in sets):
                    self.queue.add(deployment.key)

    async def reconcile(self, deployment: Deployment) -> Requeue | None:
        found = Rollout.of(deployment, await self.claim(deployment))
        revision = int_annotation(deployment, ROLLBACK_TO)
        if revision is not None and not (deployment.is_terminating or deployment.spec.paused):
            await self._roll_back(found, revision)
            return None
        was_scaled = sizing.was_scaled(found)
        if deployment.is_terminating:
            rollout = counted = found
        elif deployment.spec.paused or was_scaled:
            # As upstream, the status shows the new sizes only at the next reconcile, which may fail.
            counted = await self._update_current(found)
            rollout = await self._resize(counted, sizing.rescaled(counted))
        else:
            rollout = counted = await self._advance(await self._update_current(found))
        is_set_new = bool(rollout.current) and not found.current
        status = present_status(counted, self.clock.now(), is_set_new=is_set_new, was_scaled=was_scaled)
        await self._report(rollout, status)
        has_ended = is_complete(rollout, status) and not self._waits_for_old_pods(rollout)
        if not deployment.is_terminating and (deployment.spec.paused or has_ended):
            for beyond_history_limit in rollout.beyond_history_limit():
                await self.client.delete(beyond_history_limit, if_unchanged=True)
        due = deadline(rollout, status)
        return Requeue(due) if due else None

    async def _roll_back(self, rollout: Rollout, revision: int) -> None:
        deployment, earlier = rollout.deployment, rollout.at_revision(revision)
        await self.client.patch_from(deployment, rollout.rolled_back(earlier))
        if earlier:
            self.events.note(deployment, "DeploymentRollback", f"Rolled back to {earlier.metadata.name}")
        else:
            self.events.warn(deployment, "DeploymentRollbackRevisionNotFound", "It has no such earlier revision")

    async def _report(self, rollout: Rollout, status: DeploymentStatus) -> None:
        deployment = rollout.deployment
        terminating = terminating_replicas(rollout.sets) if self._counts_terminating else None
        new = deployment.replace(status=status.replace(terminating_replicas=terminating))
        if rollout.current and (revision := rollout.current.metadata.annotations.get(REVISION)):
            new = new.with_metadata(annotations={**deployment.metadata.annotations, REVISION: revision})
        await self.client.patch_from(deployment, new, "status")

    async def _update_current(self, rollout: Rollout) -> Rollout:
        current = rollout.current
        return await self._write(rollout, current, rollout.as_current(current)) if current else rollout

    async def _advance(self, rollout: Rollout) -> Rollout:
        if self._waits_for_old_pods(rollout):
            return await self._resize(rollout, [(each, 0) for each in rollout.old if size(each)])
        if not rollout.current:
            return await self._create(rollout)
        return await self._resize(rollout, sizing.rolling(rollout))

    def _waits_for_old_pods(self, rollout: Rollout) -> bool:
        return rollout.deployment.spec.strategy.type == "Recreate" and any(map(self._has_pods, rollout.old))

    def _has_pods(self, replica_set: ReplicaSet) -> bool:
        status = replica_set.status
        pods = self._pods.owned_by(replica_set.metadata.uid)
        is_behind = status.observed_generation < replica_set.metadata.generation
        return is_behind or size(replica_set) > 0 or status.replicas > 0 or not all(map(has_finished, pods))

    async def _resize(self, rollout: Rollout, sizes: sizing.Sizes) -> Rollout:
        for replica_set, replicas in sizes:
            rollout = await self._write(rollout, replica_set, rollout.sized(replica_set, replicas))
            self._announce(rollout, replica_set, size(replica_set), replicas)
        return rollout

    async def _write(self, rollout: Rollout, old: ReplicaSet, new: ReplicaSet) -> Rollout:
        written = await self.client.patch_from(old, new)
        if written is old:
            return rollout
        return Rollout(rollout.deployment, [written if each is old else each for each in rollout.sets])

    async def _create(self, rollout: Rollout) -> Rollout:
        deployment = rollout.deployment
        wanted = rollout.new_set(sizing.size_of_current(rollout))
        try:
            made = await self.client.create(wanted)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                await self._count_collision(rollout, wanted)
            elif not any(cause.reason == "NamespaceTerminating" for cause in error.causes):
                message = f'Failed to create new replica set "{wanted.metadata.name}": {error}'
                self.events.warn(deployment, "ReplicaSetCreateError", message)
                status = refused(deployment, message, self.clock.now())
                await self.client.patch_from(deployment, deployment.replace(status=status), "status")
            raise
        self._announce(rollout, made, 0, size(made))
        return Rollout(deployment, [*rollout.sets, made])

    async def _count_collision(self, rollout: Rollout, wanted: ReplicaSet) -> None:
        """Raise `collisionCount` if another ReplicaSet has the name. The next try then hashes to a new name."""
        deployment = rollout.deployment
        holder = await self.client.get(ReplicaSet, wanted.metadata.name, wanted.metadata.namespace)
        if holder.controlled_by != wanted.controlled_by or not rollout.has_the_template(holder):
            status = deployment.status.replace(collision_count=(deployment.status.collision_count or 0) + 1)
            await self.client.patch_from(deployment, deployment.replace(status=status), "status")

    def _announce(self, rollout: Rollout, replica_set: ReplicaSet, before: int, after: int) -> None:
        if before != after:
            direction = "up" if after > before else "down"
            message = f"Scaled {direction} replica set {replica_set.metadata.name} from {before} to {after}"
            self.events.note(rollout.deployment, "ScalingReplicaSet", message)
