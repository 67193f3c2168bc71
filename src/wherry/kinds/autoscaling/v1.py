"""HorizontalPodAutoscaler in version 1, which has a field for a CPU target and carries the rest in annotations."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.level import ApiLevel
from wherry.api.quantity import Quantity
from wherry.api.types import autoscaling as newer
from wherry.api.types import autoscaling_v1 as older
from wherry.api.types.objects import resource_of
from wherry.api.values import Json, Struct
from wherry.kinds.autoscaling import table, v2, validation
from wherry.kinds.columns import through
from wherry.kinds.defaulting import defaults_for, each
from wherry.kinds.kind import Conversion, Kind, Subresource
from wherry.kinds.status import SPEC, STATUS, keep_spec

S = TypeVar("S", bound=Struct)
Places = dict[str, dict[str, str]]

_NAMED = {"metricName": "metric.name", "selector": "metric.selector"}
_EXTERNAL = {"metricName": "metric.name", "metricSelector": "metric.selector"}


def _places(side: str) -> Places:
    """Map the fields of each metric source in version 1 to their paths in version 2."""
    value, average = {f"{side}Value": f"{side}.value"}, {f"{side}AverageValue": f"{side}.averageValue"}
    resource = {"name": "name", f"{side}AverageUtilization": f"{side}.averageUtilization", **average}
    return {
        "object": {"target": "describedObject", **_NAMED, **value, "averageValue": f"{side}.averageValue"},
        "pods": _NAMED | average,
        "resource": resource,
        "containerResource": resource | {"container": "container"},
        "external": _EXTERNAL | value | average,
    }


_TARGETS, _CURRENT = _places("target"), _places("current")


def _flattened(metric: Struct, places: Places) -> Json:
    plain = json.to_plain(metric)
    for source in places.keys() & plain.keys():
        nested, plain[source] = plain[source], {}
        for field, place in places[source].items():
            outer, _, inner = place.partition(".")
            if (value := nested.get(outer, {}).get(inner) if inner else nested.get(outer)) is not None:
                plain[source][field] = value
    return plain


def _nested(metric: Struct, places: Places) -> Json:
    plain = json.to_plain(metric)
    for source in places.keys() & plain.keys():
        flat = plain[source]
        nested: dict[str, Json] = {}
        for field in flat:
            outer, _, inner = places[source][field].partition(".")
            nested[outer] = nested.get(outer, {}) | {inner: flat[field]} if inner else flat[field]
        if places is _TARGETS:
            target = nested.setdefault("target", {})
            target["type"] = _target_type(source, target)
        plain[source] = nested
    return plain


def _target_type(source: str, target: dict[str, Json]) -> str:
    if "averageUtilization" in target:
        return "Utilization"
    is_total = "averageValue" not in target if source == "object" else "value" in target
    return "Value" if is_total else "AverageValue"


def _with_keys(value: Json, respell: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {respell(key): _with_keys(item, respell) for key, item in value.items()}
    return [_with_keys(item, respell) for item in value] if isinstance(value, list) else value


def _spell_behavior(behavior: newer.HorizontalPodAutoscalerBehavior) -> msgspec.Raw:
    """Encode the behavior annotation, with capitalized keys in field order, and null for what is not set."""
    blank = dict.fromkeys(newer.HPAScalingRules.__struct_encode_fields__)
    plain = {direction: blank | rules for direction, rules in json.to_plain(behavior).items()}
    return msgspec.Raw(msgspec.json.encode(_with_keys(plain, lambda key: key[:1].upper() + key[1:])))


def _read_list(annotation: str | None, of: type[S]) -> list[S]:
    """Read a list from an annotation. One that cannot be read counts as absent."""
    try:
        items = json.parse(annotation.encode()) if annotation else None
        return [json.from_plain(item, of) for item in items] if isinstance(items, list) else []
    except ApiError:
        return []


def _read_behavior(annotation: str | None) -> newer.HorizontalPodAutoscalerBehavior | None:
    try:
        plain = _with_keys(json.parse((annotation or "{}").encode()), lambda key: key[:1].lower() + key[1:])
        behavior = json.from_plain(plain, newer.HorizontalPodAutoscalerBehavior)
    except ApiError:
        return None
    return behavior if behavior.scale_up or behavior.scale_down else None


def _recast(struct: Struct, of: type[S], **fields: Any) -> S:
    shared = {name: getattr(struct, name) for name in of.__struct_fields__ if name in struct.__struct_fields__}
    return of(**shared | fields)


def to_v2(autoscaler: older.HorizontalPodAutoscaler) -> newer.HorizontalPodAutoscaler:
    spec, status, carried = autoscaler.spec, autoscaler.status, autoscaler.metadata.annotations.get
    metrics = [
        json.from_plain(_nested(metric, _TARGETS), newer.MetricSpec)
        for metric in _read_list(carried(v2.METRICS), older.MetricSpec)
    ]
    if spec.target_cpu_utilization_percentage is not None:
        metrics.append(v2.cpu_metric(spec.target_cpu_utilization_percentage))
    current = [
        json.from_plain(_nested(metric, _CURRENT), newer.MetricStatus)
        for metric in _read_list(carried(v2.CURRENT_METRICS), older.MetricStatus)
    ]
    if not current and (percent := status.current_cpu_utilization_percentage) is not None:
        cpu = newer.ResourceMetricStatus(name="cpu", current=newer.MetricValueStatus(average_utilization=percent))
        current = [newer.MetricStatus(type="Resource", resource=cpu)]
    return newer.HorizontalPodAutoscaler(
        metadata=autoscaler.metadata.replace(annotations=v2.without_carriers(autoscaler.metadata.annotations)),
        spec=v2.default_metrics(
            _recast(
                spec,
                newer.HorizontalPodAutoscalerSpec,
                scale_target_ref=_recast(spec.scale_target_ref, newer.CrossVersionObjectReference),
                metrics=tuple(metrics),
                behavior=_read_behavior(carried(v2.BEHAVIOR)),
            )
        ),
        status=_recast(
            status,
            newer.HorizontalPodAutoscalerStatus,
            current_metrics=tuple(current),
            conditions=tuple(_read_list(carried(v2.CONDITIONS), newer.HorizontalPodAutoscalerCondition)),
        ),
    )


def _cpu_percent(metric: newer.MetricSpec | newer.MetricStatus) -> int | None:
    source = metric.resource
    if metric.type != "Resource" or not source or source.name != "cpu":
        return None
    return (source.target if isinstance(source, newer.ResourceMetricSource) else source.current).average_utilization


def _cpu_percents(metrics: Iterable[newer.MetricSpec | newer.MetricStatus]) -> list[int]:
    return [percent for percent in map(_cpu_percent, metrics) if percent is not None]


def from_v2(autoscaler: newer.HorizontalPodAutoscaler) -> older.HorizontalPodAutoscaler:
    spec, status = autoscaler.spec, autoscaler.status
    others = [metric for metric in spec.metrics if _cpu_percent(metric) is None]
    carried = {
        v2.METRICS: [json.from_plain(_flattened(metric, _TARGETS), older.MetricSpec) for metric in others],
        v2.CURRENT_METRICS: [
            json.from_plain(_flattened(metric, _CURRENT), older.MetricStatus) for metric in status.current_metrics
        ],
        v2.BEHAVIOR: spec.behavior and _spell_behavior(spec.behavior),
        v2.CONDITIONS: status.conditions,
    }
    annotations = {key: json.encode(value).decode() for key, value in carried.items() if value}
    return older.HorizontalPodAutoscaler(
        metadata=autoscaler.metadata.replace(annotations={**autoscaler.metadata.annotations, **annotations}),
        spec=_recast(
            spec,
            older.HorizontalPodAutoscalerSpec,
            scale_target_ref=_recast(spec.scale_target_ref, older.CrossVersionObjectReference),
            target_cpu_utilization_percentage=next(iter(_cpu_percents(spec.metrics)), None),
        ),
        status=_recast(
            status,
            older.HorizontalPodAutoscalerStatus,
            current_cpu_utilization_percentage=next(reversed(_cpu_percents(status.current_metrics)), None),
        ),
    )


def _without_filler(metric: newer.MetricSpec) -> newer.MetricSpec:
    """Drop the zero that stands beside an average target only because version 1 requires a `targetValue`."""
    source = metric.object
    if not source or source.target.average_value is None or source.target.value != Quantity():
        return metric
    return metric.replace(object=source.replace(target=source.target.replace(value=None)))


_without_fillers = defaults_for(
    newer.HorizontalPodAutoscaler, spec=defaults_for(newer.HorizontalPodAutoscalerSpec, metrics=each(_without_filler))
)


def kind(level: ApiLevel) -> Kind[older.HorizontalPodAutoscaler]:
    def stored(autoscaler: older.HorizontalPodAutoscaler) -> newer.HorizontalPodAutoscaler:
        converted = to_v2(autoscaler)
        return _without_fillers(converted) if level.minor >= 36 else converted

    def served(autoscaler: newer.HorizontalPodAutoscaler) -> older.HorizontalPodAutoscaler:
        return resource_of(older.HorizontalPodAutoscaler).stamp(from_v2(autoscaler))

    def as_v2(prepare: Callable[..., newer.HorizontalPodAutoscaler]) -> Callable[..., older.HorizontalPodAutoscaler]:
        """Run a preparation in version 2, since version 1's annotations mix parts of the spec and the status."""

        def prepared(*arguments: Any) -> older.HorizontalPodAutoscaler:
            *objects, context = arguments
            return served(prepare(*map(stored, objects), context))

        return prepared

    return Kind(
        older.HorizontalPodAutoscaler,
        short_names=v2.KIND.short_names,
        categories=v2.KIND.categories,
        default=lambda autoscaler: served(v2.default(stored(autoscaler))),
        prepare_create=as_v2(v2.KIND.prepare_create),
        prepare_update=as_v2(v2.KIND.prepare_update),
        update_checks_prefix=False,
        validate=lambda autoscaler: validation.validate(stored(autoscaler)),
        reset_fields=STATUS,
        subresources=(
            Subresource(
                "status",
                prepare=as_v2(keep_spec),
                validate=lambda new, old: validation.validate_status(stored(new), stored(old)),
                reset_fields=SPEC,
            ),
        ),
        conversion=Conversion(resource_of(newer.HorizontalPodAutoscaler), stored, from_v2),
        columns=through(stored, table.COLUMNS),
    )
