"""Keeps a caller from granting, by a role or a binding, a right that it does not hold itself."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice, product
from typing import Any

from wherry.api import errors
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding
from wherry.server.api import ApiServer
from wherry.server.authz.rbac import Binding, RbacAuthorizer, allows
from wherry.server.call import Call
from wherry.server.chains.authorization import AccessAttributes
from wherry.server.registry import WriteHooks

_GROUP = "rbac.authorization.k8s.io"
_MOST_SHOWN, _MOST_RIGHTS = 10, 20_000
_EVERYTHING = (
    PolicyRule(verbs=("*",), api_groups=("*",), resources=("*",)),
    PolicyRule(verbs=("*",), non_resource_urls=("*",)),
)


def install(server: ApiServer, rbac: RbacAuthorizer) -> None:
    for of in (Role, ClusterRole, RoleBinding, ClusterRoleBinding):
        server.registry[of].hooks = _EscalationCheck(server, rbac)


def permissions(rule: PolicyRule) -> Iterator[AccessAttributes]:
    """Yield each single permission that a rule grants. A `*` is kept, so only another `*` covers it."""
    for verb, group, resource, name in product(
        rule.verbs, rule.api_groups, rule.resources, rule.resource_names or [""]
    ):
        main, _, subresource = resource.partition("/")
        yield AccessAttributes(verb, group, "", main, subresource, name=name)
    yield from (AccessAttributes(verb, path=url) for verb, url in product(rule.verbs, rule.non_resource_urls))


def _spelled(right: AccessAttributes) -> str:
    resource = "/".join(filter(None, (right.resource, right.subresource)))
    return " ".join(filter(None, (right.verb, right.path or resource, right.name, right.group and f"in {right.group}")))


class _EscalationCheck(WriteHooks[Any]):
    """Refuses privilege escalation. It is a write hook and not an admission plugin, so it cannot be disabled."""

    def __init__(self, server: ApiServer, rbac: RbacAuthorizer) -> None:
        self._authorizer, self._rbac = server.authorizer, rbac

    @asynccontextmanager
    async def writing(self, call: Call, new: Any, old: Any) -> AsyncIterator[Any]:
        # The garbage collector changes only these, and holds few rights.
        upkeep = {field: getattr(new.metadata, field) for field in ("finalizers", "owner_references", "managed_fields")}
        if not (old and old.with_metadata(**upkeep) == new):
            await (self._check_binding(call, new) if isinstance(new, Binding) else self._check_role(call, new, old))
        yield new

    async def _may(self, call: Call, verb: str, resource: str, name: str) -> bool:
        access = AccessAttributes(verb, _GROUP, "v1", resource, namespace=call.request.namespace, name=name)
        return (await self._authorizer.decide(call.user, access)).allowed

    async def _check_role(self, call: Call, new: Role | ClusterRole, old: Role | ClusterRole | None) -> None:
        if not await self._may(call, "escalate", new.PLURAL, call.request.name):
            aggregates = any(isinstance(role, ClusterRole) and role.aggregation_rule for role in (new, old))
            self._require_held(call, new.metadata.name, _EVERYTHING if aggregates else new.rules)

    async def _check_binding(self, call: Call, binding: Binding) -> None:
        reference = binding.role_ref
        of = Role if reference.kind == "Role" else ClusterRole
        if not await self._may(call, "bind", of.PLURAL, reference.name):
            if not (role := self._rbac.role(reference, binding.metadata.namespace)):
                details = errors.not_found(call.request.resource, reference.name).details
                why = (
                    f'{reference.kind} "{reference.name}" not found. To bind it before it exists takes the verb `bind`'
                )
                raise errors.ApiError(404, why, details=details)
            self._require_held(call, binding.metadata.name, role.rules)

    def _require_held(self, call: Call, name: str, wanted: Sequence[PolicyRule]) -> None:
        user, resource = call.user, call.request.resource
        rights = list(islice((right for rule in wanted for right in permissions(rule)), _MOST_RIGHTS + 1))
        if len(rights) > _MOST_RIGHTS:
            raise errors.forbidden(resource, name, f"granting over {_MOST_RIGHTS} rights takes `escalate` or `bind`")
        held = [rule for _, rules in self._rbac.granted(user, call.request.namespace) for rule in rules]
        if user.name in self._authorizer.needs:
            for right in rights:
                self._authorizer.note_need(user, right, is_granted=any(_covers(rule, right) for rule in held))
        lacking = (right for right in rights if not any(_covers(rule, right) for rule in held))
        if shown := ", ".join(map(_spelled, islice(lacking, _MOST_SHOWN))):
            why = f'user "{user.name}" is attempting to grant RBAC permissions not currently held: {shown}'
            raise errors.forbidden(resource, name, why)


def _covers(rule: PolicyRule, right: AccessAttributes) -> bool:
    return allows(rule, right) and bool(right.name or not rule.resource_names)
