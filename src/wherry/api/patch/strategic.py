"""Strategic merge patch: a merge patch in which the schema says which lists merge, and `$` directives say the rest."""

from collections import deque
from collections.abc import Hashable, Iterable

from wherry.api.errors import ApiError, bad_request
from wherry.api.patch.merge import without_nulls
from wherry.api.schema import ANY, Schema
from wherry.api.types.meta import StatusDetails
from wherry.api.values import Json

_DIRECTIVE = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_DELETE = "$deleteFromPrimitiveList/"


def _malformed(why: str) -> ApiError:
    return bad_request(f"the strategic merge patch cannot be applied: {why}")


def _unmergeable(why: str) -> ApiError:
    """Refuse one of the two commonest mistakes in a patch, with the code that clients know from upstream."""
    return ApiError(500, f"the strategic merge patch cannot be applied: {why}", reason="")


def apply(original: dict[str, Json], patch: dict[str, Json], schema: Schema) -> dict[str, Json]:
    """Apply a patch. A directive with nothing to merge with is left in place, as an unknown field."""
    if _DIRECTIVE in patch:
        if patch[_DIRECTIVE] not in ("replace", "delete"):
            raise _unmergeable(f"unknown patch type: {patch[_DIRECTIVE]}")
        return {} if patch[_DIRECTIVE] == "delete" else {k: v for k, v in patch.items() if k != _DIRECTIVE}
    result = _retained(original, patch)
    for key, value in patch.items():
        if key.startswith(_ORDER):
            _merge_in_order(result, patch, key.removeprefix(_ORDER), schema)
        elif f"{key}/" in (_ORDER, _DELETE):
            raise bad_request(f"{key} must name its list, as in {key}/finalizers")
        elif key == _RETAIN or key.startswith(_DELETE) or _ORDER + key in patch:
            continue
        elif value is None or (_is_directive(value) and not isinstance(result.get(key), dict)):
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value, key, schema)
    for key, value in patch.items():
        if key.startswith(_DELETE):
            _delete_from_list(result, key.removeprefix(_DELETE), value, schema)
    return result


def _merged(before: Json, value: Json, key: str, holder: Schema) -> Json:
    if type(before) is not type(value) or not isinstance(value, dict | list):
        return _without_directives(without_nulls(value))
    schema = _schema_of(key, holder)
    if isinstance(value, list):
        return _merge_lists(before, value, schema)[0] if schema.merges else value
    if key in holder.fields and holder.fields[key].is_replaced:
        return value
    return apply(before, value, schema)


def _schema_of(key: str, holder: Schema) -> Schema:
    schema = holder.child(key)
    if schema is None and holder is not ANY:
        raise _malformed(f"nothing is known of how to merge {key}")
    return schema or ANY


def _retained(original: dict[str, Json], patch: dict[str, Json]) -> dict[str, Json]:
    if _RETAIN not in patch:
        return dict(original)
    retained = patch[_RETAIN]
    setting = [
        key for key, value in patch.items() if value is not None and not key.startswith((_RETAIN, _ORDER, _DELETE))
    ]
    if not isinstance(retained, list) or any(key not in retained for key in setting):
        raise bad_request(f"{_RETAIN} must be a list that names every field that the patch sets")
    return {key: value for key, value in original.items() if key in retained}


def _is_directive(value: Json) -> bool:
    return isinstance(value, dict) and _DIRECTIVE in value


def _without_directives(value: Json) -> Json:
    """Remove the maps that hold a `$patch`, at any depth."""
    if isinstance(value, list):
        return [_without_directives(item) for item in value if not _is_directive(item)]
    if isinstance(value, dict):
        return {key: _without_directives(child) for key, child in value.items() if not _is_directive(child)}
    return value


def _identity(item: Json, schema: Schema) -> Hashable:
    """Return what identifies a list element. The type counts, so the key `80.0` does not match `80`."""
    if schema.merge_key:
        if not isinstance(item, dict) or schema.merge_key not in item:
            raise _unmergeable(f"an element of a list does not contain declared merge key: {schema.merge_key}")
        item = item[schema.merge_key]
    if isinstance(item, dict | list):
        raise bad_request("a strategic merge patch can match a list's maps only by a merge key, and this list has none")
    return type(item).__name__, item


def _check_elements(items: list[Json]) -> None:
    if items and isinstance(items[0], list):
        raise ApiError(422, "a strategic merge patch cannot merge lists of lists", details=StatusDetails())
    if len(set(map(type, items))) > 1:
        raise _malformed("the elements of a list must all have one type")


def _merge_lists(original: list[Json], patch: list[Json], schema: Schema) -> tuple[list[Json], list[Json]]:
    """Return the merged list, and the order that `$setElementOrder` then takes for the original one."""
    _check_elements([*original, *patch])
    directives = [item for item in patch if _is_directive(item)]
    items = [item for item in patch if not _is_directive(item)]
    for directive in directives:
        if directive[_DIRECTIVE] not in ("replace", "delete") or not schema.merge_key:
            raise _unmergeable(f"unknown patch type: {directive[_DIRECTIVE]}")
    deleted = {_identity(directive, schema) for directive in directives if directive[_DIRECTIVE] == "delete"}
    kept = [item for item in original if _identity(item, schema) not in deleted]
    if any(directive[_DIRECTIVE] == "replace" for directive in directives):
        return _ordered(items, [], items, schema), kept
    positions = _positions(kept, schema)
    merged = list(kept) if schema.merge_key else [kept[position] for position in positions.values()]
    positions = _positions(merged, schema)
    for item in items:
        position = positions.setdefault(_identity(item, schema), len(merged))
        if position == len(merged):
            merged.append(item)
        elif schema.merge_key:
            merged[position] = apply(merged[position], item, schema.items or ANY)
    # In Kubernetes new elements take the room that deleted ones left, and so count as having stood at the end.
    return _ordered(merged, items, kept, schema), merged[: len(original)] if deleted else original


def _positions(items: Iterable[Json], schema: Schema) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, item in enumerate(items):
        positions.setdefault(_identity(item, schema), position)
    return positions


def _ordered(items: list[Json], wanted: list[Json], before: list[Json], schema: Schema) -> list[Json]:
    """Sort items into the `wanted` order. An item that it omits goes ahead of another only if it did before.

    Elements that share a key move up to the first of them.
    """
    wanted_at, stood_at = _positions(wanted, schema), _positions(before, schema)
    keyed = [(_identity(item, schema), item) for item in items]
    named = sorted((pair for pair in keyed if pair[0] in wanted_at), key=lambda pair: wanted_at[pair[0]])
    unnamed = [pair for pair in keyed if pair[0] not in wanted_at]
    others = deque(sorted(unnamed, key=lambda pair: stood_at.get(pair[0], -1)))
    result = []
    for key, item in named:
        while others and stood_at.get(others[0][0], len(before)) < stood_at.get(key, -1):
            result.append(others.popleft()[1])
        result.append(item)
    return result + [item for _, item in others]


def _merge_in_order(result: dict[str, Json], patch: dict[str, Json], name: str, holder: Schema) -> None:
    """Carry out a `$setElementOrder`, together with the patch of its list."""
    order = patch[_ORDER + name]
    before = result.get(name, [])
    items = patch.get(name, [])
    schema = _schema_of(name, holder)
    if schema.type != "list" or not all(isinstance(each, list) for each in (order, before, items)):
        raise _malformed(f"{_ORDER}{name} and {name} must be lists")
    remaining = (_identity(item, schema) for item in order)
    if order and not all(_identity(item, schema) in remaining for item in items if not _is_directive(item)):
        raise _malformed(f"{_ORDER}{name} must name the elements of {name} in the order that the patch has them")
    ends_in_replace = bool(items) and _is_directive(items[-1]) and items[-1][_DIRECTIVE] != "delete"
    if order and ends_in_replace and next(remaining, None) is None:
        raise _malformed(f"{_ORDER}{name} ends before the patch of {name} does")
    if name not in result and name not in patch:
        return
    if not before and not items:
        raise _malformed(f"{name} has no elements to put in order")
    if name not in patch:
        merged = before
    elif name not in result:
        merged = _without_directives(items)
    elif schema.merges:
        merged, before = _merge_lists(before, items, schema)
    else:
        merged = items
    result[name] = _ordered(merged, order, before, schema)


def _delete_from_list(result: dict[str, Json], name: str, unwanted: Json, holder: Schema) -> None:
    """Carry out a `$deleteFromPrimitiveList`."""
    items = result.get(name)
    if unwanted is None:
        result.pop(name, None)
    elif isinstance(items, list) and isinstance(unwanted, list):
        _check_elements([*items, *unwanted])
        schema = _schema_of(name, holder)
        if schema.merge_key:  # On a list of maps Kubernetes takes the directive for an ordinary patch.
            result[name] = _merge_lists(items, unwanted, schema)[0]
        else:
            gone = _positions(unwanted, schema)
            result[name] = [item for item in items if _identity(item, schema) not in gone]
