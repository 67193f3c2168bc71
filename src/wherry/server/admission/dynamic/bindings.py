"""Finds the policies that are bound to a request, and their parameters."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

from wherry.api import errors, selectors
from wherry.api.codecs import json
from wherry.api.types.admissionregistration import (
    MatchResources,
    MutatingAdmissionPolicy,
    ParamKind,
    ValidatingAdmissionPolicy,
)
from wherry.api.values import Json
from wherry.kinds.admissionregistration.binding import Binding
from wherry.kinds.admissionregistration.policy_spec import Policy
from wherry.server.admission.dynamic import matching
from wherry.server.admission.dynamic.rule_index import RuleIndex
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.chains.admission import Attributes
from wherry.server.registry import Registry, RestStorage
from wherry.store.collection import in_namespace

_Policy = TypeVar("_Policy", MutatingAdmissionPolicy, ValidatingAdmissionPolicy)
_Binding = TypeVar("_Binding", bound=Binding)
_REVIEWS = ("authentication.k8s.io", "authorization.k8s.io")  # A policy must not lock everyone out.


class BoundPolicies(Generic[_Policy, _Binding]):
    def __init__(self, registry: Registry, policies: type[_Policy], bindings: type[_Binding]) -> None:
        self._registry = registry
        self._types: tuple[type[_Policy], type[_Binding]] = policies, bindings
        self._bindings = registry[bindings].collection
        self._index: RuleIndex[tuple[_Policy, MatchResources, _Binding]] = RuleIndex(
            [registry[policies].collection, self._bindings], self._pairs
        )

    def __bool__(self) -> bool:
        return bool(self._bindings)

    def _pairs(self) -> Iterator[tuple[Sequence[matching.Rule], tuple[_Policy, MatchResources, _Binding]]]:
        policies, bindings = self._types
        for binding in self._registry.peek_all(bindings):
            policy = self._registry.peek(policies, binding.spec.policy_name)
            if policy and (constraints := policy.spec.match_constraints):
                yield constraints.resource_rules, (policy, constraints, binding)

    def of(self, attributes: Attributes) -> Iterator[tuple[_Policy, _Binding, VersionedAttributes]]:
        """Yield each policy that matches the request, once for each of its bindings that does."""
        registry, resource = self._registry, attributes.call.request.resource
        if matching.is_exempt_from_policies(attributes) or resource.group in _REVIEWS:
            return
        for policy, constraints, binding in self._index.candidates(attributes):
            wanted = matching.for_policy(registry, attributes, constraints)
            narrower = binding.spec.match_resources
            if wanted and (not narrower or matching.for_policy(registry, attributes, narrower)):
                yield policy, binding, VersionedAttributes(attributes, registry[resource], wanted)


def storage_of(registry: Registry, kind: ParamKind) -> RestStorage[Any] | None:
    for storage in registry:
        if (storage.kind.resource.api_version, storage.kind.resource.kind) == (kind.api_version, kind.kind):
            return storage
    return None


async def parameters(registry: Registry, policy: Policy, binding: Binding, namespace: str) -> list[dict[str, Json]]:
    """Return the binding's parameters. The policy runs once with each."""
    kind, reference = policy.spec.param_kind, binding.spec.param_ref
    if not kind or not reference:
        return [{"params": None} if kind else {}]
    storage = storage_of(registry, kind)
    if not storage:
        raise errors.bad_request(f"the server has no kind {kind.kind} in {kind.api_version}")
    if not storage.kind.resource.namespaced and reference.namespace:
        raise errors.bad_request(f"a {kind.kind} is in no namespace, so leave paramRef.namespace out")
    namespace = (reference.namespace or namespace) if storage.kind.resource.namespaced else ""
    if storage.kind.resource.namespaced and not namespace:
        raise errors.bad_request("the request is in no namespace, so paramRef.namespace has to name one")
    if reference.name:
        entries = list(filter(None, [storage.collection.get(namespace, reference.name)]))
    else:
        selector = selectors.of(reference.selector)
        inside = storage.collection.entries(in_namespace(namespace))
        entries = [entry for entry in inside if selector.matches(entry.object.metadata.labels)]
    if not entries and reference.parameter_not_found_action == "Deny":
        raise errors.bad_request("no params found for policy binding with `Deny` parameterNotFoundAction")
    return [{"params": json.to_plain(entry.object)} for entry in await storage.served(entries)]
