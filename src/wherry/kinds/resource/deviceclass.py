"""DeviceClass: a kind of device that claims can ask for."""

from wherry.api.causes import Path
from wherry.api.types.resource import DeviceClass, DeviceClassSpec
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.kind import Kind
from wherry.kinds.resource import devices
from wherry.kinds.rules import Causes, at_most, indexed
from wherry.kinds.shaping import dropped, shape
from wherry.kinds.status import spec_of

_CONFIG = Path("spec.config")
_without_gated = shape(DeviceClass, spec=shape(DeviceClassSpec, extended_resource_name=dropped))


def validate(device_class: DeviceClass) -> Causes:
    spec = device_class.spec
    yield from metadata.strict_finalizers(device_class)
    yield from devices.selectors(spec.selectors, Path("spec.selectors"))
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
