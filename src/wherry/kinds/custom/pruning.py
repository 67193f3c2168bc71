"""Brings a custom object into its schema's shape: unknown fields are dropped, and defaults filled in."""

from contextlib import suppress

from wherry.api.codecs import json
from wherry.api.codecs.json import Notice
from wherry.api.errors import ApiError, bad_request
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import Json
from wherry.kinds.custom import numbers
from wherry.kinds.custom.structural import ENVELOPE, Structural


def pruned(
    value: Json, shape: Structural | None, notice: Notice | None, at: str = "", *, keeps_unknown: bool = False
) -> Json:
    """Without a shape nothing is known, so a map loses every field, unless something above keeps them."""
    keeps_unknown = keeps_unknown or bool(shape and shape.keeps_unknown)
    if type(value) in (int, float):
        return numbers.as_stored(value, shape)
    if isinstance(value, list):
        items = shape and shape.items
        return [pruned(item, items, notice, f"{at}[{i}]", keeps_unknown=keeps_unknown) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, part in value.items():
        here, child = f"{at}.{name}" if at else name, shape and shape.child(name)
        if shape and shape.is_resource and name in ENVELOPE:
            if name == "metadata":
                kept[name] = _metadata(part, notice, here)
            elif isinstance(part, str):
                kept[name] = part
            elif notice:
                raise bad_request(f"{here} must be a string")
        elif child:
            if part is not None or child.props.nullable or child.props.default:
                kept[name] = pruned(part, child, notice, here)
        elif keeps_unknown or (shape and shape.props.additional_properties is not None):
            kept[name] = pruned(part, None, notice, here, keeps_unknown=keeps_unknown)
        elif notice:
            notice(f'unknown field "{here}"')
    return kept


def _metadata(value: Json, notice: Notice | None, at: str) -> Json:
    """Of an embedded resource. A stored object loses the fields that are malformed, so that it can still be read."""
    if notice:
        return json.to_plain(json.from_plain({} if value is None else value, ObjectMeta, notice, at))
    readable = {}
    for name, part in value.items() if isinstance(value, dict) else ():
        with suppress(ApiError):
            readable.update(json.to_plain(json.from_plain({name: part}, ObjectMeta)))
    return readable


def defaulted(value: Json, shape: Structural) -> Json:
    if not shape.has_defaults:
        return value
    if value is None and shape.props.default and not shape.props.nullable:
        value = shape.props.default.value
    if isinstance(value, list) and shape.items:
        return [defaulted(item, shape.items) for item in value]
    if not isinstance(value, dict):
        return value
    missing = {
        name: d.value for name, child in shape.properties.items() if name not in value and (d := child.props.default)
    }
    return {
        name: defaulted(part, child) if (child := shape.child(name)) else part
        for name, part in (value | missing).items()
    }
