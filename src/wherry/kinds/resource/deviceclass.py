"""DeviceClass: a kind of device that claims can ask for."""

from wherry.api.causes import FieldPath
from wherry.api.types.resource import DeviceClass, DeviceClassSpec
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for, drop_disabled
from wherry.kinds.kind import Kind
from wherry.kinds.resource import devices
from wherry.kinds.rules import Causes, at_most, indexed
from wherry.kinds.status import spec_of

_CONFIG = FieldPath("spec.config")
_without_gated = defaults_for(DeviceClass, spec=defaults_for(DeviceClassSpec, extended_resource_name=drop_disabled))


def validate(device_class: DeviceClass) -> Causes:
    spec = device_class.spec
    yield from metadata.strict_finalizers(device_class)
    yield from devices.selectors(spec.selectors, FieldPath("spec.selectors"))
    yield from at_most(spec.config, devices.MOST, _CONFIG)
    for config, at in indexed(spec.config, _CONFIG):
        yield from devices.configuration(config.opaque, at)


KIND = Kind(
    DeviceClass,
    prepare_create=lambda new, _: _without_gated(new),
    prepare_update=lambda new, *_: _without_gated(new),
    generation=spec_of,
    validate=validate,
    delete_returns_object=True,
    columns=(AGE,),
)
