"""What a ResourceClaim, or a template for one, asks for."""

from collections.abc import Collection, Sequence

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.resource import (
    DeviceClaim,
    DeviceRequest,
    DeviceSubRequest,
    DeviceToleration,
    ExactDeviceRequest,
    ResourceClaimSpec,
)
from wherry.kinds.defaulting import Defaulter, changed, defaults_for, each
from wherry.kinds.resource import devices
from wherry.kinds.rules import Causes, at_most, distinct, indexed, one_of, optional_text, positive, required_text, text

Wish = ExactDeviceRequest | DeviceSubRequest

default_tolerations = each(defaults_for(DeviceToleration, operator="Equal"))


def _each_wish(defaulter: Defaulter) -> Defaulter:
    request = defaults_for(DeviceRequest, exactly=defaulter, first_available=each(defaulter))
    return defaults_for(ResourceClaimSpec, devices=defaults_for(DeviceClaim, requests=each(request)))


def _default_wish(wish: Wish) -> Wish:
    mode = wish.allocation_mode or "ExactCount"
    count = wish.count or int(mode == "ExactCount")
    return changed(wish, allocation_mode=mode, count=count, tolerations=default_tolerations(wish.tolerations))


default = _each_wish(_default_wish)
# Kubernetes 1.34 keeps tolerations and distinctAttribute, though their gates are off too.
without_gated = _each_wish(lambda wish: changed(wish, capacity=None))


def names_in(spec: ResourceClaimSpec) -> set[str]:
    """Return the names of a claim's requests. An alternative is named `request/alternative`."""
    requests = spec.devices.requests
    alternatives = (f"{request.name}/{one.name}" for request in requests for one in request.first_available)
    return {*(request.name for request in requests), *alternatives}


def reference(name: str, known: Collection[str], at: FieldPath) -> Causes:
    if name not in known or name.count("/") > 1 or any(map(names.dns_label, name.split("/"))):
        yield at.invalid("must name a request of the claim, or an alternative as in request/alternative", name)


def references(listed: Sequence[str], known: Collection[str], at: FieldPath) -> Causes:
    yield from at_most(listed, devices.MOST, at)
    yield from distinct(listed, at)
    for name, here in indexed(listed, at):
        yield from reference(name, known, here)


def _toleration(toleration: DeviceToleration, at: FieldPath) -> Causes:
    yield from optional_text(toleration.key, names.qualified_name, at / "key")
    yield from one_of(toleration.operator, ("Equal", "Exists"), at / "operator")
    if toleration.operator == "Equal":
        yield from text(toleration.value, names.label_value, at / "value")
    elif toleration.operator == "Exists" and toleration.value:
        yield (at / "value").invalid("must be empty when operator is Exists", toleration.value)
    yield from one_of(toleration.effect or None, ("NoExecute", "NoSchedule"), at / "effect")


def _wish(wish: Wish, at: FieldPath) -> Causes:
    for toleration, here in indexed(wish.tolerations, at / "tolerations"):
        yield from _toleration(toleration, here)
    yield from required_text(wish.device_class_name, names.dns_subdomain, at / "deviceClassName")
    yield from devices.selectors(wish.selectors, at / "selectors")
    yield from one_of(wish.allocation_mode, ("All", "ExactCount"), at / "allocationMode")
    if wish.allocation_mode == "ExactCount":
        yield from positive(wish.count, at / "count")
    elif wish.allocation_mode == "All" and wish.count:
        yield (at / "count").invalid("may not be set when allocationMode is All", wish.count)


def _request(request: DeviceRequest, at: FieldPath) -> Causes:
    yield from text(request.name, names.dns_label, at / "name")
    alternatives, advice = request.first_available, "set exactly one of exactly and firstAvailable"
    if bool(request.exactly) == bool(alternatives):
        yield at.invalid(advice) if alternatives else at.required(advice)
    if request.exactly:
        yield from _wish(request.exactly, at / "exactly")
    at /= "firstAvailable"
    yield from at_most(alternatives, 8, at)
    yield from distinct((alternative.name for alternative in alternatives), at, "name")
    for alternative, here in indexed(alternatives, at):
        yield from text(alternative.name, names.dns_label, here / "name")
        yield from _wish(alternative, here)


def validate(spec: ResourceClaimSpec, at: FieldPath) -> Causes:
    claim = spec.devices
    known = names_in(spec)
    at = at / "devices"
    for field, listed in (("requests", claim.requests), ("constraints", claim.constraints), ("config", claim.config)):
        yield from at_most(listed, devices.MOST, at / field)
    yield from distinct((request.name for request in claim.requests), at / "requests", "name")
    for request, here in indexed(claim.requests, at / "requests"):
        yield from _request(request, here)
    for constraint, here in indexed(claim.constraints, at / "constraints"):
        yield from references(constraint.requests, known, here / "requests")
        field, attribute = "matchAttribute", constraint.match_attribute or ""
        if constraint.match_attribute is None and constraint.distinct_attribute is not None:
            field, attribute = "distinctAttribute", constraint.distinct_attribute
        yield from devices.attribute_name(attribute, here / field)
        if attribute and "/" not in attribute:
            yield (here / field).invalid("must include a domain, as in example.com/model", attribute)
    for config, here in indexed(claim.config, at / "config"):
        yield from references(config.requests, known, here / "requests")
        yield from devices.configuration(config.opaque, here)
