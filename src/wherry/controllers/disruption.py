"""Works out how many of a PodDisruptionBudget's pods may be evicted now."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from wherry.api import conditions, selectors
from wherry.api.counts import scaled
from wherry.api.errors import ApiError
from wherry.api.pods import is_active, is_ready
from wherry.api.types.apps import ReplicaSet
from wherry.api.types.core import Pod, PodCondition
from wherry.api.types.meta import Condition, OwnerReference
from wherry.api.types.objects import Key
from wherry.api.types.policy import PodDisruptionBudget, PodDisruptionBudgetStatus
from wherry.api.values import Time
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue, WorkQueue
from wherry.controllers.util.scales import ScaleClient

# A pod that is still there this long after its eviction was not deleted after all.
_DELETION_TIMEOUT = timedelta(minutes=2)


def granted_evictions(budget: PodDisruptionBudget, covered: Sequence[Pod]) -> dict[str, Time]:
    """Return the evictions that have been granted, and that the pods do not show yet."""
    granted = budget.status.disrupted_pods
    return {
        pod.metadata.name: since
        for pod in covered
        if (since := granted.get(pod.metadata.name))
        and not pod.is_terminating
        and (pod.metadata.creation_timestamp or since) <= since  # Otherwise it is a later pod of that name.
    }


def present_status(
    budget: PodDisruptionBudget, covered: Sequence[Pod], expected: int, leaving: Mapping[str, Time], now: datetime
) -> PodDisruptionBudgetStatus:
    spec = budget.spec
    if spec.max_unavailable is None:
        desired = scaled(spec.min_available, expected, round_up=True)
    else:
        desired = max(expected - scaled(spec.max_unavailable, expected, round_up=True), 0)
    healthy = sum(is_ready(pod) and not pod.is_terminating and pod.metadata.name not in leaving for pod in covered)
    status = budget.status.replace(
        observed_generation=budget.metadata.generation,
        disrupted_pods=leaving,
        current_healthy=healthy,
        desired_healthy=desired,
        expected_pods=expected,
    )
    allowed = max(healthy - desired, 0) if expected else 0
    return _allowing(status, allowed, now, "SufficientPods" if allowed else "InsufficientPods")


def _allowing(
    status: PodDisruptionBudgetStatus, allowed: int, now: datetime, reason: str, message: str = ""
) -> PodDisruptionBudgetStatus:
    condition = Condition(
        type="DisruptionAllowed",
        status=str(allowed > 0),
        reason=reason,
        message=message,
        observed_generation=status.observed_generation,
    )
    return status.replace(disruptions_allowed=allowed, conditions=conditions.put(status.conditions, condition, now))


def _selector(budget: PodDisruptionBudget) -> selectors.Selector:
    return selectors.of(budget.spec.selector)


class DisruptionController(Controller[PodDisruptionBudget]):
    name = "disruption-controller"
    event_source = "controllermanager"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PodDisruptionBudget)
        self._pods = self.lister(Pod)
        self._pods.on_change(self._pod_changed)
        self._replica_sets = self.lister(ReplicaSet)
        # As upstream, a new scale shows only once a pod changes.
        self._scales = ScaleClient(context, self.queue.add, follows_workloads=False)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Wake the budgets that select the pod now. As upstream, one that it has left waits for the next change."""
        if pod := new or old:
            for budget in self.objects.selecting(_selector, pod):
                self.queue.add(budget.key)

    def estimated_size(self, key: Key) -> int:
        budget = self.objects.get(key[1], key[0])
        return self._pods.most_selected(key[0], _selector(budget)) if budget else 0

    async def reconcile(self, budget: PodDisruptionBudget) -> Requeue | None:
        covered = self._pods.selected(budget.key[0], _selector(budget))
        now = self.clock.now()
        if not covered:
            self.events.note(budget, "NoPods", "No matching pods found")
        try:
            expected = await self._expected(budget, covered)
        except ApiError as error:
            self.events.warn(budget, "CalculateExpectedPodCountFailed", error.message)
            status = _allowing(budget.status, 0, now, "SyncFailed", error.message)
            await self.client.patch_from(budget, budget.replace(status=status), "status")
            if error.code == 404:  # Only a change to the pods or to their workload can mend that.
                return None
            raise
        granted = granted_evictions(budget, covered)
        leaving = {name: since for name, since in granted.items() if since + _DELETION_TIMEOUT > now}
        status = present_status(budget, covered, expected, leaving, now)
        await self.client.patch_from(budget, budget.replace(status=status), "status")
        for pod in covered:
            if pod.metadata.name in granted and pod.metadata.name not in leaving:
                self.events.warn(pod, "NotDeleted", f"Its eviction was granted by {budget.key[1]}, but never happened")
        return Requeue.at_first(*(since + _DELETION_TIMEOUT for since in leaving.values()))

    async def _expected(self, budget: PodDisruptionBudget, covered: Sequence[Pod]) -> int:
        """Return `expectedPods`. For a percentage or `maxUnavailable`, it is the scale of the pods' workloads."""
        spec = budget.spec
        if spec.max_unavailable is None and not isinstance(spec.min_available, str):
            return 0 if spec.min_available is None else len(covered)
        owners = dict.fromkeys(pod.controlled_by for pod in covered)
        if None in owners:
            message = "Some of its pods have no controller, and so are not expected: give minAvailable as a number"
            self.events.warn(budget, "UnmanagedPods", message)
        workloads = {each.uid: each for each in (self._workload(owner, budget.key[0]) for owner in owners if owner)}
        expected = 0
        for uid, workload in workloads.items():
            scale = await self._scales.read(budget.key, workload)
            if scale.metadata.uid != uid:
                raise ApiError(404, f"the {workload.kind} {workload.name} that made some of its pods is gone")
            expected += scale.spec.replicas
        return expected

    def _workload(self, owner: OwnerReference, namespace: str) -> OwnerReference:
        replica_set = self._replica_sets.get(owner.name, namespace)
        parent = replica_set.controlled_by if replica_set and replica_set.metadata.uid == owner.uid else None
        return parent if parent and parent.kind == "Deployment" else owner


def _target_until(pod: Pod | None) -> datetime | None:
    target = conditions.find(pod.status.conditions, "DisruptionTarget") if pod and is_active(pod) else None
    if not target or target.status != "True" or target.reason == "TerminationByKubelet":
        return None
    return target.last_transition_time + _DELETION_TIMEOUT if target.last_transition_time else None


class StaleDisruptionController:
    """Resets the `DisruptionTarget` condition of a pod that was not deleted after all."""

    name = DisruptionController.name

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pods = context.informers[Pod]
        self._queue = WorkQueue(context.tasks, self.name, self._reset_condition)
        self._pods.on_change(self._changed)

    def _changed(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and (due := _target_until(pod)):
            self._queue.add_at(pod.key, due)

    async def _reset_condition(self, key: Key) -> Requeue | None:
        pod = self._pods.get(key[1], key[0])
        now = self._context.clock.now()
        if not (due := _target_until(pod)) or not pod or due > now:
            return Requeue.at_first(due)
        withdrawn = PodCondition(type="DisruptionTarget", status="False", observed_generation=pod.metadata.generation)
        updated = conditions.put(pod.status.conditions, withdrawn, now)
        await self._context.client.patch_from(pod, pod.replace(status=pod.status.replace(conditions=updated)), "status")
        return None
