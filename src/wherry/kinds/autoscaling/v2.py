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
from wherry.kinds.kind import Kind
from wherry.kinds.shaping import changed, dropped, in_turn, shape
from wherry.kinds.status import STATUS, clear_status, keep_status, status_part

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


_default_behavior = in_turn(
    shape(HorizontalPodAutoscalerBehavior, scale_up=HPAScalingRules(), scale_down=HPAScalingRules()),
    shape(
        HorizontalPodAutoscalerBehavior,
        scale_up=shape(
            HPAScalingRules,
            stabilization_window_seconds=0,
            select_policy="Max",
            policies=(_FOUR_PODS, _ALL_AT_ONCE),
        ),
        scale_down=shape(HPAScalingRules, select_policy="Max", policies=(_ALL_AT_ONCE,)),
    ),
)
default_scaling = shape(HorizontalPodAutoscalerSpec, metrics=(cpu_metric(80),), behavior=_default_behavior)
_default_spec = in_turn(shape(HorizontalPodAutoscalerSpec, min_replicas=1), default_scaling)
_no_tolerance = shape(HPAScalingRules, tolerance=dropped)
_without_gated = shape(
    HorizontalPodAutoscaler,
    spec=shape(
        HorizontalPodAutoscalerSpec,
        behavior=shape(HorizontalPodAutoscalerBehavior, scale_up=_no_tolerance, scale_down=_no_tolerance),
    ),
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
    prepare_create=lambda new, _: clear_status(_without_gated(new)),
    prepare_update=lambda new, old, _: keep_status(_without_gated(new), old),
    update_checks_prefix=False,
    validate=validation.validate,
    unowned=STATUS,
    parts=(status_part(validation.validate_status),),
    columns=table.COLUMNS,
)
