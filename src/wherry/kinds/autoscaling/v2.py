"""HorizontalPodAutoscaler: sets the replicas of a workload from metrics."""

from collections.abc import Mapping

from wherry.api.types.autoscaling import (
    HorizontalPodAutoscaler,
    HorizontalPodAutoscalerBehavior,
    HorizontalPodAutoscalerSpec,
    HPAScalingPolicy,
    HPAScalingRules,
    MetricSpec,
    MetricTarget,
    ResourceMetricSource,
)
from wherry.kinds.autoscaling import table, validation
from wherry.kinds.defaulting import changed, compose, defaults_for
from wherry.kinds.kind import Kind
from wherry.kinds.status import STATUS, clear_status, keep_status, status_subresource

# Version 1 shows under these what it has no fields for. They are never stored.
METRICS, CURRENT_METRICS, CONDITIONS, BEHAVIOR = CARRIERS = tuple(
    f"autoscaling.alpha.kubernetes.io/{name}" for name in ("metrics", "current-metrics", "conditions", "behavior")
)
_ALL_AT_ONCE = HPAScalingPolicy(type="Percent", value=100, period_seconds=15)
_FOUR_PODS = HPAScalingPolicy(type="Pods", value=4, period_seconds=15)


def cpu_metric(percent: int) -> MetricSpec:
    target = MetricTarget(type="Utilization", average_utilization=percent)
    return MetricSpec(type="Resource", resource=ResourceMetricSource(name="cpu", target=target))


def without_carriers(annotations: Mapping[str, str]) -> Mapping[str, str]:
    return {key: value for key, value in annotations.items() if key not in CARRIERS}


_default_behavior = compose(
    defaults_for(HorizontalPodAutoscalerBehavior, scale_up=HPAScalingRules(), scale_down=HPAScalingRules()),
    defaults_for(
        HorizontalPodAutoscalerBehavior,
        scale_up=defaults_for(
            HPAScalingRules,
            stabilization_window_seconds=0,
            select_policy="Max",
            policies=(_FOUR_PODS, _ALL_AT_ONCE),
        ),
        scale_down=defaults_for(HPAScalingRules, select_policy="Max", policies=(_ALL_AT_ONCE,)),
    ),
)
default_metrics = defaults_for(HorizontalPodAutoscalerSpec, metrics=(cpu_metric(80),))
_default_spec = compose(
    defaults_for(HorizontalPodAutoscalerSpec, min_replicas=1, behavior=_default_behavior), default_metrics
)


def default(autoscaler: HorizontalPodAutoscaler) -> HorizontalPodAutoscaler:
    meta = changed(autoscaler.metadata, annotations=without_carriers(autoscaler.metadata.annotations))
    return changed(autoscaler, metadata=meta, spec=_default_spec(autoscaler.spec))


KIND = Kind(
    HorizontalPodAutoscaler,
    short_names=("hpa",),
    categories=("all",),
    default=default,
    undefaulted_if_empty=tuple(("spec", "behavior", direction, "policies") for direction in ("scaleUp", "scaleDown")),
    prepare_create=clear_status,
    prepare_update=keep_status,
    update_checks_prefix=False,
    validate=validation.validate,
    reset_fields=STATUS,
    subresources=(status_subresource(validation.validate_status),),
    columns=table.COLUMNS,
)
