"""What a definition's schema may say: a part of OpenAPI, in which every field has one known type."""

from collections.abc import Iterator

from wherry.api import regex
from wherry.api.causes import FieldPath
from wherry.api.errors import ApiError
from wherry.api.types.apiextensions import JSONSchemaProps
from wherry.kinds.as_sent import is_given
from wherry.kinds.custom import values
from wherry.kinds.custom.formats import NAME_FORMATS
from wherry.kinds.custom.pruning import pruned
from wherry.kinds.custom.structural import ABSENT, ENVELOPE, Structural
from wherry.kinds.rules import Causes, one_of, repeats

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")
_UNSUPPORTED = ("id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref", "uniqueItems")
_LIST_TYPE, _LIST_KEYS, _MAP_TYPE = "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"
_PRESERVE, _EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
_RULES = "x-kubernetes-validations"
_NOT_IN_JUNCTORS = (
    "type", "additionalProperties", "default", "title", "description", "nullable",
    _PRESERVE, _EMBEDDED, "x-kubernetes-int-or-string", _LIST_TYPE, _LIST_KEYS, _MAP_TYPE, _RULES,
)  # fmt: skip
_NOT_AT_A_ROOT_WITH_STATUS = (
    "allOf", "anyOf", "oneOf", "not", "enum", "default", "maxProperties", "minProperties", "additionalProperties",
    _MAP_TYPE, _EMBEDDED,
)  # fmt: skip
_INT_OR_STRING = (JSONSchemaProps(type="integer"), JSONSchemaProps(type="string"))
_ATTRIBUTES = dict(zip(JSONSchemaProps.__struct_encode_fields__, JSONSchemaProps.__struct_fields__, strict=True))
_BLANK = JSONSchemaProps()
_NUMBER_FORMATS = {"integer": ("int32", "int64"), "number": ("float", "double")}


def _said(props: JSONSchemaProps, keywords: tuple[str, ...]) -> list[str]:
    return [word for word in keywords if getattr(props, _ATTRIBUTES[word]) != getattr(_BLANK, _ATTRIBUTES[word])]


def _junctors(structural: Structural, at: FieldPath) -> Iterator[tuple[Structural, FieldPath]]:
    for name, structurals in structural.junctors.items():
        yield from (
            (each, at / name if name == "not" else (at / name)[index]) for index, each in enumerate(structurals)
        )


def schema(props: JSONSchemaProps, at: FieldPath, *, has_status: bool) -> Causes:
    """Validate a schema in stages, each of which relies on those before it."""
    root = Structural(props, is_root=True)
    found = list(_keywords(root, at, in_metadata=False, allows_default=True))
    if props.nullable:
        found.append((at / "nullable").forbidden("an object cannot be null"))
    if has_status and (said := _said(props, _NOT_AT_A_ROOT_WITH_STATUS)):
        found.append(at.invalid(f"with a status subresource, the root may not have {', '.join(said)}"))
    if _is_readable(root):
        found += list(_structural(root, at)) or _defaults(root, at)
    elif not found:
        found.append(at.invalid("$schema is not supported in a definition"))
    yield from found
    if not found and root.has_rules:
        from wherry.kinds.custom.expressions import Rules

        rules = Rules(root)
        yield from list(rules.faults(at)) or (
            cause
            for structural, here in _all(root, at)
            if structural.props.default
            for cause in rules.causes(structural.props.default.value, ABSENT, structural, here / "default")
        )


def unknown_formats(props: JSONSchemaProps, minor: int) -> Iterator[str]:
    """Yield the formats that a release warns of. Before 1.36, those are only the formats of strings."""
    for structural, _ in _all(Structural(props), FieldPath()):
        kind, name = structural.props.type, structural.props.format
        if kind in ("", "string"):
            is_known = bool(structural.format_check) or (minor >= 35 and name.replace("-", "") in NAME_FORMATS)
        else:
            is_known = name in _NUMBER_FORMATS.get(kind, ())
        if name and not is_known and (kind == "string" or minor >= 36):
            yield name


def _all(structural: Structural, at: FieldPath) -> Iterator[tuple[Structural, FieldPath]]:
    yield structural, at
    for child, here in structural.children(at):
        yield from _all(child, here)


def _is_readable(structural: Structural) -> bool:
    """Return whether a schema uses only the keywords that a structural schema has."""
    props = structural.props
    return not (
        _said(props, ("$schema", *_UNSUPPORTED[:-1]))
        or (isinstance(props.items, tuple) and props.items)
        or props.x_kubernetes_preserve_unknown_fields is False
    ) and all(
        _is_readable(child) for child, _ in (*structural.children(FieldPath()), *_junctors(structural, FieldPath()))
    )


def _unsupported_children(props: JSONSchemaProps, at: FieldPath) -> Iterator[tuple[Structural, FieldPath]]:
    """Yield the schemas under unsupported keywords, so that their faults are reported too."""
    for word, members in (("definitions", props.definitions), ("dependencies", props.dependencies)):
        yield from (
            (Structural(each), (at / word)[name]) for name, each in members.items() if isinstance(each, JSONSchemaProps)
        )
    if isinstance(props.items, tuple):
        yield from ((Structural(each), (at / "items")[index]) for index, each in enumerate(props.items))


def _keywords(structural: Structural, at: FieldPath, *, in_metadata: bool, allows_default: bool) -> Causes:
    props = structural.props
    yield from one_of(props.type or None, _TYPES, at / "type")
    if props.type == "null":
        yield (at / "type").forbidden("say `nullable: true` instead")
    yield from ((at / word).forbidden("is not supported in a definition") for word in _said(props, _UNSUPPORTED))
    if is_given(props.dependencies) and not props.dependencies:
        yield (at / "dependencies").forbidden("is not supported in a definition")
    if isinstance(props.items, tuple) and props.items:
        yield (at / "items").forbidden("must be one schema, not a list of them")
    if props.properties and props.additional_properties not in (None, True):
        yield (at / "additionalProperties").forbidden("say this or properties, not both")
    if props.x_kubernetes_preserve_unknown_fields is False:
        yield (at / _PRESERVE).invalid("must be true, or left out", False)
    if props.default and not allows_default:
        yield (at / "default").forbidden("an object's own kind, version and metadata take no defaults")
    if in_metadata and props.x_kubernetes_embedded_resource:
        yield (at / _EMBEDDED).forbidden("metadata cannot hold a resource")
    yield from _collection_types(structural, at)
    yield from _rule_texts(structural, at / _RULES)
    for child, here in (*structural.children(at), *_junctors(structural, at), *_unsupported_children(props, at)):
        is_envelope = structural.is_resource and any(child is structural.properties.get(name) for name in ENVELOPE)
        may_default = (
            allows_default
            and not (is_envelope and structural.is_root)
            and not (in_metadata and child is structural.others)
        )
        yield from _keywords(child, here, in_metadata=in_metadata or is_envelope, allows_default=may_default)


def _must_be(wanted: str, actual: str | None, at: FieldPath, because: str) -> Causes:
    if actual != wanted:
        why = f"must be {wanted} {because}"
        yield at.invalid(why, actual) if actual else at.required(why)


def _collection_types(structural: Structural, at: FieldPath) -> Causes:
    props, items = structural.props, structural.items
    list_type, keys = props.x_kubernetes_list_type, props.x_kubernetes_list_map_keys
    yield from one_of(props.x_kubernetes_map_type, ("atomic", "granular"), at / _MAP_TYPE)
    yield from one_of(list_type, ("atomic", "set", "map"), at / _LIST_TYPE)
    if props.x_kubernetes_map_type is not None:
        yield from _must_be("object", props.type, at / "type", f"with {_MAP_TYPE}")
    if list_type is not None:
        yield from _must_be("array", props.type, at / "type", f"with {_LIST_TYPE}")
    if keys:
        yield from _must_be("map", list_type, at / _LIST_TYPE, f"with {_LIST_KEYS}")
    if items and list_type in ("set", "map") and items.props.nullable:
        yield (at / "items.nullable").forbidden(f"the elements of a {list_type} cannot be null")
    if items and list_type == "set":
        if items.props.type == "array" and items.props.x_kubernetes_list_type not in (None, "atomic"):
            yield (at / "items" / _LIST_TYPE).invalid("must be atomic in a set")
        if items.props.type == "object" and items.props.x_kubernetes_map_type != "atomic":
            yield (at / "items" / _MAP_TYPE).invalid("must be atomic in a set")
    if list_type == "map":
        yield from _list_keys(structural, at)


def _list_keys(structural: Structural, at: FieldPath) -> Causes:
    items, keys = structural.items, structural.props.x_kubernetes_list_map_keys
    if not keys:
        yield (at / _LIST_KEYS).required("a list of type map needs its keys")
    if not items:
        yield (at / "items").required("a list of type map needs a schema for its elements")
        return
    if items.props.type != "object":
        yield (at / "items.type").invalid("must be object in a list of type map", items.props.type)
    elif any(repeats(keys)) or not set(keys) <= set(items.properties):
        yield (at / _LIST_KEYS).invalid("must name properties of the elements, each once", keys)
    for name in keys:
        if key := items.props.properties.get(name):
            here = (at / "items.properties")[name]
            if key.type in ("array", "object"):
                yield (here / "type").invalid("a key must be a scalar", key.type)
            if not key.default and name not in items.props.required:
                yield (here / "default").required("a key must be required, or have a default")
            if key.nullable:
                yield (here / "nullable").forbidden("a key cannot be null")


def _rule_texts(structural: Structural, at: FieldPath) -> Causes:
    for index, rule in enumerate(structural.props.x_kubernetes_validations):
        from wherry.kinds.custom.expressions import field_path

        here = at[index]
        text = rule.rule.strip()
        message = rule.message.strip()
        if not text:
            yield (here / "rule").required()
        elif (rule.message and not message) or "\n" in message:
            yield (here / "message").invalid("must be one line of text", rule.message)
        elif "\n" in text and not message:
            yield (here / "message").required("a rule of several lines needs a message")
        if rule.message_expression and not rule.message_expression.strip():
            yield (here / "messageExpression").required("must not be blank")
        yield from one_of(rule.reason, _REASONS, here / "reason")
        if not field_path(rule.field_path, structural, FieldPath()):
            yield (here / "fieldPath").invalid("must lead to a field of the schema, as in .spec.size", rule.field_path)


def _structural(structural: Structural, at: FieldPath) -> Causes:
    props = structural.props
    if structural.is_resource:
        yield from _resource(structural, at)
    elif not (props.type or props.x_kubernetes_int_or_string or structural.keeps_unknown):
        yield (at / "type").required("every field of a structural schema has a type")
    if props.type == "array" and not structural.items:
        yield (at / "items").required("an array needs a schema for its elements")
    if props.x_kubernetes_int_or_string:
        yield from (
            (at / word).invalid("cannot be set on an int-or-string", True)
            for word in _said(props, (_PRESERVE, _EMBEDDED))
        )
    yield from _pattern(structural, at)
    for alternative, here in _junctors(structural, at):
        spells_int_or_string = (
            alternative.props in _INT_OR_STRING and props.any_of == _INT_OR_STRING
        ) or alternative.props.any_of == _INT_OR_STRING
        if not spells_int_or_string:
            yield from _in_junctor(alternative, here)
        if structural.is_root:
            yield from _declared_outside(alternative, structural, at)
    for child, here in structural.children(at):
        yield from _structural(child, here)


def _resource(structural: Structural, at: FieldPath) -> Causes:
    props = structural.props
    if props.type or props.x_kubernetes_embedded_resource or not structural.keeps_unknown:
        yield from _must_be("object", props.type, at / "type", "for a resource")
    if props.additional_properties is not None:
        yield (at / "additionalProperties").forbidden("a resource cannot be a map")
    if props.x_kubernetes_embedded_resource and not (props.properties or structural.keeps_unknown):
        yield (at / "properties").required(f"an embedded resource needs these, or {_PRESERVE}")
    for name, wanted in zip(ENVELOPE, ("string", "string", "object"), strict=True):
        if name in props.properties and props.properties[name].type != wanted:
            yield ((at / "properties")[name] / "type").invalid(f"must be {wanted}", props.properties[name].type)
    if structural.is_root and (metadata := props.properties.get("metadata")):
        others = {name: child for name, child in metadata.properties.items() if name not in ("name", "generateName")}
        if metadata.replace(type="", default=None, properties=others) != _BLANK:
            yield (at / "properties")["metadata"].forbidden("of metadata, only name and generateName can be restricted")


def _pattern(structural: Structural, at: FieldPath) -> Causes:
    try:
        if structural.props.pattern:
            regex.compiled(structural.props.pattern)
    except ValueError as error:
        yield (at / "pattern").invalid(str(error))


def _in_junctor(structural: Structural, at: FieldPath) -> Causes:
    for word in _said(structural.props, _NOT_IN_JUNCTORS):
        yield (at / word).forbidden("must stand outside allOf, anyOf, oneOf and not")
    if "metadata" in structural.properties:
        yield (at / "properties")["metadata"].forbidden("must stand outside allOf, anyOf, oneOf and not")
    yield from _pattern(structural, at)
    for child, here in (*structural.children(at), *_junctors(structural, at)):
        if child is not structural.others:
            yield from _in_junctor(child, here)


def _declared_outside(alternative: Structural, structural: Structural | None, at: FieldPath) -> Causes:
    if not structural:
        yield at.required("it is named in allOf, anyOf, oneOf or not, and must be declared outside them too")
        return
    for nested, _ in _junctors(alternative, at):
        yield from _declared_outside(nested, structural, at)
    if alternative.items:
        yield from _declared_outside(alternative.items, structural.items, at / "items")
    for name, child in alternative.properties.items():
        yield from _declared_outside(child, structural.child(name), (at / "properties")[name])


def _defaults(root: Structural, at: FieldPath) -> Causes:
    for structural, here in _all(root, at) if root.has_defaults else ():
        if default := structural.props.default:
            unknown: list[str] = []
            try:
                pruned(default.value, structural, unknown.append)
            except ApiError as error:
                unknown.append(error.message)
            if unknown:
                yield (here / "default").invalid(f"must fit its schema: {', '.join(unknown)}", default.value)
            for cause in values.causes(default.value, structural, here / "default"):
                is_of_the_whole = cause.field == values.NOWHERE.text
                yield cause.replace(field=(here / "default").text) if is_of_the_whole else cause
