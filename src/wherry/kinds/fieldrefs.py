"""References to a pod's own fields and resources, from variables and from files."""

import re
from collections.abc import Collection

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import ObjectFieldSelector, ResourceFieldSelector
from wherry.kinds.rules import Causes, one_of, text

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_MAPS = ("metadata.annotations", "metadata.labels")
IN_FILES = (*_MAPS, *_IDENTITY)
IN_VARIABLES = (
    *_IDENTITY,
    *("spec.nodeName", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_KNOWN = {*IN_FILES, *IN_VARIABLES, "spec.restartPolicy", "spec.schedulerName", "status.phase"}
_ENTRY = re.compile(r"metadata\.(annotations|labels)\['(.*)'\]", re.DOTALL)

_BYTE_UNITS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
_DIVISORS = {
    f"{side}.{name}": units
    for side in ("limits", "requests")
    for name, units in (("cpu", ("1m", "1")), ("ephemeral-storage", _BYTE_UNITS), ("memory", _BYTE_UNITS))
}


def field_selector(selector: ObjectFieldSelector, allowed: Collection[str], at: FieldPath) -> Causes:
    path = "spec.nodeName" if selector.field_path == "spec.host" else selector.field_path
    entry = _ENTRY.fullmatch(path)
    if not path:
        yield (at / "fieldPath").required()
    elif selector.api_version != "v1":
        yield (at / "fieldPath").invalid("can only be read from the apiVersion v1", path)
    elif entry:
        yield from text(entry[2].lower() if entry[1] == "annotations" else entry[2], names.qualified_name, at)
    elif path not in _KNOWN:
        yield (at / "fieldPath").invalid(f"must be one label or annotation, or one of {', '.join(allowed)}", path)
    else:
        yield from one_of(path, allowed, at / "fieldPath")


def resource_selector(selector: ResourceFieldSelector, at: FieldPath, *, needs_container: bool = False) -> Causes:
    is_huge_pages = selector.resource.startswith(("limits.hugepages-", "requests.hugepages-"))
    units = _BYTE_UNITS if is_huge_pages else _DIVISORS.get(selector.resource)
    if needs_container and not selector.container_name:
        yield (at / "containerName").required("a volume belongs to no one container")
    elif not selector.resource:
        yield (at / "resource").required()
    elif not units:
        yield (at / "resource").unsupported(selector.resource, _DIVISORS)
    if units and selector.divisor and str(selector.divisor) not in units:
        yield (at / "divisor").invalid(f"must be one of {', '.join(units)}", selector.divisor)
