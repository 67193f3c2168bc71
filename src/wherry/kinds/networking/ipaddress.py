"""IPAddress: the record that one address, which is its name, is taken."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.networking import IPAddress
from wherry.kinds import addresses, metadata
from wherry.kinds.columns import NONE
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, optional_text, required_text, unchanged

_PARENT = FieldPath("spec.parentRef")


def validate(address: IPAddress) -> Causes:
    yield from metadata.strict_finalizers(address)
    if not (parent := address.spec.parent_ref):
        yield _PARENT.required("name the object that has this address")
        return
    yield from optional_text(parent.group, names.dns_subdomain, _PARENT / "group")
    yield from required_text(parent.resource, names.path_segment, _PARENT / "resource")
    yield from required_text(parent.name, names.path_segment, _PARENT / "name")
    yield from optional_text(parent.namespace, names.path_segment, _PARENT / "namespace")


def _parent(address: IPAddress) -> str:
    if not (parent := address.spec.parent_ref):
        return NONE
    resource = f"{parent.resource}.{parent.group}" if parent.group else parent.resource
    return "/".join(filter(None, (resource.lower(), parent.namespace, parent.name)))


KIND = Kind(
    IPAddress,
    short_names=("ip",),
    name_rule=addresses.canonical_ip,
    validate=validate,
    validate_update=lambda new, old: unchanged(new.spec.parent_ref, old.spec.parent_ref, _PARENT),
    columns=(Column("ParentRef", _parent),),
)
