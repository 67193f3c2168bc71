"""Prunes a custom object's unknown fields, and fills in its defaults."""

from contextlib import suppress

from wherry.api.codecs import json
from wherry.api.codecs.json import Notice
from wherry.api.errors import ApiError, bad_request
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import Json
from wherry.kinds.custom import numbers
from wherry.kinds.custom.structural import ENVELOPE, Structural


def pruned(
    value: Json, structural: Structural | None, notice: Notice | None, at: str = "", *, keeps_unknown: bool = False
) -> Json:
    """Drop unknown fields. Without a schema a map loses every field, unless a parent preserves unknown ones."""
    keeps_unknown = keeps_unknown or bool(structural and structural.keeps_unknown)
    if type(value) in (int, float):
        return numbers.as_stored(value, structural)
    if isinstance(value, list):
        items = structural and structural.items
        return [pruned(item, items, notice, f"{at}[{i}]", keeps_unknown=keeps_unknown) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, part in value.items():
        here, child = f"{at}.{name}" if at else name, structural and structural.child(name)
        if structural and structural.is_resource and name in ENVELOPE:
            if name == "metadata":
                kept[name] = _metadata(part, notice, here)
            elif isinstance(part, str):
                kept[name] = part
            elif notice:
                raise bad_request(f"{here} must be a string")
        elif child:
            if part is not None or child.props.nullable or child.props.default:
                kept[name] = pruned(part, child, notice, here)
        elif keeps_unknown or (structural and structural.props.additional_properties is not None):
            kept[name] = pruned(part, None, notice, here, keeps_unknown=keeps_unknown)
        elif notice:
            notice(f'unknown field "{here}"')
    return kept


def _metadata(value: Json, notice: Notice | None, at: str) -> Json:
    """Prune an embedded resource's metadata. A stored object loses malformed fields, so that it stays readable."""
    if notice:
        return json.to_plain(json.from_plain({} if value is None else value, ObjectMeta, notice, at))
    readable = {}
    for name, part in value.items() if isinstance(value, dict) else ():
        with suppress(ApiError):
            readable.update(json.to_plain(json.from_plain({name: part}, ObjectMeta)))
    return readable


def defaulted(value: Json, structural: Structural) -> Json:
    if not structural.has_defaults:
        return value
    if value is None and structural.props.default and not structural.props.nullable:
        value = structural.props.default.value
    if isinstance(value, list) and structural.items:
        return [defaulted(item, structural.items) for item in value]
    if not isinstance(value, dict):
        return value
    missing = {
        name: d.value
        for name, child in structural.properties.items()
        if name not in value and (d := child.props.default)
    }
    return {
        name: defaulted(part, child) if (child := structural.child(name)) else part
        for name, part in (value | missing).items()
    }
