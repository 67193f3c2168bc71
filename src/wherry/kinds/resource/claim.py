"""ResourceClaim: a request for devices, and the devices that it has been given."""

from collections.abc import Collection
from functools import partial
from ipaddress import ip_interface
from operator import attrgetter

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.level import ApiLevel
from wherry.api.types.resource import (
    AllocatedDeviceStatus,
    AllocationResult,
    DeviceAllocationConfiguration,
    DeviceAllocationResult,
    DeviceRequestAllocationResult,
    NetworkDeviceData,
    ResourceClaim,
    ResourceClaimConsumerReference,
    ResourceClaimStatus,
)
from wherry.frozen import replace
from wherry.kinds import addresses, metadata
from wherry.kinds.affinity import node_selector
from wherry.kinds.columns import AGE, joined
from wherry.kinds.conditional import before
from wherry.kinds.defaulting import Defaulter, changed, defaults_for, each
from wherry.kinds.kind import Column, Kind
from wherry.kinds.resource import devices, requests
from wherry.kinds.rules import (
    Causes,
    at_most,
    no_longer,
    required_choice,
    text,
    text_if_set,
    unchanged,
)
from wherry.kinds.spelling import of_raw_json
from wherry.kinds.status import SPEC, STATUS, clear_status, keep_status, sole_status_subresource
from wherry.kinds.volumes.drivers import driver_name

_SPEC = FieldPath("spec")
_ALLOCATION = FieldPath("status.allocation")
_RESERVED = FieldPath("status.reservedFor")
_DEVICES = FieldPath("status.devices")
_uuid = names.form(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", 36, "a UUID in lower case")


def _each_result(defaulter: Defaulter) -> Defaulter:
    return defaults_for(AllocationResult, devices=defaults_for(DeviceAllocationResult, results=each(defaulter)))


_default_status = defaults_for(
    ResourceClaimStatus,
    allocation=_each_result(defaults_for(DeviceRequestAllocationResult, tolerations=requests.default_tolerations)),
)


def _identity(device: AllocatedDeviceStatus | DeviceRequestAllocationResult) -> str:
    share = f"/{device.share_id}" if device.share_id else ""
    return f"{device.driver}/{device.pool}/{device.device}{share}"


def _allocated(status: ResourceClaimStatus) -> set[str]:
    return set(map(_identity, status.allocation.devices.results)) if status.allocation else set()


def prepare_status(new: ResourceClaim, old: ResourceClaim) -> ResourceClaimStatus:
    """Drop the status of each device that is no longer allocated."""
    freed = _allocated(old.status) - _allocated(new.status)
    kept = tuple(device for device in new.status.devices if _identity(device) not in freed)
    return changed(new.status, devices=kept)


def validate_update(new: ResourceClaim, old: ResourceClaim) -> Causes:
    yield from unchanged(new.spec, old.spec, _SPEC)
    yield from before(35, requests.validate(new.spec, _SPEC))


def _device_name(device: AllocatedDeviceStatus | DeviceRequestAllocationResult, at: FieldPath) -> Causes:
    yield from driver_name(device.driver, at / "driver")
    yield from devices.pool_name(device.pool, at / "pool")
    yield from text(device.device, names.dns_label, at / "device")
    yield from text_if_set(device.share_id, _uuid, at / "shareID")


def _result(known: Collection[str], result: DeviceRequestAllocationResult, at: FieldPath) -> Causes:
    yield from requests.reference(result.request, known, at / "request")
    yield from _device_name(result, at)
    yield from devices.binding_conditions(result, at)


def _config(known: Collection[str], config: DeviceAllocationConfiguration, at: FieldPath) -> Causes:
    yield from required_choice(config.source, ("FromClaim", "FromClass"), at / "source")
    yield from requests.references(config.requests, known, at / "requests")
    yield from devices.configuration(config.opaque, at)


def _allocation(allocation: AllocationResult, known: Collection[str]) -> Causes:
    given, at = allocation.devices, _ALLOCATION / "devices"
    yield from node_selector(allocation.node_selector, _ALLOCATION / "nodeSelector")
    yield from devices.limited(given.results, devices.MOST, at / "results", partial(_result, known))
    yield from devices.limited(given.config, 2 * devices.MOST, at / "config", partial(_config, known))


def _consumer(consumer: ResourceClaimConsumerReference, at: FieldPath) -> Causes:
    for field, value in (("resource", consumer.resource), ("name", consumer.name), ("uid", consumer.uid)):
        if not value:
            yield (at / field).required()


def _reservations(new: ResourceClaim, old: ResourceClaim) -> Causes:
    consumers = new.status.reserved_for
    yield from devices.limited(consumers, 256, _RESERVED, _consumer, attrgetter("uid"), "uid")
    if consumers and not new.status.allocation:
        yield _RESERVED.forbidden("a claim can be reserved only once it is allocated")
    elif new.is_terminating and not set(consumers) <= set(old.status.reserved_for):
        yield _RESERVED.forbidden("a claim that is being deleted takes no new consumers")


def _interface_address(value: str) -> str | None:
    if addresses.parse_cidr(value) and not addresses.canonical_ip(value.partition("/")[0]):
        return None if str(ip_interface(value)) == value else f"must be written {ip_interface(value)}"
    return "must be an address in canonical form with its prefix length, such as 10.9.8.7/24"


def _network(network: NetworkDeviceData, at: FieldPath) -> Causes:
    yield from no_longer(network.interface_name, 256, at / "interfaceName")
    yield from no_longer(network.hardware_address, 128, at / "hardwareAddress")
    yield from devices.limited(network.ips, 16, at / "ips", lambda ip, here: text(ip, _interface_address, here), str)


def _device_status(allocated: Collection[str], device: AllocatedDeviceStatus, at: FieldPath) -> Causes:
    yield from _device_name(device, at)
    if _identity(device) not in allocated:
        yield at.invalid("must be an allocated device in the claim", _identity(device))
    yield from at_most(device.conditions, 8, at / "conditions")
    yield from metadata.standard_conditions(device.conditions, at / "conditions")
    if device.data:
        yield from devices.drivers_data(device.data, at / "data")
    if device.network_data:
        yield from _network(device.network_data, at / "networkData")


def validate_status(new: ResourceClaim, old: ResourceClaim) -> Causes:
    status = new.status
    yield from _reservations(new, old)
    if status.allocation and old.status.allocation:
        yield from unchanged(status.allocation, old.status.allocation, _ALLOCATION)
    elif status.allocation:
        yield from _allocation(status.allocation, requests.names_in(new.spec))
    check = partial(_device_status, _allocated(status))
    yield from devices.limited(status.devices, None, _DEVICES, check, _identity, "deviceID")


def _state(claim: ResourceClaim) -> str:
    states = {
        "deleted": claim.is_terminating,
        "allocated": claim.status.allocation,
        "reserved": claim.status.reserved_for,
    }
    return joined((state for state, holds in states.items() if holds), "pending")


_KIND = Kind(
    ResourceClaim,
    has_raw_json=True,
    spelling=of_raw_json,
    default=defaults_for(ResourceClaim, spec=requests.default, status=_default_status),
    prepare_create=clear_status,
    prepare_update=keep_status,
    validate=metadata.strict_finalizers,
    validate_create=lambda claim: requests.validate(claim.spec, _SPEC),
    validate_update=validate_update,
    reset_fields=STATUS,
    subresources=(sole_status_subresource(validate_status, prepare_status),),
    delete_returns_object=True,
    columns=(Column("State", _state), AGE),
)


def kind(level: ApiLevel) -> Kind[ResourceClaim]:
    """Before 1.35, a write of the status comes to own the metadata that it tries to change."""
    if level.minor >= 35:
        return _KIND
    return replace(_KIND, subresources=(replace(_KIND.subresources[0], reset_fields=SPEC),))
