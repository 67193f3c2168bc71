"""JSON merge patch (RFC 7386): maps merge, `null` deletes, and all else is replaced."""

from collections.abc import Mapping

from wherry.api.values import Json


def apply(target: Json, patch: Json) -> Json:
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply(result.get(key), value)
    return result


def between(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    """The patch that turns `old` into `new`."""
    patch: dict[str, Json] = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key)
        if value != before:
            patch[key] = between(before, value) if isinstance(before, dict) and isinstance(value, dict) else value
    return patch
