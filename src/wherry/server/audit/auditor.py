"""Follows one request from its arrival to its end, and makes audit events of what the policy asks for."""

import secrets
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, field

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.meta import Status
from wherry.api.types.objects import Object
from wherry.api.values import Json, MicroTime
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.server.call import Call
from wherry.server.chains.authorization import AccessAttributes, Forbidden

if TYPE_CHECKING:
    from wherry.server.audit.policy import AuditRule, Policy, Stage
    from wherry.server.audit.sinks import Sink

# Their bodies hold secrets or tokens, so they are never recorded, whatever the policy says.
_CONFIDENTIAL = (("secrets", ""), ("tokenreviews", ""), ("serviceaccounts", "token"))
_STREAMS = ("attach", "exec", "log", "portforward", "proxy")


class AuditContext(Struct):
    """What is known of one request for the audit log. The code that serves the request fills it in."""

    access: AccessAttributes
    uri: str
    user: User = User("")
    impersonated: User | None = None
    impersonation_constraint: str = ""
    origin: dict[str, Json] = field(default_factory=dict)
    call: Call | None = None
    reply: object = None  # An object or a Status, or a list of objects.
    code: int = 200
    failure: Status | None = None
    is_refused: bool = False  # By the authorizer.
    rule: "AuditRule | None" = None
    opening: dict[str, Json] = field(default_factory=dict)  # What all its events have alike.

    def fail(self, error: ApiError) -> None:
        """Record an error's status. The error is not kept, as its traceback would form a cycle with the request."""
        self.failure, self.is_refused = error.status(), isinstance(error, Forbidden)


class Auditor(Frozen):
    policy: "Policy"
    sinks: "Sequence[Sink]"
    clock: Clock

    async def begin(self, audit: AuditContext) -> None:
        """Record RequestReceived, after authentication. Raises a 500 if a blocking backend fails."""
        audit.rule = self.policy.rule_for(audit.user, audit.access)
        audit.opening = {
            "auditID": str(uuid.UUID(bytes=secrets.token_bytes(16), version=4)),
            "requestReceivedTimestamp": MicroTime.of(self.clock.now()),
        }
        if not await self._record(audit, "RequestReceived"):
            raise errors.internal("the request could not be audited, so it was not carried out")

    async def admitted(self, audit: AuditContext) -> None:
        """Record ResponseStarted for a long-running request, after authorization."""
        if audit.access.verb == "watch" or audit.access.subresource in _STREAMS:
            await self._record(audit, "ResponseStarted")

    async def end(self, audit: AuditContext) -> None:
        if not audit.opening:  # The caller was not authenticated.
            audit.rule = self.policy.rule_for(audit.user, audit.access)
            audit.opening = {"auditID": str(uuid.UUID(bytes=secrets.token_bytes(16), version=4))}
        await self._record(audit, "ResponseComplete")

    async def _record(self, audit: AuditContext, stage: "Stage") -> bool:
        rule = audit.rule
        if not rule or stage in (*self.policy.omit_stages, *rule.omit_stages):
            return True
        is_confidential = (audit.access.resource, audit.access.subresource) in _CONFIDENTIAL
        level, now = "Metadata" if is_confidential else rule.level, MicroTime.of(self.clock.now())
        event: dict[str, Json] = {"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": level, "stage": stage}
        event |= {"requestReceivedTimestamp": now, "stageTimestamp": now} | audit.opening | _question(audit)
        if stage != "RequestReceived":
            omits = self.policy.omit_managed_fields if rule.omit_managed_fields is None else rule.omit_managed_fields
            event |= _outcome(audit, is_confidential) | _bodies(audit, level, omits_owners=omits)
        encoded = json.encode(event)
        taken = [await sink.take(encoded) for sink in self.sinks]
        return all(taken)

    async def close(self) -> None:
        for sink in self.sinks:
            await sink.close()


def _present(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def _user(user: User) -> Json:
    return _present(username=user.name, uid=user.uid, groups=user.groups, extra=user.extra)


def _question(audit: AuditContext) -> dict[str, Json]:
    access, body = audit.access, audit.call and audit.call.request.body
    name = audit.reply.metadata.name if isinstance(audit.reply, Object) else body.metadata.name if body else ""
    reference = _present(
        resource=access.resource,
        namespace=access.namespace,
        name=access.name or name,
        apiGroup=access.group,
        apiVersion=access.version,
        subresource=access.subresource,
    )
    others = _present(impersonatedUser=audit.impersonated and _user(audit.impersonated), objectRef=reference)
    if constraint := audit.impersonation_constraint:
        others["authenticationMetadata"] = {"impersonationConstraint": constraint}
    return {"requestURI": audit.uri, "verb": access.verb, "user": _user(audit.user)} | audit.origin | others


def _outcome(audit: AuditContext, is_confidential: bool) -> dict[str, Json]:
    status: Json = {"metadata": {}, "code": audit.code}
    if failure := audit.failure:  # A complaint about a value can quote it.
        message = failure.message if audit.is_refused or not is_confidential else ""
        status |= _present(code=failure.code, status="Failure", reason=failure.reason, message=message)
    decision = "forbid" if audit.is_refused else "allow" if audit.user.name else ""
    annotations = _present(**{"authorization.k8s.io/decision": decision}) | (
        audit.call.annotations if audit.call else {}
    )
    return _present(responseStatus=status, annotations=annotations)


def _bodies(audit: AuditContext, level: str, *, omits_owners: bool) -> dict[str, Json]:
    def shown(body: object) -> Json:
        if isinstance(body, list):
            return {"kind": "List", "apiVersion": "v1", "items": list(map(shown, body))}
        return json.to_plain(
            body.with_metadata(managed_fields=()) if omits_owners and isinstance(body, Object) else body
        )

    if level == "Metadata" or not audit.call:
        return {}
    request = audit.call.request
    sent = request.patch.document if request.patch else shown(request.body)
    return _present(requestObject=sent, responseObject=level == "RequestResponse" and shown(audit.reply))
