"""Runs a server's token authenticators in order."""

import base64
from collections.abc import Mapping, Sequence
from typing import Protocol

from wherry.api.requests import User
from wherry.frozen import Frozen, replace
from wherry.server.chains.authorization import AUTHENTICATED

TOKEN_PROTOCOL = "base64url.bearer.authorization.k8s.io."  # A browser's WebSocket can send no other header.


class AuthenticationError(Exception):
    """A credential was rejected. The message says why, and never repeats the token."""


class Identity(Frozen):
    user: User
    audiences: tuple[str, ...] = ()


class TokenAuthenticator(Protocol):
    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        """Identify a token, or return None if it is of another kind. Empty audiences mean the API server's."""


class Authenticator:
    def __init__(self, own_audience: str) -> None:
        self._own_audience = own_audience
        self.sources: list[TokenAuthenticator] = []

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity:
        for source in self.sources:
            if identity := await source.identify(token, audiences):
                if not identity.audiences:  # Such a token is meant for the API server alone.
                    if audiences and self._own_audience not in audiences:
                        raise AuthenticationError("the token is meant for another audience")
                    identity = replace(identity, audiences=(self._own_audience,))
                groups = tuple(dict.fromkeys((*identity.user.groups, AUTHENTICATED)))
                return replace(identity, user=replace(identity.user, groups=groups))
        raise AuthenticationError("invalid bearer token")


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    for protocol in headers.get("Sec-WebSocket-Protocol", "").split(","):
        if (encoded := protocol.strip().removeprefix(TOKEN_PROTOCOL)) != protocol.strip():
            try:
                return base64.urlsafe_b64decode(encoded + "==").decode()
            except ValueError:
                return protocol  # No source knows it, so the caller is refused rather than taken as anonymous.
    return ""
