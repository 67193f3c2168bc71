"""Runs a server's authorizers in order, and defines what they are asked and what they answer."""

from typing import Protocol

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.requests import Request, User
from wherry.api.types.authorization import SubjectRulesReviewStatus
from wherry.api.types.meta import StatusDetails
from wherry.frozen import Frozen

MASTERS = "system:masters"
AUTHENTICATED = "system:authenticated"
ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))


class Forbidden(ApiError):
    """A 403 that is due to who the caller is."""


STREAMS = ("log", "exec", "attach", "portforward", "proxy")  # Subresources whose requests may last for ever.


class AccessAttributes(Frozen):
    """What a caller wants to do, either to a resource or to a `path` such as `/healthz`."""

    verb: str
    group: str = ""
    version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str = ""
    labels: str = ""
    fields: str = ""

    @classmethod
    def of(cls, request: Request, verb: str = "") -> "AccessAttributes":
        resource = request.resource
        is_namespace = resource.name == "namespaces"  # A namespace counts as being inside itself.
        name, fields = request.name, request.query.fields
        if fields and not name and request.verb in ("list", "watch"):
            name = selectors.parse_fields(fields).only_value("metadata.name") or ""
        return cls(
            verb or request.verb,
            resource.group,
            resource.version,
            resource.plural,
            request.subresource,
            request.name if is_namespace else request.namespace,
            name,
            labels=request.query.labels,
            fields=request.query.fields,
        )

    def refusal(self, user: User, why: str = "") -> ApiError:
        who = f'User "{user.name}" cannot {self.verb}'
        if not self.resource:
            return Forbidden(403, f'forbidden: {who} path "{self.path}"', details=StatusDetails())
        subject = f"{self.resource}.{self.group}" if self.group else self.resource
        if self.name:
            subject += f' "{self.name}"'
        resource = f"{self.resource}/{self.subresource}" if self.subresource else self.resource
        scope = f'in the namespace "{self.namespace}"' if self.namespace else "at the cluster scope"
        message = f'{subject} is forbidden: {who} resource "{resource}" in API group "{self.group}" {scope}'
        details = StatusDetails(name=self.name, group=self.group, kind=self.resource)
        return Forbidden(403, f"{message}: {why}" if why else message, details=details)


class Decision(Frozen):
    """An authorizer's answer. If it neither allows nor denies, the next authorizer is asked."""

    allowed: bool = False
    denied: bool = False
    reason: str = ""


_ALLOWED = Decision(allowed=True)


class Authorizer(Protocol):
    async def decide(self, user: User, access: AccessAttributes) -> Decision: ...

    def rules(self, user: User, namespace: str) -> SubjectRulesReviewStatus:
        """List what the user may do in a namespace, as far as this authorizer can tell."""


class AlwaysAllow:
    """Upstream's mode AlwaysAllow, in which a caller still has to say who it is."""

    async def decide(self, user: User, access: AccessAttributes) -> Decision:
        return Decision(allowed=AUTHENTICATED in user.groups)

    def rules(self, user: User, namespace: str) -> SubjectRulesReviewStatus:
        return SubjectRulesReviewStatus(incomplete=True)


class UnionAuthorizer:
    """Asks each authorizer in turn. `system:masters` may do anything, and what none allows is refused."""

    def __init__(self) -> None:
        self.authorizers: list[Authorizer] = []
        # For each user who is followed: the rights that it has needed, and whether it was always granted them.
        self.needs: dict[str, dict[AccessAttributes, bool]] = {}

    def note_need(self, user: User, access: AccessAttributes, *, is_granted: bool) -> None:
        if (needs := self.needs.get(user.name)) is not None:
            needs[access] = is_granted and needs.get(access, True)

    async def decide(self, user: User, access: AccessAttributes) -> Decision:
        decision = await self._decide(user, access)
        if decision.allowed:
            self.note_need(user, access, is_granted=True)
        return decision

    async def _decide(self, user: User, access: AccessAttributes) -> Decision:
        if MASTERS in user.groups:
            return _ALLOWED
        reasons = []
        for authorizer in self.authorizers:
            decision = await authorizer.decide(user, access)
            if decision.allowed or decision.denied:
                return decision
            reasons.append(decision.reason)
        return Decision(reason="; ".join(filter(None, reasons)))

    async def require(self, user: User, access: AccessAttributes) -> None:
        """Raise a 403 unless the request is allowed."""
        decision = _ALLOWED if MASTERS in user.groups else await self._decide(user, access)
        self.note_need(user, access, is_granted=decision.allowed)
        if not decision.allowed:
            raise access.refusal(user, decision.reason)
