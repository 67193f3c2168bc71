"""ValidatingAdmissionPolicy: rules, written in CEL, that writes must pass."""

import re
from collections.abc import Callable

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.admissionregistration import ValidatingAdmissionPolicy as Policy
from wherry.api.types.admissionregistration import ValidatingAdmissionPolicySpec
from wherry.kinds import metadata
from wherry.kinds.admissionregistration import matching, policy_spec
from wherry.kinds.admissionregistration.policy_kind import policy_kind
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column
from wherry.kinds.rules import Causes, distinct, indexed, one_of, optional_text, required_text, text
from wherry.kinds.status import STATUS, clear_status, keep_status, sole_status_subresource

_SPEC = FieldPath("spec")
_VALIDATIONS, _ANNOTATIONS = _SPEC / "validations", _SPEC / "auditAnnotations"
_MOST_ANNOTATIONS, _LONGEST_ANNOTATION = 20, 5 * 1024


def _one_line(message: str) -> str | None:
    return "must be one line, and not blank" if not message.strip() or re.search(r"[\r\n]", message.strip()) else None


def _expressions(spec: ValidatingAdmissionPolicySpec, check: Callable[..., Causes]) -> Causes:
    for validation, at in indexed(spec.validations, _VALIDATIONS):
        yield from check(validation.expression.strip(), "validation", at / "expression")
        if validation.message_expression:
            yield from check(validation.message_expression, "message", at / "messageExpression")
    for annotation, at in indexed(spec.audit_annotations, _ANNOTATIONS):
        source = annotation.value_expression.strip()
        if len(source.encode()) > _LONGEST_ANNOTATION:
            yield (at / "valueExpression").required(f"must be no more than {_LONGEST_ANNOTATION} bytes")
        else:
            yield from check(source, "annotation", at / "valueExpression")


def validate(policy: Policy) -> Causes:
    from wherry.kinds.admissionregistration.expressions import ExpressionCompiler

    spec = policy.spec
    compiler = ExpressionCompiler(has_params=spec.param_kind is not None)
    yield from policy_spec.validate(policy, compiler)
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
    yield from _expressions(spec, compiler.check)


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


KIND = policy_kind(
    Policy,
    defaults_for(ValidatingAdmissionPolicySpec, failure_policy="Fail", match_constraints=matching.default_resources),
    prepare_create=clear_status,
    prepare_update=keep_status,
    validate=validate,
    reset_fields=STATUS,
    subresources=(sole_status_subresource(validate_status),),
    columns=(
        Column("Validations", lambda policy: len(policy.spec.validations), "integer"),
        policy_spec.PARAM_KIND,
        AGE,
    ),
)
