"""Describes a simulated node's devices as their DRA drivers would: in ResourceSlices, with a DeviceClass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from wherry.api import names
from wherry.api.codecs import json
from wherry.api.types.core import Node
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.api.types.resource import (
    CELDeviceSelector,
    Device,
    DeviceClass,
    DeviceClassSpec,
    DeviceSelector,
    ResourcePool,
    ResourceSlice,
    ResourceSliceSpec,
)

Devices: TypeAlias = Mapping[str, int | Sequence[Mapping[str, Any]]]  # By driver.

MOST_DEVICES = 4096  # Of one driver on one node.
_PER_SLICE = 64  # The most that a slice may have if they have taints.
_ATTRIBUTE_TYPES: Mapping[type, str] = {bool: "bool", int: "int", str: "string"}


def _refuse(notice: str) -> None:
    raise ValueError(f"a device has an {notice}")


def _device(number: int, stated: Mapping[str, Any]) -> Device:
    """Read a device as the API has it, or with plain values for its attributes and capacity."""
    attributes = {
        name: {_ATTRIBUTE_TYPES[type(value)]: value} if type(value) in _ATTRIBUTE_TYPES else value
        for name, value in stated.get("attributes", {}).items()
    }
    capacity = {
        name: amount if isinstance(amount, Mapping) else {"value": str(amount)}
        for name, amount in stated.get("capacity", {}).items()
    }
    plain = {"name": f"device-{number}", **stated, "attributes": attributes, "capacity": capacity}
    return json.from_plain(plain, Device, _refuse)


def read(devices: Devices) -> dict[str, list[Device]]:
    """Return the devices by driver. Raises ValueError or ApiError."""
    found = {}
    for driver, stated in devices.items():
        if names.dns_subdomain(driver):
            raise ValueError(
                f"{driver!r} is not a driver's name, such as gpu.example.com. An extended resource is `capacity`"
            )
        is_list = isinstance(stated, Sequence) and all(isinstance(each, Mapping) for each in stated)
        count = len(stated) if isinstance(stated, Sequence) and is_list else stated
        if type(count) is not int or not 0 <= count <= MOST_DEVICES:
            raise ValueError(
                f"the devices of {driver} must be a number up to {MOST_DEVICES}, or a list of as many dicts"
            )
        listed = stated if isinstance(stated, Sequence) else [{}] * count
        found[driver] = [_device(number, each) for number, each in enumerate(listed)]
    return found


def device_class(driver: str) -> DeviceClass:
    selector = DeviceSelector(cel=CELDeviceSelector(expression=f"device.driver == '{driver}'"))
    return DeviceClass(metadata=ObjectMeta(name=driver), spec=DeviceClassSpec(selectors=(selector,)))


def slices(node: Node, driver: str, devices: Sequence[Device]) -> Iterator[ResourceSlice]:
    name = node.metadata.name
    owner = OwnerReference(api_version="v1", kind="Node", name=name, uid=node.metadata.uid, controller=True)
    starts = range(0, len(devices), _PER_SLICE)
    pool = ResourcePool(name=name, generation=1, resource_slice_count=len(starts))
    for number, start in enumerate(starts):
        spec = ResourceSliceSpec(
            driver=driver, node_name=name, pool=pool, devices=tuple(devices[start : start + _PER_SLICE])
        )
        yield ResourceSlice(metadata=ObjectMeta(name=f"{name}-{driver}-{number}", owner_references=(owner,)), spec=spec)
