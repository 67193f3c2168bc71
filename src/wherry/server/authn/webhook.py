"""The authentication webhook, which asks another server whom a token belongs to."""

import logging
from collections.abc import Sequence

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.authentication import TokenReview, TokenReviewSpec
from wherry.api.types.objects import resource_of
from wherry.frozen import Frozen
from wherry.server.chains.authentication import AuthenticationError, Identity
from wherry.server.egress.backends import Backend

log = logging.getLogger(__name__)


class WebhookTokens(Frozen):
    backend: Backend
    own_audience: str

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        wanted = tuple(audiences) or (self.own_audience,)
        review = resource_of(TokenReview).stamp(TokenReview(spec=TokenReviewSpec(token=token, audiences=wanted)))
        try:
            status = json.from_plain(await self.backend.ask(review), TokenReview).status
        except ApiError as error:
            log.warning("the authentication webhook failed: %s", error.message.replace(token, "(the token)"))
            raise AuthenticationError("the authentication webhook gave no answer") from None
        matched = tuple(each for each in wanted if each in (status.audiences or (self.own_audience,)))
        if not (status.authenticated and status.user.username and matched):
            return None
        return Identity(User(status.user.username, status.user.groups, status.user.uid, status.user.extra), matched)
