"""Role-based access control: allows what a role that is bound to the caller allows, and denies nothing."""

from collections.abc import Iterator, Sequence

from wherry.api.requests import User
from wherry.api.types.authorization import NonResourceRule, ResourceRule, SubjectRulesReviewStatus
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject
from wherry.server.authn.serviceaccounts import account_name
from wherry.server.chains.authorization import AccessAttributes, Decision
from wherry.server.registry import Registry
from wherry.store.entry import Transition

Binding = RoleBinding | ClusterRoleBinding
_Holder = tuple[str, str, str]  # The binding's namespace, User or Group, and a name.


def allows(rule: PolicyRule, access: AccessAttributes) -> bool:
    if not _lists(rule.verbs, access.verb):
        return False
    if not access.resource and access.path:
        return any(
            url == access.path or (url.endswith("*") and access.path.startswith(url.rstrip("*")))
            for url in rule.non_resource_urls
        )
    resource = f"{access.resource}/{access.subresource}" if access.subresource else access.resource
    return (
        _lists(rule.api_groups, access.group)
        and (
            _lists(rule.resources, resource)
            or (bool(access.subresource) and f"*/{access.subresource}" in rule.resources)
        )
        and (not rule.resource_names or access.name in rule.resource_names)
    )


def _lists(values: Sequence[str], value: str) -> bool:
    return value in values or "*" in values


def holder_of(subject: Subject, namespace: str) -> _Holder:
    if subject.kind == "ServiceAccount":
        return namespace, "User", account_name(subject.namespace or namespace, subject.name)
    return namespace, subject.kind, subject.name


class RbacAuthorizer:
    """Authorizes by roles and bindings. It observes the store directly, so a revocation takes effect at once."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._bindings: dict[_Holder, dict[str, Binding]] = {}
        for of in (ClusterRoleBinding, RoleBinding):
            collection = registry[of].collection
            collection.observers.append(self._follow)
            for entry in collection.entries():
                self._follow(Transition("", entry.revision, None, entry, 0))

    def _follow(self, transition: Transition) -> None:
        for entry, is_new in ((transition.old, False), (transition.new, True)):
            if entry and isinstance(binding := entry.object, Binding):
                for holder in {holder_of(subject, binding.metadata.namespace) for subject in binding.subjects}:
                    held = self._bindings.setdefault(holder, {})
                    held[binding.metadata.name] = binding
                    if not is_new:
                        del held[binding.metadata.name]
                    if not held:
                        del self._bindings[holder]

    def role(self, reference: RoleRef, namespace: str) -> Role | ClusterRole | None:
        if reference.kind == "Role":
            return self._registry.peek(Role, reference.name, namespace)
        return self._registry.peek(ClusterRole, reference.name)

    def granted(self, user: User, namespace: str) -> Iterator[tuple[Binding, Sequence[PolicyRule]]]:
        for scope in dict.fromkeys(("", namespace)):
            holders = [(scope, "User", user.name), *((scope, "Group", group) for group in user.groups)]
            bindings = {name: binding for holder in holders for name, binding in self._bindings.get(holder, {}).items()}
            for binding in bindings.values():
                if role := self.role(binding.role_ref, scope):
                    yield binding, role.rules

    async def decide(self, user: User, access: AccessAttributes) -> Decision:
        for binding, rules in self.granted(user, access.namespace):
            if any(allows(rule, access) for rule in rules):
                role = binding.role_ref
                reason = f'RBAC: allowed by {binding.kind} "{binding.metadata.name}" of {role.kind} "{role.name}"'
                return Decision(allowed=True, reason=reason)
        return Decision()

    def rules(self, user: User, namespace: str) -> SubjectRulesReviewStatus:
        rules = [rule for _, granted in self.granted(user, namespace) for rule in granted]
        return SubjectRulesReviewStatus(
            resource_rules=tuple(
                ResourceRule(
                    verbs=r.verbs, api_groups=r.api_groups, resources=r.resources, resource_names=r.resource_names
                )
                for r in rules
                if r.resources
            ),
            non_resource_rules=tuple(
                NonResourceRule(verbs=r.verbs, non_resource_urls=r.non_resource_urls)
                for r in rules
                if r.non_resource_urls
            ),
        )
