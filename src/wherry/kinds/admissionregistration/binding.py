"""ValidatingAdmissionPolicyBinding and MutatingAdmissionPolicyBinding: put a policy into force, with its parameters."""

from typing import Any

from wherry.api import names, selectors
from wherry.api.causes import FieldPath
from wherry.api.types.admissionregistration import (
    MutatingAdmissionPolicyBinding,
    MutatingAdmissionPolicyBindingSpec,
    ParamRef,
    ValidatingAdmissionPolicyBinding,
    ValidatingAdmissionPolicyBindingSpec,
)
from wherry.kinds import metadata
from wherry.kinds.admissionregistration import matching
from wherry.kinds.admissionregistration.policy_kind import policy_kind
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column
from wherry.kinds.rules import Causes, distinct, indexed, one_of, optional_text, required_choice, required_text

Binding = MutatingAdmissionPolicyBinding | ValidatingAdmissionPolicyBinding
_SPEC = FieldPath("spec")


def _parameters(reference: ParamRef, at: FieldPath) -> Causes:
    yield from optional_text(reference.name, names.path_segment, at / "name")
    yield from metadata.label_selector(reference.selector, at / "selector")
    if reference.name and reference.selector:
        yield from ((at / field).forbidden("set name or selector, not both") for field in ("name", "selector"))
    elif not reference.name and not reference.selector:
        yield at.required("set name or selector")
    yield from required_choice(reference.parameter_not_found_action, ("Deny", "Allow"), at / "parameterNotFoundAction")


def _validate(binding: Binding) -> Causes:
    spec = binding.spec
    yield from required_text(spec.policy_name, names.dns_subdomain, _SPEC / "policyName")
    if spec.param_ref:
        yield from _parameters(spec.param_ref, _SPEC / "paramRef")
    if spec.match_resources:
        yield from matching.resources(spec.match_resources, _SPEC / "matchResources")


def _validate_mutating(binding: MutatingAdmissionPolicyBinding) -> Causes:
    yield from _validate(binding)
    yield from matching.no_deletions(binding.spec.match_resources, _SPEC / "matchResources")


def _validate_validating(binding: ValidatingAdmissionPolicyBinding) -> Causes:
    yield from _validate(binding)
    actions, at = binding.spec.validation_actions, _SPEC / "validationActions"
    if not actions:
        yield at.required("list Deny, Warn or Audit")
    elif "Deny" in actions and "Warn" in actions:
        yield at.invalid("Deny and Warn would say the same thing twice: keep one", actions)
    yield from distinct(actions, at)
    for action, here in indexed(actions, at):
        yield from one_of(action, ("Audit", "Deny", "Warn"), here)


def _shown_parameters(binding: Binding) -> str:
    if not (reference := binding.spec.param_ref):
        return "<unset>"
    return f"{reference.namespace or '*'}/{reference.name}" if reference.name else selectors.spell(reference.selector)


_COLUMNS: tuple[Column[Any], ...] = (
    Column("PolicyName", lambda binding: binding.spec.policy_name),
    Column("ParamRef", _shown_parameters),
    AGE,
)
VALIDATING = policy_kind(
    ValidatingAdmissionPolicyBinding,
    defaults_for(ValidatingAdmissionPolicyBindingSpec, match_resources=matching.default_resources),
    validate=_validate_validating,
    columns=_COLUMNS,
)
MUTATING = policy_kind(
    MutatingAdmissionPolicyBinding,
    defaults_for(MutatingAdmissionPolicyBindingSpec, match_resources=matching.default_resources),
    gate="MutatingAdmissionPolicy",
    storage_version="v1beta1",
    validate=_validate_mutating,
    columns=_COLUMNS,
)
