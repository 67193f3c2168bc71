"""What a ResourceClaim, or a template for one, asks for."""

from collections.abc import Collection, Sequence

from wherry.api import names
from wherry.api.causes import Path
from wherry.api.types.resource import (
    DeviceClaim,
    DeviceConstraint,
    DeviceRequest,
    DeviceSubRequest,
    ExactDeviceRequest,
    ResourceClaimSpec,
)
from wherry.kinds.resource import devices
from wherry.kinds.rules import Causes, distinct, indexed, one_of, positive, required_text, text
from wherry.kinds.shaping import Shaper, changed, dropped, each, shape


def _each_request(exact: Shaper, alternative: Shaper, **more: Shaper) -> Shaper:
    request = shape(DeviceRequest, exactly=exact, first_available=each(alternative))
    return shape(ResourceClaimSpec, devices=shape(DeviceClaim, requests=each(request), **more))


def _counted(request: ExactDeviceRequest | DeviceSubRequest) -> ExactDeviceRequest | DeviceSubRequest:
    mode = request.allocation_mode or "ExactCount"
    return changed(request, allocation_mode=mode, count=request.count or int(mode == "ExactCount"))


default = _each_request(_counted, _counted)
without_gated = _each_request(
    shape(ExactDeviceRequest, tolerations=dropped, capacity=dropped),
    shape(DeviceSubRequest, tolerations=dropped, capacity=dropped),
    constraints=each(shape(DeviceConstraint, distinct_attribute=dropped)),
)


def names_in(spec: ResourceClaimSpec) -> set[str]:
    """An alternative goes by `request/alternative`."""
    requests = spec.devices.requests
    alternatives = (f"{request.name}/{one.name}" for request in requests for one in request.first_available)
    return {*(request.name for request in requests), *alternatives}


def reference(name: str, known: Collection[str], at: Path) -> Causes:
    if name not in known or name.count("/") > 1 or any(map(names.dns_label, name.split("/"))):
        yield at.invalid("must name a request of the claim, or an alternative as in request/alternative", name)


def references(listed: Sequence[str], known: Collection[str], at: Path) -> Causes:
    yield from devices.limited(listed, devices.MOST, at)
    yield from distinct(listed, at)
    for name, here in indexed(listed, at):
        yield from reference(name, known, here)


def _wish(wish: ExactDeviceRequest | DeviceSubRequest, at: Path) -> Causes:
    yield from required_text(wish.device_class_name, names.dns_subdomain, at / "deviceClassName")
    yield from devices.selectors(wish.selectors, at / "selectors")
    yield from one_of(wish.allocation_mode, ("All", "ExactCount"), at / "allocationMode")
    if wish.allocation_mode == "ExactCount":
        yield from positive(wish.count, at / "count")
    elif wish.allocation_mode == "All" and wish.count:
        yield (at / "count").invalid("may not be set when allocationMode is All", wish.count)


def _request(request: DeviceRequest, at: Path) -> Causes:
    yield from text(request.name, names.dns_label, at / "name")
    alternatives, advice = request.first_available, "set exactly one of exactly and firstAvailable"
    if request.exactly and alternatives:
        yield at.invalid(advice)
    elif request.exactly:
        yield from _wish(request.exactly, at / "exactly")
    elif not alternatives:
        yield at.required(advice)
    else:
        at /= "firstAvailable"
        yield from devices.limited(alternatives, 8, at)
        yield from distinct((alternative.name for alternative in alternatives), at, "name")
        for alternative, here in indexed(alternatives, at):
            yield from text(alternative.name, names.dns_label, here / "name")
            yield from _wish(alternative, here)


def validate(spec: ResourceClaimSpec, at: Path) -> Causes:
    claim, known, at = spec.devices, names_in(spec), at / "devices"
    for field, listed in (("requests", claim.requests), ("constraints", claim.constraints), ("config", claim.config)):
        yield from devices.limited(listed, devices.MOST, at / field)
    yield from distinct((request.name for request in claim.requests), at / "requests", "name")
    for request, here in indexed(claim.requests, at / "requests"):
        yield from _request(request, here)
    for constraint, here in indexed(claim.constraints, at / "constraints"):
        yield from references(constraint.requests, known, here / "requests")
        attribute = constraint.match_attribute or ""
        yield from devices.attribute_name(attribute, here / "matchAttribute")
        if attribute and "/" not in attribute:
            yield (here / "matchAttribute").invalid("must include a domain, as in example.com/model", attribute)
    for config, here in indexed(claim.config, at / "config"):
        yield from references(config.requests, known, here / "requests")
        yield from devices.configuration(config.opaque, here)
