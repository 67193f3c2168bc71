"""The columns of a HorizontalPodAutoscaler."""

from itertools import zip_longest

from wherry.api.types.autoscaling import HorizontalPodAutoscaler, MetricSpec, MetricStatus, MetricValueStatus
from wherry.kinds.autoscaling.validation import SOURCES
from wherry.kinds.columns import AGE, NONE
from wherry.kinds.kind import Column

_SHOWN = 2


def _progress(metric: MetricSpec, status: MetricStatus | None) -> str:
    attribute = SOURCES[metric.type][0]
    source, measured = getattr(metric, attribute), getattr(status, attribute, None)
    target, current = source.target, measured.current if measured else MetricValueStatus()
    is_resource = metric.type.endswith("Resource")
    if target.average_value is not None:
        now, wanted = current.average_value, target.average_value
        unit, remark = "", " (avg)" if metric.type in ("Object", "External") else ""
    elif is_resource:
        now = current.average_utilization
        wanted = target.average_utilization
        unit = "%"
        remark = ""
    else:
        now = current.value
        wanted = target.value
        unit = ""
        remark = ""
    progress = f"{'<unknown>' if now is None else f'{now}{unit}'}/{wanted}{unit}{remark}"
    return f"{source.name}: {progress}" if is_resource else progress


def _targets(autoscaler: HorizontalPodAutoscaler) -> str:
    metrics = autoscaler.spec.metrics
    shown = metrics[:_SHOWN]
    pairs = zip_longest(shown, autoscaler.status.current_metrics[: len(shown)])
    more = f" + {len(metrics) - _SHOWN} more..." if len(metrics) > _SHOWN else ""
    return ", ".join(_progress(metric, status) for metric, status in pairs) + more or NONE


COLUMNS: tuple[Column[HorizontalPodAutoscaler], ...] = (
    Column("Reference", lambda hpa: f"{hpa.spec.scale_target_ref.kind}/{hpa.spec.scale_target_ref.name}"),
    Column("Targets", _targets),
    Column("MinPods", lambda hpa: str(hpa.spec.min_replicas)),
    Column("MaxPods", lambda hpa: hpa.spec.max_replicas),
    Column("Replicas", lambda hpa: hpa.status.current_replicas),
    AGE,
)
