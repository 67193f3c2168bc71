"""The rules that classes, claims and slices share: for names, selectors and drivers' own configuration."""

from collections.abc import Sequence

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.resource import DeviceSelector, OpaqueDeviceConfiguration
from wherry.api.values import RawExtension
from wherry.kinds.rules import Causes, at_most, indexed, no_longer, required_text, text
from wherry.kinds.volumes.drivers import driver_name

MOST = 32
_LONGEST_TEXT = 10 * 1024
_identifier = names.form(
    r"[A-Za-z_][A-Za-z0-9_]*", 2**31, "a C identifier: letters, digits and '_', and no digit first"
)


def pool_name(name: str, at: FieldPath) -> Causes:
    if not name:
        yield at.required()
        return
    yield from no_longer(name, 253, at)
    for part in name.split("/"):
        yield from text(part, names.dns_subdomain, at)


def attribute_name(name: str, at: FieldPath) -> Causes:
    """Validate a name such as `model` or `example.com/model`."""
    *domains, identifier = name.split("/")
    if len(domains) > 1:  # Kubernetes lets such a name pass, though no selector can reach it.
        return
    for domain in domains:
        yield from driver_name(domain, at) if domain else [at.required("name a domain before the slash")]
    yield from required_text(identifier, _identifier, at)
    yield from no_longer(identifier, MOST, at)


def selectors(listed: Sequence[DeviceSelector], at: FieldPath) -> Causes:
    yield from at_most(listed, MOST, at)
    for selector, here in indexed(listed, at):
        if not selector.cel:
            yield (here / "cel").required()
        elif len(selector.cel.expression.encode()) > _LONGEST_TEXT:
            yield (here / "cel.expression").too_long(_LONGEST_TEXT)
        else:
            from wherry.kinds.resource.expressions import check_selector

            yield from check_selector(selector.cel.expression, here / "cel.expression")


def drivers_data(data: RawExtension, at: FieldPath) -> Causes:
    if len(data.encoded) > _LONGEST_TEXT:
        yield at.too_long(_LONGEST_TEXT)
    elif not data.encoded.startswith(b"{"):
        yield at.invalid("must be a JSON object")


def configuration(opaque: OpaqueDeviceConfiguration | None, at: FieldPath) -> Causes:
    at /= "opaque"
    if not opaque:
        yield at.required()
        return
    yield from driver_name(opaque.driver, at / "driver")
    if opaque.parameters is None:
        yield (at / "parameters").required()
    else:
        yield from drivers_data(opaque.parameters, at / "parameters")
