"""Checks a value against the OpenAPI keywords of its schema.

On an update, the faults of a part that has not changed are let through: a schema that grows stricter locks nobody out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wherry.api import names, regex
from wherry.api.causes import Cause, FieldPath
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, RawExtension
from wherry.kinds import metadata
from wherry.kinds.conditional import since
from wherry.kinds.custom import numbers
from wherry.kinds.custom.formats import NAME_FORMATS
from wherry.kinds.custom.structural import ABSENT, Structural
from wherry.kinds.rules import Causes, repeats

NOWHERE = FieldPath("<nil>")  # How Kubernetes spells the path of a cause that is about the whole object.
_TYPES: dict[type, str] = {
    str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", type(None): "null",
}  # fmt: skip
_CHECKS = {"null": 0, "boolean": 4, "string": 5, "object": 5, "integer": 6, "number": 6, "array": 6}


def is_unchanged(value: Json, old: Json, structural: Structural) -> bool:
    """Return whether ratcheting spares a value. As upstream, it never spares a map with undeclared fields."""
    if type(value) is not type(old):
        return False
    is_keyed = isinstance(value, list) and structural.props.x_kubernetes_list_type == "map"
    if not is_keyed and not isinstance(value, dict):
        return bool(value == old and RawExtension.of(value) == RawExtension.of(old))
    parts = list(structural.correlated(value, old))
    is_whole = len(parts) == len(value) == len(old)
    return is_whole and all(is_unchanged(part, before, child) for _, part, child, before in parts)


@dataclass
class _Outcome:
    causes: list[Cause] = field(default_factory=list)
    checks: int = 0  # Weighted as upstream does. Of the alternatives that fail, the one with most gives its causes.

    def add(self, other: "_Outcome") -> None:
        self.causes += other.causes
        self.checks += other.checks


def causes(value: Json, structural: Structural, at: FieldPath, old: Json = ABSENT) -> Causes:
    yield from keyword_causes(value, structural, at, old)
    yield from _embedded_resources(value, structural, at)


def keyword_causes(value: Json, structural: Structural, at: FieldPath, old: Json) -> list[Cause]:
    return _check(value, structural, at, old).causes


def _check(value: Json, structural: Structural, at: FieldPath, old: Json = ABSENT) -> _Outcome:
    props = structural.props
    here = at if at.text else NOWHERE
    actual = _type_of(value)
    outcome = _Outcome(checks=_CHECKS[actual])
    wanted = ("integer", "string") if props.x_kubernetes_int_or_string else (props.type,) if props.type else ()
    if _has_type(value, actual, wanted, structural):
        outcome.checks += 1 if value is None else 2 * bool(wanted or structural.format_check)
    else:
        outcome.checks += value is not None
        expected = ",".join(wanted) or props.format
        outcome.causes.append(here.wrong_type(f'{at} in body must be of type {expected}: "{actual}"', actual))
    if props.enum and not _is_among(value, props.enum):
        outcome.causes.append(here.unsupported(value, (choice.value for choice in props.enum)))
    if check := _KEYWORDS.get(actual):
        outcome.causes += check(value, structural, at)
    outcome.checks += bool(actual == "string" and structural.format_check)
    for name, alternatives in structural.junctors.items() if value is not None else ():
        outcome.add(_junctor(name, [_check(value, each, at) for each in alternatives], at))
    for key, part, child, before in structural.correlated(value, old):
        outcome.add(_check(part, child, at / key if isinstance(key, str) else at[key], before))
    return _Outcome() if outcome.causes and is_unchanged(value, old, structural) else outcome


def _type_of(value: Json) -> str:
    return "number" if type(value) is int and value not in numbers.INT64 else _TYPES[type(value)]


def _has_type(value: Json, actual: str, wanted: tuple[str, ...], structural: Structural) -> bool:
    if value is None:
        return not wanted or structural.props.nullable
    if actual in wanted or (actual == "integer" and "number" in wanted):
        return True
    if "integer" in wanted or "number" in wanted:
        return actual == "number" and numbers.is_nearly_whole(value)
    # Upstream leaves a string or a list to the format, whatever the type is.
    return actual in ("string", "array") if structural.format_check else not wanted


def _is_among(value: Json, choices: Sequence[RawExtension]) -> bool:
    """Check an enum. Upstream drops a fraction before it compares with an integer, and never matches null."""
    if isinstance(value, float) and RawExtension.of(int(value)) in choices:
        return True
    return value is not None and RawExtension.of(value) in choices


def _junctor(name: str, outcomes: list[_Outcome], at: FieldPath) -> _Outcome:
    passed = [outcome for outcome in outcomes if not outcome.causes]
    holds, rule = {
        "allOf": (len(passed) == len(outcomes), "must validate all the schemas (allOf)"),
        "anyOf": (bool(passed), "must validate at least one schema (anyOf)"),
        "oneOf": (len(passed) == 1, "must validate one and only one schema (oneOf)"),
        "not": (not passed, "must not validate the schema (not)"),
    }[name]
    whole = _Outcome([] if holds else [NOWHERE.invalid(f'"{at}" {rule}', "")])
    if name == "allOf":
        for outcome in outcomes:
            whole.add(outcome)
    elif name != "not" and (holds or not passed):
        whole.add(passed[0] if holds else max(outcomes, key=lambda outcome: outcome.checks))
    return whole


def _string(value: str, structural: Structural, at: FieldPath) -> Causes:
    props = structural.props
    if props.max_length is not None and len(value) > props.max_length:
        yield at.too_long(props.max_length)
    elif len(value) < (props.min_length or 0):
        yield at.invalid(f"{at} in body should be at least {props.min_length} chars long", value)
    elif props.pattern and not regex.compiled(props.pattern).search(value):
        yield at.invalid(f"{at} in body should match '{props.pattern}'", value)
    if structural.format_check and not structural.format_check(value):
        yield at.wrong_type(f"{at} in body must be of type {props.format}", value)
    if props.format and (rule := NAME_FORMATS.get(props.format.replace("-", ""))) and rule(value):
        yield from since(35, at.wrong_type(f"{at} in body must be of type {props.format}", value))


def _count(count: int, least: int | None, most: int | None, noun: str, at: FieldPath) -> Causes:
    here = at if at.text else NOWHERE
    if count < (least or 0):
        yield here.invalid(f"{at} in body should have at least {least} {noun}", count)
    if most is not None and count > most:
        yield here.too_many(count, most)


def _array(value: list[Json], structural: Structural, at: FieldPath) -> Causes:
    return _count(len(value), structural.props.min_items, structural.props.max_items, "items", at)


def _object(value: dict[str, Json], structural: Structural, at: FieldPath) -> Causes:
    props = structural.props
    yield from _count(len(value), props.min_properties, props.max_properties, "properties", at)
    yield from ((at / name).required() for name in props.required if name not in value)
    if props.additional_properties is False:
        yield from (at.invalid(f"{at / name} in body is a forbidden property", name) for name in value)


def _embedded_resources(value: Json, structural: Structural, at: FieldPath) -> Causes:
    if structural.props.x_kubernetes_embedded_resource and isinstance(value, dict):
        yield from _envelope(value, at)
    for key, part, child, _ in structural.correlated(value, ABSENT) if structural.has_embedded_resources else ():
        yield from _embedded_resources(
            part, child, at / key if isinstance(key, str) and key in structural.properties else at[key]
        )


def _envelope(value: dict[str, Json], at: FieldPath) -> Causes:
    for name in ("apiVersion", "kind"):
        text = value.get(name)
        if name not in value:
            yield (at / name).required()
        elif (
            not text
            or not isinstance(text, str)
            or (names.dns_1035_label(text.lower()) if name == "kind" else text.count("/") > 1)
        ):
            yield (at / name).invalid(f"is not the {name} of any resource", text)
    try:
        meta = json.from_plain(value.get("metadata") or {}, ObjectMeta)
    except ApiError as error:  # Only an apply gets this far with it.
        yield (at / "metadata").invalid(error.message)
        return
    yield from metadata.on_create(meta.replace(name=meta.name or "unnamed"), names.path_segment, at / "metadata")


_KEYWORDS: dict[str, Json] = {
    "string": _string,
    "integer": numbers.causes,
    "number": numbers.causes,
    "array": _array,
    "object": _object,
}


def repeated_elements(value: Json, structural: Structural, at: FieldPath) -> Causes:
    """Yield the duplicates in lists of type `set` or `map`."""
    list_type = structural.props.x_kubernetes_list_type
    items = value if isinstance(value, list) and list_type == "map" else []
    if strays := [index for index, item in enumerate(items) if not isinstance(item, dict | None)]:
        yield at[strays[0]].invalid("must be an object for an array of list-type map", items[strays[0]])
    elif isinstance(value, list) and list_type in ("set", "map"):
        identities = map(structural.key_of if list_type == "map" else json.encode, value)
        firsts = {identity: index for index, identity in reversed(list(repeats(identities)))}
        yield from (at[index].duplicate(value[index]) for index in sorted(firsts.values()))
    for key, part, child, _ in structural.correlated(value, ABSENT):
        if isinstance(part, dict | list):
            yield from repeated_elements(
                part, child, at / key if isinstance(key, str) and key in structural.properties else at[key]
            )


def whole(obj: CustomObject) -> dict[str, Json]:
    """Return an object with its envelope, as its schema and its columns see it."""
    meta = json.to_plain(obj.metadata.replace(managed_fields=()))
    return {"apiVersion": obj.api_version, "kind": obj.kind, "metadata": meta, **obj.body}
