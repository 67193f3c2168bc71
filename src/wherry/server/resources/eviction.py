"""Eviction: deletes a pod, unless a disruption budget forbids it."""

from functools import partial
from typing import cast

from wherry.api import conditions, errors, selectors
from wherry.api.causes import Cause
from wherry.api.errors import ApiError
from wherry.api.pods import disrupted, is_active, is_ready
from wherry.api.types.core import Pod
from wherry.api.types.meta import Condition, DeleteOptions, StatusDetails
from wherry.api.types.objects import resource_of
from wherry.api.types.policy import Eviction, PodDisruptionBudget
from wherry.api.values import Time
from wherry.frozen import replace
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.registry import Action
from wherry.server.resources.actions import admitted, success
from wherry.server.rest import deletion

_MOST_UNCONFIRMED = 2000


def install(server: ApiServer) -> None:
    server.registry[Pod].actions["eviction"] = Action(Eviction, partial(_evict, server))


async def _evict(server: ApiServer, call: Call) -> Outcome:
    eviction = cast(Eviction, await admitted(server, call))
    options = eviction.delete_options or DeleteOptions()
    dry_run, pods = call.request.dry_run or bool(options.dry_run), server.registry[Pod]
    entry = await server.pipeline.read(pods, eviction.key)
    if not entry:
        raise errors.not_found(resource_of(Pod), eviction.metadata.name)
    pod = await pods.object_of(entry)
    deletion.check_options(options)
    deletion.check_preconditions(pod, pods.kind, options)
    if budget := _budget_to_charge(server, pod):
        charge = partial(_charged, pod=pod, now=Time.of(server.clock.now()))
        await server.pipeline.amend(server.registry[PodDisruptionBudget], budget.key, charge, call, dry_run=dry_run)
    reason, message = "EvictionByEvictionAPI", "Eviction API: evicting"
    mark = partial(disrupted, reason=reason, message=message, now=server.clock.now(), with_generation=False)
    await server.pipeline.amend(pods, pod.key, mark, call, dry_run=dry_run)
    if options.preconditions:  # The mark has just changed the version that was checked above.
        options = options.replace(preconditions=options.preconditions.replace(resource_version=None))
    request = replace(call.request, verb="delete", subresource="", body=None, deletion=options)
    await deletion.delete(server.pipeline, replace(call, request=request), pods, is_admitted=True)
    return success()


def _budget_to_charge(server: ApiServer, pod: Pod) -> PodDisruptionBudget | None:
    """Return the budget that an eviction uses up. An unready pod is free while enough others are healthy."""
    if not is_active(pod) or pod.status.phase == "Pending":
        return None
    budgets = server.registry.peek_all(PodDisruptionBudget, pod.metadata.namespace)
    budgets = [budget for budget in budgets if selectors.of(budget.spec.selector).matches(pod.metadata.labels)]
    if len(budgets) > 1:
        raise ApiError(500, "this pod has more than one PodDisruptionBudget, so it cannot be evicted", reason="")
    for budget in budgets:
        has_enough = budget.status.current_healthy >= budget.status.desired_healthy > 0
        if is_ready(pod) or not (has_enough or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"):
            return budget
    return None


def _charged(budget: PodDisruptionBudget, pod: Pod, now: Time) -> PodDisruptionBudget:
    status, name = budget.status, budget.metadata.name
    if status.observed_generation < budget.metadata.generation:
        raise _blocked(f"The disruption budget {name} is still being processed by the server.", retry_after=10)
    if len(status.disrupted_pods) > _MOST_UNCONFIRMED:
        raise errors.forbidden(resource_of(PodDisruptionBudget), name, "too many evictions await its controller")
    if status.disruptions_allowed <= 0:
        needs = f"needs {status.desired_healthy} healthy pods and has {status.current_healthy} currently"
        raise _blocked(f"The disruption budget {name} {needs}")
    status = status.replace(
        disruptions_allowed=status.disruptions_allowed - 1,
        disrupted_pods={**status.disrupted_pods, pod.metadata.name: now},
    )
    if not status.disruptions_allowed:
        spent = Condition(
            type="DisruptionAllowed",
            status="False",
            reason="InsufficientPods",
            observed_generation=status.observed_generation,
        )
        status = status.replace(conditions=conditions.put(status.conditions, spent, now))
    return budget.replace(status=status)


def _blocked(why: str, retry_after: int = 0) -> ApiError:
    details = StatusDetails(causes=(Cause(reason="DisruptionBudget", message=why),), retry_after_seconds=retry_after)
    return ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget.", details=details)
