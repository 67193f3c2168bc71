"""MutatingAdmissionPolicy: changes, written in CEL, that are made to writes."""

from collections.abc import Callable

from wherry.api.causes import FieldPath
from wherry.api.types.admissionregistration import MutatingAdmissionPolicy as Policy
from wherry.api.types.admissionregistration import MutatingAdmissionPolicySpec, Mutation
from wherry.kinds.admissionregistration import matching, policy_spec
from wherry.kinds.admissionregistration.policy_kind import policy_kind
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column
from wherry.kinds.rules import Causes, indexed, required_choice

_SPEC = FieldPath("spec")


def _mutation(mutation: Mutation, check: Callable[..., Causes], at: FieldPath) -> Causes:
    patches = {
        "ApplyConfiguration": (mutation.apply_configuration, at / "applyConfiguration"),
        "JSONPatch": (mutation.json_patch, at / "jsonPatch"),
    }
    if mutation.patch_type not in patches:
        yield from required_choice(mutation.patch_type, patches, at / "patchType")
        return
    patch, here = patches.pop(mutation.patch_type)
    if patch:
        yield from check(patch.expression.strip(), mutation.patch_type, here / "expression")
    else:
        yield here.required(f"patchType is {mutation.patch_type}, so set it")
    for other, there in patches.values():
        if other:
            yield there.invalid(f"patchType is {mutation.patch_type}, so leave it out")


def validate(policy: Policy) -> Causes:
    from wherry.kinds.admissionregistration.expressions import ExpressionCompiler

    spec = policy.spec
    compiler = ExpressionCompiler(has_params=spec.param_kind is not None)
    yield from policy_spec.validate(policy, compiler)
    yield from matching.no_deletions(spec.match_constraints, _SPEC / "matchConstraints")
    if not spec.mutations:
        yield (_SPEC / "mutations").required("list at least one")
    for mutation, at in indexed(spec.mutations, _SPEC / "mutations"):
        yield from _mutation(mutation, compiler.check, at)
    yield from required_choice(spec.reinvocation_policy, ("IfNeeded", "Never"), _SPEC / "reinvocationPolicy")


KIND = policy_kind(
    Policy,
    defaults_for(MutatingAdmissionPolicySpec, failure_policy="Fail", match_constraints=matching.default_resources),
    gate="MutatingAdmissionPolicy",
    storage_version="v1beta1",
    validate=validate,
    columns=(Column("Mutations", lambda policy: len(policy.spec.mutations), "integer"), policy_spec.PARAM_KIND, AGE),
)
