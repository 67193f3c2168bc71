"""ValidatingAdmissionPolicy: rules, written in CEL, that writes must pass."""

import re
from functools import partial

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.admissionregistration import ParamKind, ValidatingAdmissionPolicySpec
from wherry.api.types.admissionregistration import ValidatingAdmissionPolicy as Policy
from wherry.kinds import metadata
from wherry.kinds.admissionregistration import matching
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, distinct, indexed, one_of, optional_text, required_text, text
from wherry.kinds.status import STATUS, clear_status, keep_status, sole_status_subresource, spec_of

_SPEC = FieldPath("spec")
_VALIDATIONS, _ANNOTATIONS = _SPEC / "validations", _SPEC / "auditAnnotations"
_MOST_ANNOTATIONS, _LONGEST_ANNOTATION = 20, 5 * 1024


def _api_version(value: str) -> str | None:
    group, _, version = value.rpartition("/")
    if group and (problem := names.dns_subdomain(group)):
        return f"the group {problem}"
    problem = names.dns_1035_label(version)
    return problem and f"the version {problem}"


def _param_kind(kind: ParamKind, at: FieldPath) -> Causes:
    yield from required_text(kind.api_version, _api_version, at / "apiVersion")
    yield from required_text(kind.kind.lower(), names.dns_1035_label, at / "kind")


def _one_line(message: str) -> str | None:
    return "must be one line, and not blank" if not message.strip() or re.search(r"[\r\n]", message.strip()) else None


def _expressions(spec: ValidatingAdmissionPolicySpec) -> Causes:
    from wherry.kinds.admissionregistration import expressions

    problem = expressions.ExpressionCompiler(has_params=spec.param_kind is not None).problem
    for variable, at in indexed(spec.variables, _SPEC / "variables"):
        yield from required_text(variable.name if variable.name.strip() else "", expressions.identifier, at / "name")
        rule = partial(problem, purpose="variable", name=variable.name)
        yield from required_text(variable.expression.strip(), rule, at / "expression")
    for validation, at in indexed(spec.validations, _VALIDATIONS):
        yield from required_text(
            validation.expression.strip(), partial(problem, purpose="validation"), at / "expression"
        )
        yield from optional_text(
            validation.message_expression, partial(problem, purpose="message"), at / "messageExpression"
        )
    for annotation, at in indexed(spec.audit_annotations, _ANNOTATIONS):
        source = annotation.value_expression.strip()
        if len(source.encode()) > _LONGEST_ANNOTATION:
            yield (at / "valueExpression").required(f"must be no more than {_LONGEST_ANNOTATION} bytes")
        else:
            yield from required_text(source, partial(problem, purpose="annotation"), at / "valueExpression")


def validate(policy: Policy) -> Causes:
    spec = policy.spec
    yield from one_of(spec.failure_policy, matching.FAILURE_POLICIES, _SPEC / "failurePolicy")
    if spec.param_kind:
        yield from _param_kind(spec.param_kind, _SPEC / "paramKind")
    if not spec.match_constraints:
        yield (_SPEC / "matchConstraints").required("say which requests the policy is about")
    else:
        yield from matching.resources(spec.match_constraints, _SPEC / "matchConstraints")
        if not spec.match_constraints.resource_rules:
            yield (_SPEC / "matchConstraints.resourceRules").required()
    yield from matching.conditions(spec.match_conditions, _SPEC / "matchConditions", has_params=bool(spec.param_kind))
    if not spec.validations and not spec.audit_annotations:
        yield from (at.required("list validations or auditAnnotations") for at in (_VALIDATIONS, _ANNOTATIONS))
    for validation, at in indexed(spec.validations, _VALIDATIONS):
        yield from optional_text(validation.message, _one_line, at / "message")
        yield from one_of(validation.reason, ("Forbidden", "Invalid", "RequestEntityTooLarge"), at / "reason")
    if len(spec.audit_annotations) > _MOST_ANNOTATIONS:
        yield _ANNOTATIONS.invalid(f"must have at most {_MOST_ANNOTATIONS} items")
    yield from distinct((annotation.key for annotation in spec.audit_annotations), _ANNOTATIONS, "key")
    for annotation, at in indexed(spec.audit_annotations, _ANNOTATIONS):
        yield from text(f"{policy.metadata.name}/{annotation.key}", names.qualified_name, at / "key")
    yield from _expressions(spec)


def _field_path(path: str) -> str | None:
    is_path = re.fullmatch(r"(?=[\w.$@[]|-[0-9])(?:[^\[\]\n]|\[(?:\*|-?[0-9]*(?::-?[0-9]*){0,2}|'[^']*')\])*", path)
    return None if is_path else "must be a JSONPath, as in spec.validations[0].expression"


def validate_status(policy: Policy, _: Policy) -> Causes:
    checking = policy.status.type_checking
    yield from metadata.standard_conditions(policy.status.conditions, FieldPath("status.conditions"))
    for warning, at in indexed(
        checking.expression_warnings if checking else (), FieldPath("status.typeChecking.expressionWarnings")
    ):
        yield from required_text(warning.field_ref.strip(), _field_path, at / "fieldRef")
        if not warning.warning:
            yield (at / "warning").required()


def _parameter(policy: Policy) -> str:
    return f"{kind.api_version}/{kind.kind}" if (kind := policy.spec.param_kind) else "<unset>"


KIND = Kind(
    Policy,
    categories=("api-extensions",),
    default=defaults_for(
        Policy,
        spec=defaults_for(
            ValidatingAdmissionPolicySpec, failure_policy="Fail", match_constraints=matching.default_resources
        ),
    ),
    prepare_create=clear_status,
    prepare_update=keep_status,
    generation=spec_of,
    validate=validate,
    reset_fields=STATUS,
    subresources=(sole_status_subresource(validate_status),),
    update_needs_version=True,
    columns=(
        Column("Validations", lambda policy: len(policy.spec.validations), "integer"),
        Column("ParamKind", _parameter),
        AGE,
    ),
)
