"""Strategic merge patch: a merge patch in which the schema says which lists merge, and `$` directives say the rest."""

from collections import deque
from collections.abc import Hashable, Iterable

from wherry.api.errors import ApiError, bad_request
from wherry.api.schema import ANY, Schema
from wherry.api.values import Json

_DIRECTIVE = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_DELETE = "$deleteFromPrimitiveList/"


def _malformed(why: str) -> ApiError:
    return ApiError(500, f"the strategic merge patch cannot be applied: {why}", reason="")


def apply(original: dict[str, Json], patch: dict[str, Json], schema: Schema) -> dict[str, Json]:
    if _DIRECTIVE in patch:
        if patch[_DIRECTIVE] not in ("replace", "delete"):
            raise _malformed(f"unknown patch type: {patch[_DIRECTIVE]}")
        return {} if patch[_DIRECTIVE] == "delete" else {k: v for k, v in patch.items() if k != _DIRECTIVE}
    result = _retained(original, patch)
    for key, value in patch.items():
        child = schema.child(key) or ANY
        before = result.get(key)
        if key == _RETAIN or key.startswith((_ORDER, _DELETE)):
            continue
        if value is None or (before is None and _deletes(value)):
            result.pop(key, None)
        elif isinstance(before, dict) and isinstance(value, dict):
            result[key] = apply(before, value, child)
        elif isinstance(before, list) and isinstance(value, list) and child.merges:
            result[key] = _merge_lists(before, value, child)
        else:
            result[key] = _without_directives(value)
    for key, value in patch.items():
        if key.startswith((_ORDER, _DELETE)):
            _apply_list_directive(result, original, key, value, patch, schema)
    return result


def _retained(original: dict[str, Json], patch: dict[str, Json]) -> dict[str, Json]:
    if _RETAIN not in patch:
        return dict(original)
    retained = patch[_RETAIN]
    setting = [key for key, value in patch.items() if value is not None and not key.startswith("$")]
    if not isinstance(retained, list) or any(key not in retained for key in setting):
        raise bad_request(f"{_RETAIN} must be a list that names every field that the patch sets")
    return {key: value for key, value in original.items() if key in retained}


def _deletes(value: Json) -> bool:
    return isinstance(value, dict) and _DIRECTIVE in value


def _without_directives(value: Json) -> Json:
    """What a part of a patch means where there is nothing to merge it with."""
    if isinstance(value, list):
        return [_without_directives(item) for item in value if not _deletes(item)]
    if isinstance(value, dict):
        return {
            key: _without_directives(child)
            for key, child in value.items()
            if child is not None and not _deletes(child) and not key.startswith((_RETAIN, _ORDER, _DELETE))
        }
    return value


def _identity(item: Json, schema: Schema) -> Hashable:
    if schema.merge_key:
        if not isinstance(item, dict) or schema.merge_key not in item:
            raise _malformed(f"an element of a list does not contain declared merge key: {schema.merge_key}")
        item = item[schema.merge_key]
    return repr(item) if isinstance(item, dict | list) else item


def _merge_lists(original: list[Json], patch: list[Json], schema: Schema) -> list[Json]:
    directives = [item for item in patch if _deletes(item)]
    items = [item for item in patch if not _deletes(item)]
    for directive in directives:
        if directive[_DIRECTIVE] not in ("replace", "delete"):
            raise _malformed(f"unknown patch type: {directive[_DIRECTIVE]}")
    if any(directive[_DIRECTIVE] == "replace" for directive in directives):
        return items
    deleted = {_identity(directive, schema) for directive in directives}
    kept = [item for item in original if _identity(item, schema) not in deleted]
    merged, positions = list(kept), _positions(kept, schema)
    for item in items:
        position = positions.setdefault(_identity(item, schema), len(merged))
        if position == len(merged):
            merged.append(_without_directives(item))
        elif schema.merge_key:
            merged[position] = apply(merged[position], item, schema.items or ANY)
    return _ordered(merged, items, kept, schema)


def _positions(items: Iterable[Json], schema: Schema) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, item in enumerate(items):
        positions.setdefault(_identity(item, schema), position)
    return positions


def _ordered(items: list[Json], wanted: list[Json], before: list[Json], schema: Schema) -> list[Json]:
    """Those that `wanted` names come in its order. Another goes ahead of one only if it already stood ahead of it."""
    wanted_at, stood_at = _positions(wanted, schema), _positions(before, schema)
    keyed = [(_identity(item, schema), item) for item in items]
    others = deque(pair for pair in keyed if pair[0] not in wanted_at)
    result = []
    for key, item in sorted((pair for pair in keyed if pair[0] in wanted_at), key=lambda pair: wanted_at[pair[0]]):
        while others and stood_at.get(others[0][0], len(before)) < stood_at.get(key, -1):
            result.append(others.popleft()[1])
        result.append(item)
    return result + [item for _, item in others]


def _apply_list_directive(
    result: dict[str, Json], original: dict[str, Json], key: str, value: Json, patch: dict[str, Json], schema: Schema
) -> None:
    name = key.partition("/")[2]
    items, child = result.get(name), schema.child(name) or ANY
    if not isinstance(value, list) or not isinstance(items or [], list):
        raise bad_request(f"{key} and {name} must be lists")
    if not items:
        return
    named = _positions(value, child)
    if key.startswith(_DELETE):
        result[name] = [item for item in items if _identity(item, child) not in named]
        return
    places = [named.get(_identity(item, child), -1) for item in patch.get(name) or () if not _deletes(item)]
    if value and (-1 in places or places != sorted(places)):
        raise _malformed(f"{key} must name the elements of {name} in the order that the patch has them")
    before = original.get(name)
    result[name] = _ordered(items, value, before if isinstance(before, list) else [], child)
