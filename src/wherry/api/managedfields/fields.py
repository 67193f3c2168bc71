"""What a schema says of the fields of a value: whether they fit it, which can be owned, and how they are removed."""

from collections.abc import Iterable, Mapping, Set
from functools import lru_cache

from wherry.api.managedfields import fieldpath
from wherry.api.managedfields.compare import elements, is_divisible
from wherry.api.managedfields.fieldpath import ElementPath, FieldSet, SchemaMismatch, step_to
from wherry.api.schema import ANY, Schema
from wherry.api.values import Json

_PYTHON_TYPES: Mapping[str, tuple[type, ...]] = {
    "object": (dict,),
    "list": (list,),
    "bool": (bool,),
    **dict.fromkeys(("string", "bytes"), (str,)),
    **dict.fromkeys(("int32", "int64", "double"), (int, float)),
    **dict.fromkeys(("scalar", "int-or-string", "quantity", "time", "microtime"), (str, int, float, bool)),
}
_PLAIN = frozenset((each, name) for name, types in _PYTHON_TYPES.items() for each in types if each not in (dict, list))


def check(value: Json, schema: Schema, *, allow_duplicates: bool = False, at: ElementPath = ()) -> None:
    """Raise SchemaMismatch for a wrong type, an undeclared field, or a list element without a key of its own."""
    accepted = _PYTHON_TYPES.get(schema.type)
    if value is not None and accepted and type(value) not in accepted:
        raise SchemaMismatch(f"{fieldpath.show(at)}: expected {schema.type}, got {type(value).__name__}")
    if type(value) is dict and (schema.type == "object" or (schema.type == "any" and schema.fields)):
        children = schema.children
        for key, child in value.items():
            declared = children.get(key, schema.items)
            if declared is None:
                why = f"field not declared in schema{schema.why_unknown(key)}"
                raise SchemaMismatch(f"{fieldpath.show(at)}.{key}: {why}")
            if (type(child), declared.type) not in _PLAIN:  # Most fields need no closer look.
                check(child, declared, allow_duplicates=allow_duplicates, at=(*at, f"f:{key}"))
    elif type(value) is list and schema.type == "list":
        for step, items in ({} if schema.atomic else elements(value, schema)).items():
            if len(items) > 1 and not allow_duplicates:
                raise SchemaMismatch(f"{fieldpath.show(at)}: duplicate entries for key {fieldpath.show((step,))}")
        for index, item in enumerate(value):
            check(item, schema.items or ANY, allow_duplicates=allow_duplicates, at=(*at, f"i:{index}"))


def fields_of(value: Json, schema: Schema) -> list[ElementPath]:
    """Return the fields that a configuration sets. A declared field that only holds others is not among them."""
    found: list[ElementPath] = []
    _collect_fields(value, schema, (), found)
    return found


def _collect_fields(value: Json, schema: Schema, at: ElementPath, found: list[ElementPath]) -> None:
    if not is_divisible(value, schema):
        found.append(at)
    elif isinstance(value, list):
        for step, items in elements(value, schema).items():
            found.append((*at, step))
            if len(items) == 1:
                _collect_fields(items[0], schema.items or ANY, (*at, step), found)
    else:
        for key, child in value.items():
            here = at + ("f:" + key,)  # noqa: RUF005 (Unpacking takes twice as long.)
            holds_others = type(child) in (dict, list)
            if not holds_others or child == {} or key not in schema.fields:
                found.append(here)
            if holds_others:
                _collect_fields(child, schema.child(key) or ANY, here, found)


def _below(schema: Schema, step: str) -> Schema:
    return (schema.child(step[2:]) if step.startswith("f:") else schema.items) or ANY


def with_declared_parents(fields: Iterable[ElementPath], schema: Schema) -> set[ElementPath]:
    """Add the declared fields that hold these, since such a field is present or owned if any part is."""
    members = set(fields)
    schemas: dict[ElementPath, Schema] = {(): schema}
    for parent in sorted(fieldpath.ancestors(members), key=len):
        holder, step = schemas[parent[:-1]], parent[-1]
        schemas[parent] = _below(holder, step)
        if step.startswith("f:") and step[2:] in holder.fields:
            members.add(parent)
    return members


def without(value: Json, fields: Set[ElementPath], schema: Schema) -> Json:
    """Copy a value without these fields.

    A map or a list that loses its last part becomes `null`, but an element that does leaves its list.
    """
    parents = fieldpath.ancestors(fields)

    def rest(value: Json, schema: Schema, at: ElementPath) -> Json:
        if (at and at not in parents) or not isinstance(value, dict | list):
            return value
        if not is_divisible(value, schema):
            return None
        if isinstance(value, list):
            located = [(item, (*at, step_to(item, schema))) for item in value]
            left = (rest(item, schema.items or ANY, here) for item, here in located if here not in fields)
            return [item for item in left if item is not None] or None
        return {
            key: rest(child, schema.child(key) or ANY, here)
            for key, child in value.items()
            if (here := (*at, f"f:{key}")) not in fields
        } or None

    return rest(value, schema, ()) or {}


def reconciled(fields: FieldSet, schema: Schema) -> FieldSet:
    """Adapt a set to a changed schema: whoever owned a part of a value that is now atomic owns all of it."""
    is_small = len(fields) < fieldpath.MOST_CACHED_PATHS
    return _reconciled_cached(fields, schema) if is_small else _reconciled(fields, schema)


def _reconciled(fields: FieldSet, schema: Schema) -> FieldSet:
    def shortened(steps: ElementPath) -> ElementPath:
        holder = schema
        for length, step in enumerate(steps):
            if holder.type != "list" and not holder.fields and (holder.items or ANY).type in ("any", "scalar"):
                break  # Kubernetes leaves the owners alone in a map whose values have no one type.
            if holder.atomic:
                return steps[:length]
            holder = _below(holder, step)
        return steps

    return frozenset(map(shortened, fields))


_reconciled_cached = lru_cache(maxsize=64)(_reconciled)  # Like objects have the same sets.
