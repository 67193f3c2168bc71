"""Tokens that are valid while a Secret holds them: bootstrap tokens and legacy service account tokens."""

import hmac
import re
from collections.abc import Sequence

from wherry.api.requests import User
from wherry.api.types.core import Secret, ServiceAccount
from wherry.api.values import Time
from wherry.clock import Clock
from wherry.frozen import Frozen, replace
from wherry.pki import bootstrap
from wherry.pki.keyring import Keyring
from wherry.pki.legacy_tokens import CLAIMS, ISSUER
from wherry.server.authn.serviceaccounts import account_user
from wherry.server.chains.authentication import AuthenticationError, Identity
from wherry.server.registry import Registry

_GROUP = re.compile(r"system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]")


class BootstrapTokens(Frozen):
    registry: Registry
    clock: Clock

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        parts = bootstrap.FORM.fullmatch(token)
        secret = parts and self.registry.peek(Secret, bootstrap.SECRET_PREFIX + parts[1], "kube-system")
        if not parts or not secret or secret.type != bootstrap.SECRET_TYPE or secret.is_terminating:
            return None
        if not hmac.compare_digest(secret.data.get("token-secret", b""), parts[2].encode()):
            return None
        said = {key: value.decode(errors="replace") for key, value in secret.data.items()}
        if said.get("token-id") != parts[1] or said.get("usage-bootstrap-authentication") != "true":
            raise AuthenticationError("the bootstrap token is not meant for authentication")
        if self._has_expired(said.get("expiration", "")):
            raise AuthenticationError("the bootstrap token has expired")
        groups = sorted(filter(None, said.get("auth-extra-groups", "").split(",")))
        if not all(map(_GROUP.fullmatch, groups)):
            raise AuthenticationError("a bootstrap token's groups must start with system:bootstrappers:")
        return Identity(User(f"system:bootstrap:{parts[1]}", ("system:bootstrappers", *groups)))

    def _has_expired(self, expiration: str) -> bool:
        try:
            return bool(expiration) and Time.parse(expiration) <= self.clock.now()
        except ValueError:
            return True


class LegacyServiceAccountTokens(Frozen):
    registry: Registry
    keyring: Keyring

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        claims = self.keyring.signer.verified(token) if token.count(".") == 2 else None
        if not claims or claims.get("iss") != ISSUER:
            return None
        namespace, secret_name, name, uid = (claims[key] for key in CLAIMS)
        secret = self.registry.peek(Secret, secret_name, namespace)
        account = self.registry.peek(ServiceAccount, name, namespace)
        if (
            not secret
            or secret.is_terminating
            or not hmac.compare_digest(secret.data.get("token", b""), token.encode())
        ):
            raise AuthenticationError(f"the token's Secret {secret_name} is gone, or holds another")
        if not account or account.is_terminating or account.metadata.uid != uid:
            raise AuthenticationError(f"the token's ServiceAccount {name} is gone")
        return Identity(replace(account_user(namespace, name), uid=uid))
