"""MutatingAdmissionPolicy: changes a request's object as each bound policy that matches it says."""

from typing import Any

from wherry.api.causes import Cause
from wherry.api.errors import ApiError
from wherry.api.types import admissionregistration as registration
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.server.admission.dynamic import bindings
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

Policy = registration.MutatingAdmissionPolicy
Binding = registration.MutatingAdmissionPolicyBinding


class _Failure(Frozen):
    policy: Policy
    binding: Binding
    why: str
    reason: str = "Invalid"

    def __str__(self) -> str:
        policy, binding = self.policy.metadata.name, self.binding.metadata.name
        return f"policy '{policy}' with binding '{binding}' denied request: {self.why}"


class MutatingAdmissionPolicy(AdmissionPlugin):
    name = "MutatingAdmissionPolicy"
    operations = ("CREATE", "UPDATE", "CONNECT")

    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._registry = server.registry
        self._bindings = (
            bindings.BoundPolicies(server.registry, Policy, Binding) if server.level.has(self.name) else None
        )

    async def mutate(self, attributes: Attributes) -> None:
        if not self._bindings:
            return
        failures = []
        # As upstream does, it matches all policies against the object before any of them changes it.
        for policy, binding, versioned in list(self._bindings.of(attributes)):
            try:
                parameters = await bindings.parameters(self._registry, policy, binding, attributes.namespace)
            except ApiError as error:
                failures.append(_Failure(policy, binding, f"failed to configure binding: {error}", "Forbidden"))
                continue
            for params in parameters:
                failures += [
                    _Failure(policy, binding, why) for why in await self._invoke(policy, binding, versioned, params)
                ]
        if failures := [each for each in failures if each.policy.spec.failure_policy != "Ignore"]:
            details = attributes.forbidden("", *(Cause(message=str(each)) for each in failures)).details
            raise ApiError(403, str(failures[0]), failures[0].reason, details)

    async def _invoke(
        self, policy: Policy, binding: Binding, versioned: VersionedAttributes, params: dict[str, Json]
    ) -> list[str]:
        """Run a policy with one parameter, and return what failed. A mutation that fails does not stop the next."""
        from wherry.api.cel import CelError
        from wherry.server.admission.dynamic import mutations
        from wherry.server.admission.dynamic.evaluation import Evaluation

        attributes = versioned.attributes

        def evaluation(objects: dict[str, Json]) -> Evaluation:
            return Evaluation(self._server, versioned, objects, policy.spec.variables, **params)

        try:
            if not await evaluation(await versioned.objects()).meets(policy.spec.match_conditions):
                return []
        except CelError as error:
            return [str(error)]
        invocation = _invocation(binding, params.get("params"))
        if attributes.is_second_pass and invocation not in attributes.left_by:
            return []
        failures = []
        for mutation in policy.spec.mutations:
            objects = await versioned.objects()
            try:
                attributes.object = await mutations.apply(mutation, evaluation(objects), versioned, objects["object"])
            except (CelError, mutations.MutationError) as error:
                failures.append(str(error))
            else:
                attributes.needs_second_pass = True  # Upstream asks for one even if nothing has changed.
        if policy.spec.reinvocation_policy == "IfNeeded":
            attributes.left_by[invocation] = attributes.object
        return failures


def _invocation(binding: Binding, parameter: Any) -> str:
    """Name one run of a policy. The spaces keep it apart from the name of a webhook."""
    return f"{binding.metadata.name} with {parameter['metadata']['name'] if parameter else 'nothing'}"
