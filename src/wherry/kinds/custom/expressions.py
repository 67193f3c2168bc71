"""A schema's CEL validation rules: the types that they see, what they may cost, and their evaluation."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from wherry.api import cel
from wherry.api.causes import Cause, FieldPath
from wherry.api.types.apiextensions import JSONSchemaProps, ValidationRule
from wherry.api.values import Json
from wherry.frozen import replace
from wherry.kinds.custom.structural import ABSENT, Structural
from wherry.kinds.custom.values import NOWHERE, is_unchanged
from wherry.kinds.expressions import available_functions
from wherry.kinds.rules import Causes, ratcheted

_LARGEST_REQUEST = 3 * 2**20
_MOST_FOR_A_RULE = 10_000_000
_MOST_FOR_A_SCHEMA = 100_000_000
_LONGEST_MESSAGE = 5120
_PLAIN = {"boolean": (cel.BOOL, 4), "integer": (cel.INT, 1), "number": (cel.DOUBLE, 1)}
_SMALLEST_FORMATTED = {"duration": 3, "date": 12, "date-time": 21}
_FIELD_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:\\.|[^'\\])*)'\]")
_TEXT = JSONSchemaProps(type="string")
_ENVELOPE = {
    "apiVersion": Structural(_TEXT),
    "kind": Structural(_TEXT),
    "metadata": Structural(JSONSchemaProps(type="object", properties={"name": _TEXT, "generateName": _TEXT})),
}


def _declared(structural: Structural, name: str) -> tuple[cel.Type, int] | None:
    """Return a schema's CEL type and the fewest JSON bytes of such a value, or None if rules cannot see it."""
    props, room = structural.props, _LARGEST_REQUEST - 2
    if props.x_kubernetes_int_or_string:
        return cel.INT_OR_STRING.bounded(room if props.max_length is None else 4 * max(props.max_length, 0)), 1
    if props.type == "string":
        return _string_type(props), _SMALLEST_FORMATTED.get(props.format, 2)
    inner = structural.items if props.type == "array" else structural.others if props.type == "object" else None
    if not inner:
        return _object_type(structural, name) if props.type == "object" else _PLAIN.get(props.type)
    if not (element := _declared(inner, f"{name}.@element")):
        return None
    if props.type == "object":
        most = room // (element[1] + 6) if props.max_properties is None else props.max_properties
        return cel.map_of(element[0]).bounded(max(most, 0)), 2
    most = room // (element[1] + 1) if props.max_items is None else props.max_items
    is_ordered = props.x_kubernetes_list_type in (None, "atomic")
    listed = cel.list_of(element[0]) if is_ordered else cel.map_list_of(element[0], props.x_kubernetes_list_map_keys)
    return listed.bounded(max(most, 0)), 2


def _string_type(props: JSONSchemaProps) -> cel.Type:
    formatted = cel.STRING_FORMATS.get(props.format)
    if formatted and formatted.max_size:
        return formatted
    if props.max_length is not None:
        return (formatted or cel.STRING).bounded(max(props.max_length, 0) * (1 if formatted else 4))
    longest = max((len(choice.encoded) - 2 for choice in props.enum), default=_LARGEST_REQUEST - 2)
    return (formatted or cel.STRING).bounded(longest)


def _object_type(structural: Structural, name: str) -> tuple[cel.Type, int]:
    properties = dict(structural.properties)
    metadata = properties.get("metadata")
    if structural.is_resource and not (metadata and {*_ENVELOPE} <= {*properties} and len(metadata.properties) >= 2):
        properties |= _ENVELOPE
    fields, smallest = {}, 2
    for key, child in properties.items():
        if declared := _declared(child, f"{name}.{key}"):
            fields[key] = declared[0]
            smallest += (len(key) + declared[1] + 4) * (key in structural.props.required and not child.props.default)
    compared = {key: fields.get(key) or _hidden_type(child) for key, child in properties.items()}
    return replace(cel.object_of(name, fields), properties=compared), smallest


def _hidden_type(structural: Structural) -> cel.Type:
    """Return the type by which `==` compares a property that rules cannot see."""
    if structural.items:
        return cel.list_of(_hidden_type(structural.items))
    return cel.map_of(_hidden_type(structural.others)) if structural.others else cel.UNTYPED


def field_path(text: str, structural: Structural, at: FieldPath) -> FieldPath | None:
    """Resolve a rule's `fieldPath` from `at`. Return None if the schema has no such field."""
    position = 0
    while position < len(text):
        step = _FIELD_STEP.match(text, position)
        name = step and (step[1] or re.sub(r"\\(.)", r"\1", step[2]))
        child = structural.child(name) if name else None
        if not (step and name and child):
            return None
        at = at / name if name in structural.properties else at[name]
        structural = child
        position = step.end()
    return at


@dataclass
class _Rule:
    source: ValidationRule
    own_type: cel.Type

    def _compiled(self, text: str, returns: cel.Type) -> cel.Program:
        old = cel.optional_of(self.own_type) if self.source.optional_old_self else self.own_type
        return cel.Environment({"self": self.own_type, "oldSelf": old}).compile(text, returns)

    @cached_property
    def test(self) -> cel.Program:
        return self._compiled(self.source.rule, cel.BOOL)

    @cached_property
    def message(self) -> cel.Program | None:
        return self._compiled(self.source.message_expression, cel.STRING) if self.source.message_expression else None

    def complaint(self, variables: dict[str, Json], budget: cel.Budget) -> str:
        try:
            computed = self.message.evaluate(variables, budget).strip() if self.message else ""
        except cel.EvalError:
            computed = ""
        if computed and len(computed) <= _LONGEST_MESSAGE and "\n" not in computed:
            return str(computed)
        return self.source.message.strip() or f"failed rule: {self.source.rule.strip()}"


class Rules:
    """The validation rules of one schema, compiled as they are needed."""

    def __init__(self, root: Structural) -> None:
        self._root = root
        self._compiled: dict[Structural, list[_Rule]] = {}

    def _of(self, structural: Structural) -> list[_Rule]:
        if structural not in self._compiled:
            sources = structural.props.x_kubernetes_validations
            declared = _declared(structural, "self") if sources else None
            self._compiled[structural] = [_Rule(source, declared[0]) for source in sources] if declared else []
        return self._compiled[structural]

    def causes(self, value: Json, old: Json, structural: Structural, at: FieldPath) -> Causes:
        try:
            yield from self._walk(value, old, structural, at, cel.Budget(), lambda: False)
        except _Exhausted as exhausted:
            yield exhausted.args[0]

    def _walk(
        self,
        value: Json,
        old: Json,
        structural: Structural,
        at: FieldPath,
        budget: cel.Budget,
        is_spared: Callable[[], bool],
    ) -> Causes:
        """Run the rules on a value and its parts. `is_spared` says if the nearest correlated parent is unchanged."""
        if value is None or not structural.has_rules:
            return
        if old is not ABSENT:
            is_spared = cache(lambda: is_unchanged(value, old, structural))
        for rule in self._of(structural):
            yield from _verdict(rule, value, old, structural, at, budget, is_spared)
        for key, part, child, before in structural.correlated(value, old):
            here = at / key if isinstance(key, str) and key in structural.properties else at[key]
            yield from self._walk(part, before, child, here, budget, is_spared)

    def faults(self, at: FieldPath) -> Causes:
        """Yield what is wrong with the rules themselves."""
        costs: list[tuple[int, FieldPath]] = []
        yield from self._faults(self._root, at, 1, costs, has_past=True)
        if (total := sum(cost for cost, _ in costs)) > _MOST_FOR_A_SCHEMA:
            for cost, where in sorted(costs, key=lambda pair: -pair[0])[:4]:
                if cost >= _MOST_FOR_A_SCHEMA / 100:
                    yield where.forbidden("is among the costliest of a schema whose rules together cost too much")
            yield at.forbidden(_too_costly("the estimated rule cost total", total, _MOST_FOR_A_SCHEMA))

    def _faults(
        self,
        structural: Structural,
        at: FieldPath,
        count: int | None,
        costs: list[tuple[int, FieldPath]],
        *,
        has_past: bool,
    ) -> Causes:
        """Check the rules of one node. `count` is how many such values an object can hold, if that is bounded."""
        props = structural.props
        declared = _declared(structural, "self") if props.x_kubernetes_validations else None
        if props.x_kubernetes_validations and not declared:
            yield (at / "x-kubernetes-validations").invalid("a rule needs a schema that has a type")
        for index, rule in enumerate(self._of(structural) if declared else ()):
            times = _LARGEST_REQUEST // (declared[1] + 1) if count is None and declared else count or 0
            yield from _rule_faults(rule, (at / "x-kubernetes-validations")[index], times, costs, has_past=has_past)
        most = props.max_items if structural.items else props.max_properties if structural.others else 1
        count = None if count is None or most is None else count * max(most, 0)
        has_past = has_past and (not structural.items or props.x_kubernetes_list_type == "map")
        for child, here in structural.children(at):
            if child.has_rules:
                yield from self._faults(child, here, count, costs, has_past=has_past)


class _Exhausted(Exception):
    """Stops the evaluation of all further rules. Its argument is the cause to report."""


def _verdict(
    rule: _Rule,
    value: Json,
    old: Json,
    structural: Structural,
    at: FieldPath,
    budget: cel.Budget,
    is_spared: Callable[[], bool],
) -> Causes:
    source = rule.source
    has_old = old is not ABSENT and old is not None
    here = at if at.text else NOWHERE
    if "oldSelf" in rule.test.variables and not (has_old or source.optional_old_self):
        return
    variables = {
        "self": value,
        "oldSelf": (cel.Maybe(old) if has_old else cel.NOTHING) if source.optional_old_self else old,
    }
    try:
        if rule.test.evaluate(variables, budget) is True:
            return
        complaint = rule.complaint(variables, budget)
    except cel.CostError as error:
        raise _Exhausted(here.invalid(f"call cost exceeds limit for rule: {source.rule.strip()}: {error}")) from None
    except cel.EvalError as error:
        yield here.invalid(f"{error} evaluating rule: {source.message.strip() or source.rule.strip()}")
        return
    here = field_path(source.field_path, structural, at) or here if source.field_path else here
    shown = structural.props.type if isinstance(value, dict | list) else value
    by_reason: dict[str | None, Cause] = {
        "FieldValueForbidden": here.forbidden(complaint),
        "FieldValueRequired": here.required(complaint),
        "FieldValueDuplicate": here.duplicate(shown),
    }
    cause = by_reason.get(source.reason) or here.invalid(complaint, shown)
    # As with the keywords, a rule that does not look at the past spares what has not changed.
    yield ratcheted(cause) if "oldSelf" not in rule.test.variables and is_spared() else cause


def _rule_faults(
    rule: _Rule, at: FieldPath, times: int, costs: list[tuple[int, FieldPath]], *, has_past: bool
) -> Causes:
    for field, program_of, factor in (
        ("rule", lambda: rule.test, times),
        ("messageExpression", lambda: rule.message, 1),
    ):
        try:
            program = program_of()  # type: ignore[no-untyped-call]
        except cel.CompileError as error:
            yield (at / field).invalid(f"compilation failed: {error}")
            if field == "rule":
                return
            break
        if program:
            yield from available_functions(program, at / field)
            costs.append((program.estimated_cost * factor, at / field))
            if costs[-1][0] > _MOST_FOR_A_RULE:
                yield (at / field).forbidden(_too_costly(f"estimated {field} cost", costs[-1][0], _MOST_FOR_A_RULE))
    if "oldSelf" not in rule.test.variables:
        if rule.source.optional_old_self is not None:
            yield (at / "optionalOldSelf").invalid("may be set only if the rule uses oldSelf")
    elif not has_past:
        yield (at / "rule").invalid("oldSelf cannot be used inside a list whose x-kubernetes-list-type is not map")


def _too_costly(what: str, cost: int, limit: int) -> str:
    remedy = "simplify the rule, or bound what it reads with maxItems, maxProperties and maxLength"
    return f"{what} exceeds budget by factor of {cost / limit:.3g}x: {remedy}"
