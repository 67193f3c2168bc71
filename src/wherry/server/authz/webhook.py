"""The authorization webhook, which asks another server whether a request is allowed."""

import logging

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types import authorization as authz
from wherry.api.types.authorization import SubjectAccessReview
from wherry.api.types.objects import resource_of
from wherry.frozen import Frozen
from wherry.server.chains.authorization import AccessAttributes, Decision
from wherry.server.egress.backends import Backend

log = logging.getLogger(__name__)


def _review(user: User, access: AccessAttributes) -> SubjectAccessReview:
    spec = authz.SubjectAccessReviewSpec(user=user.name, groups=user.groups, uid=user.uid, extra=user.extra)
    if not access.resource:
        spec = spec.replace(non_resource_attributes=authz.NonResourceAttributes(path=access.path, verb=access.verb))
    else:
        alike = ("verb", "group", "version", "resource", "subresource", "namespace", "name")
        attributes = authz.ResourceAttributes(**{name: getattr(access, name) for name in alike})
        spec = spec.replace(resource_attributes=attributes)
    return resource_of(SubjectAccessReview).stamp(SubjectAccessReview(spec=spec))


class WebhookAuthorizer(Frozen):
    backend: Backend

    async def decide(self, user: User, access: AccessAttributes) -> Decision:
        try:
            status = json.from_plain(await self.backend.ask(_review(user, access)), SubjectAccessReview).status
        except ApiError as error:
            log.warning("the authorization webhook failed: %s", error)
            return Decision(denied=True, reason="the authorization webhook gave no answer")
        return Decision(status.allowed and not status.denied, status.denied, status.reason)

    def rules(self, user: User, namespace: str) -> authz.SubjectRulesReviewStatus:
        return authz.SubjectRulesReviewStatus(incomplete=True, evaluation_error="a webhook cannot list what it allows")
