"""DeviceClass: a kind of device that claims can ask for."""

from wherry.api.causes import FieldPath
from wherry.api.types.resource import DeviceClass
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.kind import Kind
from wherry.kinds.podspec.resources import is_extended
from wherry.kinds.resource import devices
from wherry.kinds.rules import Causes
from wherry.kinds.status import spec_of

_CONFIG = FieldPath("spec.config")


def validate(device_class: DeviceClass) -> Causes:
    spec = device_class.spec
    yield from metadata.strict_finalizers(device_class)
    yield from devices.selectors(spec.selectors, FieldPath("spec.selectors"))
    yield from devices.limited(
        spec.config, devices.MOST, _CONFIG, lambda one, at: devices.configuration(one.opaque, at)
    )
    if (name := spec.extended_resource_name) is not None and not is_extended(name):
        yield FieldPath("spec.extendedResourceName").invalid("must be a name such as example.com/gpu", name)


KIND = Kind(
    DeviceClass,
    has_raw_json=True,
    generation=spec_of,
    validate=validate,
    delete_returns_object=True,
    columns=(AGE,),
)
