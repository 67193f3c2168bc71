"""Decides whether a FlowSchema matches a request."""

from collections.abc import Sequence

from wherry.api.requests import User
from wherry.api.types.flowcontrol import FlowSchema, NonResourcePolicyRule, ResourcePolicyRule, Subject
from wherry.server.authn.serviceaccounts import account_name
from wherry.server.chains.authorization import AccessAttributes


def _includes(values: Sequence[str], value: str) -> bool:
    return value in values or "*" in values


def _matches_subject(subject: Subject, user: User) -> bool:
    if subject.user:
        return subject.user.name in ("*", user.name)
    if subject.group:
        return subject.group.name == "*" or subject.group.name in user.groups
    account = subject.service_account
    if account and account.name == "*":
        return user.name.startswith(account_name(account.namespace, ""))
    return bool(account and user.name == account_name(account.namespace, account.name))


def _matches_resource(rule: ResourcePolicyRule, access: AccessAttributes) -> bool:
    resource = f"{access.resource}/{access.subresource}" if access.subresource else access.resource
    is_there = _includes(rule.namespaces, access.namespace) if access.namespace else rule.cluster_scope
    return (
        is_there
        and _includes(rule.verbs, access.verb)
        and _includes(rule.api_groups, access.group)
        and _includes(rule.resources, resource)
    )


def _matches_path(rule: NonResourcePolicyRule, access: AccessAttributes) -> bool:
    prefixes = (url.removesuffix("*").rstrip("/") + "/" for url in rule.non_resource_urls)
    return _includes(rule.verbs, access.verb) and (
        _includes(rule.non_resource_urls, access.path) or access.path.startswith(tuple(prefixes))
    )


def matches(schema: FlowSchema, user: User, access: AccessAttributes) -> bool:
    for rule in schema.spec.rules:
        if any(_matches_subject(subject, user) for subject in rule.subjects) and (
            any(_matches_resource(each, access) for each in rule.resource_rules)
            if access.resource
            else any(_matches_path(each, access) for each in rule.non_resource_rules)
        ):
            return True
    return False


def flow_of(schema: FlowSchema, user: User, access: AccessAttributes) -> str:
    """Name the flow that a request belongs to. Requests of one flow share the same queues."""
    method = schema.spec.distinguisher_method
    if not method:
        return f"{schema.metadata.name}/"
    distinguisher = user.name if method.type == "ByUser" else access.namespace
    return f"{schema.metadata.name}/{distinguisher}"
