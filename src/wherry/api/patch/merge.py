"""JSON merge patch (RFC 7386): maps merge, `null` deletes, and all else is replaced."""

from collections.abc import Mapping

from wherry.api.values import Json


def apply(target: Json, patch: Json) -> Json:
    if not isinstance(patch, dict):
        # Unlike the RFC, Kubernetes drops nulls from the maps in a list too, unless the list replaces a map.
        return patch if isinstance(target, dict) else without_nulls(patch)
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply(result.get(key), value)
    return result


def without_nulls(value: Json) -> Json:
    """Remove the keys whose value is `null`, at any depth."""
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def between(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    """Return the patch that turns `old` into `new`."""
    patch: dict[str, Json] = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key)
        if value != before:
            patch[key] = between(before, value) if isinstance(before, dict) and isinstance(value, dict) else value
    return patch
