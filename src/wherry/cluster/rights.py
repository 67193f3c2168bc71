"""`Rights`: holds what an operator has asked for against what its roles grant."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding
from wherry.server.api import ApiServer
from wherry.server.authz.escalation import permissions
from wherry.server.authz.rbac import allows, holder_of
from wherry.server.chains.authorization import AUTHENTICATED, AccessAttributes

Rules = list[dict[str, Any]]


@dataclass(frozen=True)
class Rights:
    """An operator's rights. Each member is a list of rules, as a ClusterRole has them."""

    rules: Rules
    """What it has needed so far, whether or not that was granted."""
    refused: Rules
    """What it has needed and was refused."""
    unused: Rules
    """What its roles grant, and it has not needed."""


def rights(server: ApiServer, user: str) -> Rights:
    everyones = [rule for _, rule in _granted(server, "Group", AUTHENTICATED)]
    needs: Mapping[AccessAttributes, bool] = {
        access: is_granted
        for access, is_granted in server.authorizer.needs[user].items()
        if not any(allows(rule, access) for rule in everyones)
    }
    unused = [
        permission
        for namespace, rule in _granted(server, "User", user)
        for permission in permissions(rule)
        if not any(namespace in ("", need.namespace) and allows(_rule_of(permission), need) for need in needs)
    ]
    refused = [access for access, is_granted in needs.items() if not is_granted]
    return Rights(_rules(needs), _rules(refused), _rules(unused, keeps_names=True))


def _granted(server: ApiServer, kind: str, name: str) -> Iterator[tuple[str, PolicyRule]]:
    """Yield the rules that are bound to a user or a group by name, each with the namespace in which it holds."""
    registry = server.registry
    bindings: list[RoleBinding | ClusterRoleBinding] = [*registry.peek_all(RoleBinding)]
    bindings += registry.peek_all(ClusterRoleBinding)
    for binding in bindings:
        namespace, reference = binding.metadata.namespace, binding.role_ref
        if (namespace, kind, name) not in (holder_of(subject, namespace) for subject in binding.subjects):
            continue
        role: Role | ClusterRole | None = registry.peek(ClusterRole, reference.name)
        if reference.kind == "Role":
            role = registry.peek(Role, reference.name, namespace)
        yield from ((namespace, rule) for rule in (role.rules if role else ()))


def _resource(access: AccessAttributes) -> str:
    return "/".join(filter(None, (access.resource, access.subresource)))


def _rule_of(permission: AccessAttributes) -> PolicyRule:
    if not permission.resource:
        return PolicyRule(verbs=(permission.verb,), non_resource_urls=(permission.path,))
    return PolicyRule(
        verbs=(permission.verb,),
        api_groups=(permission.group,),
        resources=(_resource(permission),),
        resource_names=(permission.name,) if permission.name else (),
    )


def _rules(accesses: Iterable[AccessAttributes], *, keeps_names: bool = False) -> Rules:
    """Gather single permissions into one rule for each resource or path."""
    verbs: dict[tuple[str, str, str, str], set[str]] = {}
    for access in accesses:
        if access.resource:
            about = "", access.group, _resource(access), access.name if keeps_names else ""
        else:
            about = access.path, "", "", ""
        verbs.setdefault(about, set()).add(access.verb)
    rules: Rules = []
    for (path, group, resource, name), its_verbs in sorted(verbs.items()):
        rule = {"nonResourceURLs": [path]} if path else {"apiGroups": [group], "resources": [resource]}
        rules.append(rule | ({"resourceNames": [name]} if name else {}) | {"verbs": sorted(its_verbs)})
    return rules
