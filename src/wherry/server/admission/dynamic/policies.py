"""ValidatingAdmissionPolicy: checks a request against each bound policy that matches it."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from wherry.api.causes import Cause
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types import admissionregistration as registration
from wherry.api.types.admissionregistration import Validation
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.server.admission.dynamic import bindings
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

if TYPE_CHECKING:
    from wherry.server.admission.dynamic.evaluation import Evaluation

Policy = registration.ValidatingAdmissionPolicy
Binding = registration.ValidatingAdmissionPolicyBinding
_CODES = {"Forbidden": 403, "RequestEntityTooLarge": 413, "Invalid": 422}
_FAILURES = "validation.policy.admission.k8s.io/validation_failure"
_LONGEST_MESSAGE, _LONGEST_ANNOTATION = 5 * 1024, 10 * 1024


class _Failure(Frozen):
    message: str
    index: int = 0
    reason: str = "Invalid"


class ValidatingAdmissionPolicy(AdmissionPlugin):
    name = "ValidatingAdmissionPolicy"
    operations = ("CREATE", "UPDATE", "DELETE", "CONNECT")

    def __init__(self, server: ApiServer) -> None:
        self._server, self._registry = server, server.registry
        self._bindings = bindings.BoundPolicies(server.registry, Policy, Binding)

    async def validate(self, attributes: Attributes) -> None:
        if not self._bindings:
            return
        denials: list[ApiError] = []
        for policy, binding, versioned in self._bindings.of(attributes):
            denials += await self._apply(policy, binding, versioned)
        if denials:
            raise denials[0]

    async def _apply(self, policy: Policy, binding: Binding, versioned: VersionedAttributes) -> list[ApiError]:
        attributes, actions = versioned.attributes, binding.spec.validation_actions
        subject = f"ValidatingAdmissionPolicy '{policy.metadata.name}' with binding '{binding.metadata.name}'"
        try:
            parameters = await bindings.parameters(self._registry, policy, binding, attributes.namespace)
        except ApiError as error:
            failure = _Failure(f"failed to configure binding: {error}")
            return [] if policy.spec.failure_policy == "Ignore" else [_denial(attributes, subject, failure)]
        failures = [failure for params in parameters async for failure in self._judge(policy, versioned, params)]
        if "Warn" in actions:
            attributes.call.warnings += [f"Validation failed for {subject}: {each.message}" for each in failures]
        if "Audit" in actions and failures:
            names = {"policy": policy.metadata.name, "binding": binding.metadata.name, "validationActions": actions}
            earlier = json.parse(attributes.call.annotations.get(_FAILURES, "[]").encode())
            found = [{"message": each.message, "expressionIndex": each.index, **names} for each in failures]
            attributes.call.annotations[_FAILURES] = json.encode(earlier + found).decode()
        return [_denial(attributes, subject, failure) for failure in failures if "Deny" in actions]

    async def _judge(
        self, policy: Policy, versioned: VersionedAttributes, params: dict[str, Json]
    ) -> AsyncIterator[_Failure]:
        from wherry.api.cel import CelError
        from wherry.server.admission.dynamic.evaluation import Evaluation

        spec, is_strict = policy.spec, policy.spec.failure_policy != "Ignore"
        try:
            evaluation = Evaluation(self._server, versioned, await versioned.objects(), spec.variables, **params)
            if not await evaluation.meets(spec.match_conditions):
                return
            for index, validation in enumerate(spec.validations):
                try:
                    if not await evaluation.value(validation.expression, "validation"):
                        yield _Failure(await _message(evaluation, validation), index, validation.reason or "Invalid")
                except CelError as error:
                    if is_strict:
                        yield _Failure(str(error), index)
            for annotation in spec.audit_annotations:
                if value := await evaluation.value(annotation.value_expression, "annotation"):
                    key = f"{policy.metadata.name}/{annotation.key}"
                    versioned.attributes.call.annotations[key] = value[:_LONGEST_ANNOTATION]
        except CelError as error:
            if is_strict:
                yield _Failure(str(error))


async def _message(evaluation: "Evaluation", validation: Validation) -> str:
    from wherry.api.cel import CelError

    source = validation.message_expression
    try:
        computed: str = (await evaluation.value(source, "message")).strip() if source else ""
    except CelError:
        computed = ""
    if computed and len(computed) <= _LONGEST_MESSAGE and "\n" not in computed:
        return computed
    return validation.message.strip() or f"failed expression: {validation.expression.strip()}"


def _denial(attributes: Attributes, subject: str, failure: _Failure) -> ApiError:
    why = f"{subject} denied request: {failure.message}"
    refusal = attributes.forbidden(why, Cause(message=why))
    return ApiError(_CODES[failure.reason], refusal.message, details=refusal.details)
