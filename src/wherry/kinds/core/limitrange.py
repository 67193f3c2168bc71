"""LimitRange: the least, the most and the usual amounts that containers, pods and claims of a namespace may ask for."""

import uuid
from collections.abc import Mapping

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.quantity import Quantity
from wherry.api.types.core import LimitRange, LimitRangeItem, LimitRangeSpec
from wherry.kinds import metadata
from wherry.kinds.defaulting import changed, compose, defaults_for, each, rounded
from wherry.kinds.kind import Kind
from wherry.kinds.podspec import resources
from wherry.kinds.rules import Causes, distinct, indexed, text

_LIMITS = FieldPath("spec.limits")
_ONE = Quantity.of(1)
# A lower amount, a higher one, and which of them is blamed if they are the other way round.
_ORDER = (
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
)


def _default_item(item: LimitRangeItem) -> LimitRangeItem:
    if item.type != "Container":
        return item
    limits = {**item.max, **item.default}
    return changed(item, default=limits, default_request={**item.min, **limits, **item.default_request})


_round = defaults_for(
    LimitRangeItem, **dict.fromkeys(("max", "min", "default", "default_request", "max_limit_request_ratio"), rounded)
)


def prepare_create(limits: LimitRange, _: object) -> LimitRange:
    """Name a LimitRange that has no name, which only this kind allows."""
    meta = limits.metadata
    return limits if meta.name else limits.with_metadata(name=str(uuid.uuid5(uuid.NAMESPACE_OID, meta.uid)))


def _type(name: str) -> str | None:
    if "/" not in name and name not in ("Container", "Pod", "PersistentVolumeClaim"):
        return "must be Container, Pod, PersistentVolumeClaim, or a name with a domain"
    return names.qualified_name(name)


def _item(item: LimitRangeItem, at: FieldPath) -> Causes:
    yield from text(item.type, _type, at / "type")
    bounds = {"max": item.max, "min": item.min, "maxLimitRequestRatio": item.max_limit_request_ratio}
    for field, amounts in (("default", item.default), ("defaultRequest", item.default_request)):
        if item.type != "Pod":
            bounds[field] = amounts
        elif amounts:
            yield (at / field).forbidden("only containers have defaults, not a Pod")
    if item.type == "PersistentVolumeClaim" and "storage" not in item.min and "storage" not in item.max:
        yield (at / "limits").required("set min.storage or max.storage")
    name_rule = resources.container_resource_name if item.type in ("Container", "Pod") else resources.resource_name
    by_resource: dict[str, dict[str, Quantity]] = {}
    for field, amounts in bounds.items():
        for name, amount in amounts.items():
            yield from name_rule(name, (at / field)[name])
            by_resource.setdefault(name, {})[field] = amount
    for name, amounts in by_resource.items():
        yield from _bounds(name, amounts, at)


def _bounds(name: str, amounts: Mapping[str, Quantity], at: FieldPath) -> Causes:
    for lower, higher, blamed in _ORDER:
        if lower in amounts and higher in amounts and amounts[lower] > amounts[higher]:
            why = f"{lower} value {amounts[lower]} is greater than {higher} value {amounts[higher]}"
            yield (at / blamed)[name].invalid(why, amounts[blamed])
    if (ratio := amounts.get("maxLimitRequestRatio")) is not None:
        least = amounts.get("min")
        most = amounts.get("max")
        here = (at / "maxLimitRequestRatio")[name]
        if ratio < _ONE:
            yield here.invalid("must be at least 1", ratio)
        elif least and most is not None and float(ratio) > most.nanos / least.nanos:
            yield here.invalid(f"must be no more than max / min, which is {most} / {least}", ratio)
    limit, request = amounts.get("default"), amounts.get("defaultRequest")
    if None not in (limit, request) and limit != request and not resources.can_overcommit(name):
        yield (at / "defaultRequest")[name].invalid(
            f"must equal the default of {limit}: it cannot be overcommitted", request
        )


def validate(limits: LimitRange) -> Causes:
    yield from metadata.strict_finalizers(limits)
    yield from distinct((item.type for item in limits.spec.limits), _LIMITS, "type")
    for item, at in indexed(limits.spec.limits, _LIMITS):
        yield from _item(item, at)


KIND = Kind(
    LimitRange,
    short_names=("limits",),
    default=defaults_for(LimitRange, spec=defaults_for(LimitRangeSpec, limits=each(compose(_default_item, _round)))),
    prepare_create=prepare_create,
    validate=validate,
    update_creates=True,
)
