"""Checks a value against the OpenAPI keywords of its shape.

On an update, a part that has not changed is not checked again: a schema that grows stricter locks nobody out.
"""

from fractions import Fraction

from wherry.api import names, regex
from wherry.api.causes import Cause, Path
from wherry.api.codecs import json
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import Json, Opaque
from wherry.kinds import metadata
from wherry.kinds.custom.formats import FORMATS
from wherry.kinds.custom.shape import ABSENT, Shape
from wherry.kinds.rules import Causes, repeats

NOWHERE = Path("<nil>")  # How Kubernetes spells the path of a cause that is about the whole object.
_TYPES: dict[type, str] = {
    str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", type(None): "null",
}  # fmt: skip


def is_same(value: Json, old: Json) -> bool:
    return value == old and type(value) is type(old)


def causes(value: Json, shape: Shape, at: Path, old: Json = ABSENT) -> Causes:
    if is_same(value, old):
        return
    props, here = shape.props, at if at.text else NOWHERE
    wanted = ("integer", "string") if props.x_kubernetes_int_or_string else (props.type,) if props.type else ()
    actual = _TYPES[type(value)]
    if (
        wanted
        and actual not in wanted
        and (actual, props.type) != ("integer", "number")
        and not (value is None and props.nullable)
    ):
        yield here.wrong_type(f'{at} in body must be of type {",".join(wanted)}: "{actual}"', actual)
    if props.enum and Opaque.of(value) not in props.enum:
        yield here.unsupported(value, (choice.value for choice in props.enum))
    if value is None:
        return
    if check := _KEYWORDS.get(actual):
        yield from check(value, shape, at)
    for name, alternatives in shape.junctors.items():
        yield from _junctor(name, [list(causes(value, each, at)) for each in alternatives], at)
    for key, part, child, before in shape.correlated(value, old):
        yield from causes(part, child, at / key if isinstance(key, str) else at[key], before)


def _junctor(name: str, outcomes: list[list[Cause]], at: Path) -> Causes:
    passed = sum(not found for found in outcomes)
    holds, rule = {
        "allOf": (passed == len(outcomes), "must validate all the schemas (allOf)"),
        "anyOf": (passed > 0, "must validate at least one schema (anyOf)"),
        "oneOf": (passed == 1, "must validate one and only one schema (oneOf)"),
        "not": (passed == 0, "must not validate the schema (not)"),
    }[name]
    if not holds:
        yield NOWHERE.invalid(f'"{at}" {rule}', "")
        if name == "allOf":
            yield from (cause for found in outcomes for cause in found)
        elif not passed:
            yield from min(outcomes, key=len)


def _string(value: str, shape: Shape, at: Path) -> Causes:
    props = shape.props
    if props.max_length is not None and len(value) > props.max_length:
        yield at.too_long(props.max_length)
    elif len(value) < (props.min_length or 0):
        yield at.invalid(f"{at} in body should be at least {props.min_length} chars long", value)
    elif props.pattern and not regex.compiled(props.pattern).search(value):
        yield at.invalid(f"{at} in body should match '{props.pattern}'", value)
    if (accepts := FORMATS.get(props.format.replace("-", ""))) and not accepts(value):
        yield at.wrong_type(f"{at} in body must be of type {props.format}", value)


def _number(value: float, shape: Shape, at: Path) -> Causes:
    props = shape.props
    for bound, is_exclusive, word, sign in (
        (props.maximum, props.exclusive_maximum, "less", 1),
        (props.minimum, props.exclusive_minimum, "greater", -1),
    ):
        if bound is not None and (sign * value > sign * bound or (is_exclusive and value == bound)):
            yield at.invalid(f"{at} in body should be {word} than {'or equal to ' * (not is_exclusive)}{bound}", value)
    factor = props.multiple_of
    if factor is not None and isinstance(value, int):  # For a whole number, Kubernetes drops the factor's fraction.
        factor = int(factor)
    if factor is not None and (factor <= 0 or Fraction(str(value)) % Fraction(str(factor))):
        yield at.invalid(f"{at} in body should be a multiple of {props.multiple_of}", value)
    if props.type == "integer" and not -(2**63) <= value < 2**63:  # Kubernetes does not hold `int32` to its range.
        yield NOWHERE.invalid(f"{at} must fit in 64 bits", value)


def _count(count: int, least: int | None, most: int | None, noun: str, at: Path) -> Causes:
    here = at if at.text else NOWHERE
    if count < (least or 0):
        yield here.invalid(f"{at} in body should have at least {least} {noun}", count)
    if most is not None and count > most:
        yield here.too_many(count, most)


def _array(value: list[Json], shape: Shape, at: Path) -> Causes:
    return _count(len(value), shape.props.min_items, shape.props.max_items, "items", at)


def _object(value: dict[str, Json], shape: Shape, at: Path) -> Causes:
    props = shape.props
    yield from _count(len(value), props.min_properties, props.max_properties, "properties", at)
    yield from ((at / name).required() for name in props.required if name not in value)
    if props.additional_properties is False:
        yield from (at.invalid(f"{at / name} in body is a forbidden property", name) for name in value)
    if props.x_kubernetes_embedded_resource:
        yield from _envelope(value, at)


def _envelope(value: dict[str, Json], at: Path) -> Causes:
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
    meta = json.from_plain(value.get("metadata") or {}, ObjectMeta)
    yield from metadata.on_create(meta.replace(name=meta.name or "unnamed"), names.path_segment, at / "metadata")


_KEYWORDS: dict[str, Json] = {
    "string": _string,
    "integer": _number,
    "number": _number,
    "array": _array,
    "object": _object,
}


def repeated_elements(value: Json, shape: Shape, at: Path) -> Causes:
    """In the lists that are sets or have keys."""
    list_type = shape.props.x_kubernetes_list_type
    if isinstance(value, list) and list_type in ("set", "map"):
        identities = map(shape.key_of if list_type == "map" else json.encode, value)
        firsts = {identity: index for index, identity in reversed(list(repeats(identities)))}
        yield from (at[index].duplicate(value[index]) for index in sorted(firsts.values()))
    for key, part, child, _ in shape.correlated(value, ABSENT):
        if isinstance(part, dict | list):
            yield from repeated_elements(
                part, child, at / key if isinstance(key, str) and key in shape.properties else at[key]
            )
