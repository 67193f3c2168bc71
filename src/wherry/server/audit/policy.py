"""The audit policy: how much to record of which request. The first rule that matches decides."""

from typing import Literal

import msgspec

from wherry.api.requests import User
from wherry.api.values import Json
from wherry.server.chains.authorization import AccessAttributes
from wherry.server.config.files import ConfigSection

Stage = Literal["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]
Level = Literal["None", "Metadata", "Request", "RequestResponse"]


class _Resources(ConfigSection, frozen=True):
    group: str = ""
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()

    def include(self, access: AccessAttributes) -> bool:
        main, sub = access.resource, access.subresource
        spellings = {"*", f"{main}/*", *((f"{main}/{sub}", f"*/{sub}") if sub else (main,))}
        return (
            self.group in ("*", access.group)
            and (not self.resources or not spellings.isdisjoint(self.resources))
            and (not self.resource_names or access.name in self.resource_names)
        )


class AuditRule(ConfigSection, frozen=True):
    level: Level
    users: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    resources: tuple[_Resources, ...] = ()
    namespaces: tuple[str, ...] = ()
    non_resource_urls: tuple[str, ...] = msgspec.field(default=(), name="nonResourceURLs")
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool | None = None

    def __post_init__(self) -> None:
        if self.non_resource_urls and (self.resources or self.namespaces):
            raise ValueError("a rule is about resources or about nonResourceURLs, not both")

    def matches(self, user: User, access: AccessAttributes) -> bool:
        listed = ((self.users, [user.name]), (self.user_groups, user.groups), (self.verbs, [access.verb]))
        if any(wanted and set(wanted).isdisjoint(actual) for wanted, actual in listed):
            return False
        if self.non_resource_urls:
            return not access.resource and any(
                access.path.startswith(url[:-1]) if url.endswith("*") else access.path == url
                for url in self.non_resource_urls
            )
        return not (self.resources or self.namespaces) or (
            bool(access.resource)
            and (not self.namespaces or access.namespace in self.namespaces)
            and (not self.resources or any(each.include(access) for each in self.resources))
        )


class Policy(ConfigSection, frozen=True):
    api_version: Literal["audit.k8s.io/v1"]
    kind: Literal["Policy"]
    rules: tuple[AuditRule, ...]
    metadata: Json = None
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool = False

    def rule_for(self, user: User, access: AccessAttributes) -> AuditRule | None:
        rule = next((rule for rule in self.rules if rule.matches(user, access)), None)
        return rule if rule and rule.level != "None" else None
