"""Explains why a PodDisruptionBudget, a ResourceQuota or an autoscaler holds things back."""

from collections.abc import Iterator

from wherry.api import conditions, selectors
from wherry.api.pods import is_active
from wherry.api.types.apiregistration import APIService
from wherry.api.types.autoscaling import HorizontalPodAutoscaler
from wherry.api.types.core import Pod, ResourceQuota
from wherry.api.types.objects import Object
from wherry.api.types.policy import PodDisruptionBudget
from wherry.explain.causes import pods
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import counted, joined, listed

_METRICS_APIS = {
    "Resource": "v1beta1.metrics.k8s.io",
    "ContainerResource": "v1beta1.metrics.k8s.io",
    "External": "v1beta1.external.metrics.k8s.io",
    "Pods": "v1beta2.custom.metrics.k8s.io",
    "Object": "v1beta2.custom.metrics.k8s.io",
}


async def budget(inquiry: Inquiry, budget: PodDisruptionBudget) -> Explanation:
    spec = budget.spec
    status = budget.status
    labels = selectors.spell(budget.spec.selector)
    if status.disruptions_allowed:
        return healthy(budget, f"it allows {counted(status.disruptions_allowed, 'eviction')}")
    covered = await inquiry.list(Pod, budget.key[0], labels=labels) if spec.selector else ()
    if covered is not None and not covered:
        state = f"protects nothing: its selector {labels or '(none)'} matches no pod"
        return trouble(budget, "SelectorMatchesNothing", state, "Correct the selector, or the pods' labels")
    verdict = conditions.find(status.conditions, "DisruptionAllowed")
    if verdict and verdict.reason == "SyncFailed":
        return trouble(
            budget, verdict.reason, f"blocks all evictions: {verdict.message}", "Give minAvailable as a number"
        )
    rule = (
        f"maxUnavailable {spec.max_unavailable}" if spec.min_available is None else f"minAvailable {spec.min_available}"
    )
    figures = f"{rule} needs {counted(status.desired_healthy, 'healthy pod')}, and it has {status.current_healthy}"
    causes = await inquiry.faults(filter(is_active, covered or ()), pods.group_key)
    state = f"allows no disruptions, so it blocks evictions and drains: {figures}"
    return trouble(budget, "NoDisruptionsAllowed", state, "Run more replicas, or loosen the budget", causes=causes)


async def quota(inquiry: Inquiry, quota: ResourceQuota) -> Explanation:
    hard, used = quota.status.hard, quota.status.used
    figures = {name: f"{name} {used[name]} of {hard[name]}" for name in sorted(hard) if name in used}
    if spent := [text for name, text in figures.items() if hard[name] and used[name] >= hard[name]]:
        return trouble(
            quota, "QuotaUsedUp", f"is used up: {listed(spent)}", "Raise it, or delete something that it counts"
        )
    return healthy(quota, joined("it has room", listed(figures.values())))


async def autoscaler(inquiry: Inquiry, scaler: HorizontalPodAutoscaler) -> Explanation:
    spec, status, namespace = scaler.spec, scaler.status, scaler.metadata.namespace
    named = spec.scale_target_ref
    resource = await inquiry.resource(named.api_version, named.kind)
    if resource and (
        missing := await inquiry.absence(resource, named.name, namespace, "Create it, or correct scaleTargetRef")
    ):
        return trouble(scaler, "FailedGetScale", "has nothing to scale", causes=[missing])
    target = await inquiry.find(resource, named.name, namespace) if resource else None
    blocked = [each for each in status.conditions if each.type != "ScalingLimited" and each.status == "False"]
    if blocked and blocked[0].reason == "ScalingDisabled":
        return trouble(scaler, "ScalingDisabled", "is off, because its target has 0 replicas", "Scale the target to 1")
    causes: list[Explanation | None] = [*_without_requests(scaler, target)] if target else []
    if blocked and blocked[0].type == "ScalingActive":
        remedy = "Install what serves these metrics (for CPU and memory, a metrics server)"
        causes += [await inquiry.follow(APIService, _METRICS_APIS[each.type], remedy=remedy) for each in spec.metrics]
        causes = causes if any(causes) else [await inquiry.fault(target)]
    if blocked:
        state = joined(f"cannot scale ({blocked[0].reason})", blocked[0].message)
        remedy = (
            "Check that its pods report the metric" if blocked[0].type == "ScalingActive" else "Correct scaleTargetRef"
        )
        return trouble(scaler, blocked[0].reason, state, remedy, causes=causes)
    if causes:
        return trouble(scaler, "MissingRequest", "cannot work out a utilization", causes=causes)
    if any(each.reason == "TooManyReplicas" and each.status == "True" for each in status.conditions):
        return trouble(
            scaler, "AtMaximum", f"wants more than its maxReplicas of {spec.max_replicas}", "Raise maxReplicas"
        )
    return healthy(scaler, f"it wants {counted(status.desired_replicas, 'replica')}, of at most {spec.max_replicas}")


def _without_requests(scaler: HorizontalPodAutoscaler, target: Object) -> Iterator[Explanation]:
    template = getattr(getattr(target, "spec", None), "template", None)
    for metric in scaler.spec.metrics if template and not template.spec.resources else ():
        source = metric.resource or metric.container_resource
        if template and source and source.target.average_utilization is not None:
            only = metric.container_resource.container if metric.container_resource else ""
            for container in template.spec.containers:
                stated = {*container.resources.requests, *container.resources.limits}
                if only in ("", container.name) and source.name not in stated:
                    state = f"has no {source.name} request in container {container.name}"
                    remedy = f"Set resources.requests.{source.name}: a utilization is a share of it"
                    yield trouble(target, "MissingRequest", state, remedy)
