"""Tokens of OpenID Connect providers, set up by an AuthenticationConfiguration. This loads CEL, so import it late."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any, Literal

import jwt
import msgspec

from wherry.api import cel
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.values import Json
from wherry.clock import RealClock
from wherry.metrics import Values, gauge
from wherry.pki import tls
from wherry.server.chains.authentication import AuthenticationError, Identity
from wherry.server.config.files import ConfigSection
from wherry.server.egress.outbound import Outbound
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_ALGORITHMS = [f"{scheme}{bits}" for scheme in ("RS", "ES", "PS") for bits in (256, 384, 512)]
_SECONDS = 10
_KEYS_LAST, _BETWEEN_FETCHES = timedelta(hours=1), timedelta(seconds=10)
_CLOCK_SKEW = timedelta(minutes=5)
_Https = Annotated[str, msgspec.Meta(pattern="^https://")]


@lru_cache(maxsize=256)
def _program(source: str, variable: str = "claims") -> cel.Program:
    try:
        return cel.Environment({variable: cel.map_of(cel.DYN)}).compile(source)
    except cel.CompileError as error:
        raise ValueError(f"the expression does not compile: {error}") from None


class _Issuer(ConfigSection, frozen=True):
    url: _Https
    audiences: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    discovery_url: _Https | None = msgspec.field(default=None, name="discoveryURL")
    certificate_authority: str = ""
    audience_match_policy: Literal["", "MatchAny"] = ""

    def __post_init__(self) -> None:
        tls.trusting(self.certificate_authority.encode())


class _Claimed(ConfigSection, frozen=True):
    claim: str = ""
    expression: str = ""

    def __post_init__(self) -> None:
        if bool(self.claim) == bool(self.expression):
            raise ValueError("give either a claim or an expression")
        if self.expression:
            _program(self.expression)

    def value(self, claims: Json) -> Json:
        return _program(self.expression).evaluate({"claims": claims}) if self.expression else claims.get(self.claim)


class _Prefixed(_Claimed, frozen=True):
    prefix: str | None = None

    def __post_init__(self) -> None:
        _Claimed.__post_init__(self)
        if bool(self.claim) != (self.prefix is not None):
            raise ValueError('a claim needs a prefix, if only "", and an expression takes none')

    def texts(self, claims: Json) -> tuple[str, ...]:
        return tuple((self.prefix or "") + text for text in _texts(self.value(claims)))


class _ClaimRule(_Claimed, frozen=True):
    required_value: str = ""
    message: str = ""


class _UserRule(ConfigSection, frozen=True):
    expression: str
    message: str = ""

    def __post_init__(self) -> None:
        _program(self.expression, "user")


class _Extra(ConfigSection, frozen=True):
    key: str
    value_expression: str

    def __post_init__(self) -> None:
        if "/" not in self.key or f".{self.key.partition('/')[0]}".endswith((".kubernetes.io", ".k8s.io")):
            raise ValueError("the key must start with a domain of your own, as in example.com/tenant")
        _program(self.value_expression)


class _Mappings(ConfigSection, frozen=True):
    username: _Prefixed
    groups: _Prefixed | None = None
    uid: _Claimed | None = None
    extra: tuple[_Extra, ...] = ()


class Provider(ConfigSection, frozen=True):
    issuer: _Issuer
    claim_mappings: _Mappings
    claim_validation_rules: tuple[_ClaimRule, ...] = ()
    user_validation_rules: tuple[_UserRule, ...] = ()

    def user_of(self, claims: Json) -> User:
        mappings = self.claim_mappings
        for rule in self.claim_validation_rules:
            if rule.value(claims) != (rule.required_value if rule.claim else True):
                raise AuthenticationError(
                    rule.message or f"the token fails the rule on {rule.claim or rule.expression}"
                )
        if mappings.username.claim == "email" and claims.get("email_verified", True) is not True:
            raise AuthenticationError("the token's email address is not verified")
        if len(names := mappings.username.texts(claims)) != 1:
            raise AuthenticationError("the token does not name one user")
        extra = {
            each.key: _texts(_program(each.value_expression).evaluate({"claims": claims})) for each in mappings.extra
        }
        user = User(
            names[0],
            mappings.groups.texts(claims) if mappings.groups else (),
            "".join(_texts(mappings.uid.value(claims))) if mappings.uid else "",
            {key: values for key, values in extra.items() if values},
        )
        shown = {"username": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        for check in self.user_validation_rules:
            if _program(check.expression, "user").evaluate({"user": shown}) is not True:
                raise AuthenticationError(check.message or f"the user fails the rule {check.expression}")
        return user


class AuthenticationConfiguration(ConfigSection, frozen=True):
    api_version: Literal["apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1"]
    kind: Literal["AuthenticationConfiguration"]
    jwt: tuple[Provider, ...] = ()


def _texts(value: Json) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else () if value is None else (value,)
    if not all(isinstance(each, str) for each in values):
        raise AuthenticationError("a claim of the token is not text")
    return tuple(filter(None, values))


def _check_not_before(claims: Json) -> None:
    """Allow for a provider whose clock is ahead. PyJWT's own leeway would also prolong a token that has expired."""
    start = claims.get("nbf", 0)
    if not isinstance(start, int | float) or start > (RealClock().now() + _CLOCK_SKEW).timestamp():
        raise jwt.ImmatureSignatureError("it is not yet valid (nbf)")


class OidcTokens:
    def __init__(self, provider: Provider, outbound: Outbound, tasks: Tasks) -> None:
        self._provider, self._issuer, self._outbound = provider, provider.issuer, outbound
        self._tls = tls.trusting(self._issuer.certificate_authority.encode())
        self._keys: list[dict[str, Any]] = []
        self._fetched: datetime | None = None
        self._tasks = tasks
        self._fetch: asyncio.Task[None] | None = None
        self.issuer_hash = _hash(self._issuer.url.encode())
        self.key_set_hash = ""
        self.last_fetches: dict[str, float] = {}  # When the last success and the last failure were.

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        try:
            header = jwt.get_unverified_header(token)
            if jwt.decode(token, options={"verify_signature": False}).get("iss") != self._issuer.url:
                return None
        except (jwt.PyJWTError, ValueError):
            return None
        try:
            claims = await self._verified(token, header)
            _check_not_before(claims)
            return Identity(self._provider.user_of(claims))
        except (jwt.PyJWTError, cel.CelError) as error:
            raise AuthenticationError(f"the token of {self._issuer.url} does not hold: {error}") from None

    async def _verified(self, token: str, header: Json) -> Json:
        """Verify a token and return its claims. A token signed by a known key never waits for the provider."""
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError("its algorithm is not allowed")
        self._fetch_if_older_than(_KEYS_LAST)
        if claims := self._claims(token, header):
            return claims
        self._fetch_if_older_than(_BETWEEN_FETCHES)  # The key may be a new one.
        if self._fetch:
            await asyncio.wait([self._fetch])  # Unlike a plain await, this leaves it running if the caller hangs up.
        if claims := self._claims(token, header):
            return claims
        raise jwt.InvalidSignatureError("no key of its issuer has signed it")

    def _claims(self, token: str, header: Json) -> Json:
        """Return a token's claims, or None if no known key has signed it."""
        for key in self._keys:
            if header.get("kid") in (None, key.get("kid")):
                with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                    return jwt.decode(
                        token,
                        jwt.PyJWK(key, header["alg"]).key,
                        _ALGORITHMS,
                        {"require": ["exp"], "verify_iat": False, "verify_nbf": False},
                        audience=self._issuer.audiences,
                    )
        return None

    def _fetch_if_older_than(self, age: timedelta) -> None:
        now = RealClock().now()
        is_fetching = self._fetch and not self._fetch.done()
        if not is_fetching and (not self._fetched or now - self._fetched > age):
            self._fetched = now
            self._fetch = self._tasks.spawn(self._replace_keys(), f"keys of {self._issuer.url}")

    async def _replace_keys(self) -> None:
        result = "success"
        try:
            key_set = await self._fetch_key_set()
            self._keys = list(map(dict, json.parse(key_set)["keys"]))
            self.key_set_hash = _hash(key_set)
        except (ApiError, KeyError, TypeError, ValueError) as error:
            log.warning("cannot get the keys of %s: %r", self._issuer.url, error)
            result = "failure"
        self.last_fetches[result] = RealClock().now().timestamp()

    async def _fetch_key_set(self) -> bytes:
        url = self._issuer.discovery_url or f"{self._issuer.url.rstrip('/')}/.well-known/openid-configuration"
        document = json.parse(await self._outbound.fetch(url, self._tls, _SECONDS))
        if document["issuer"] != self._issuer.url or not str(document["jwks_uri"]).startswith("https://"):
            raise ValueError(f"{url} names another issuer, or keys that are not behind HTTPS")
        return await self._outbound.fetch(document["jwks_uri"], self._tls, _SECONDS)


def _hash(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def metrics(sources: Sequence[OidcTokens]) -> Iterator[str]:
    """Yield the metrics that say when each issuer's keys were last fetched, and which they were."""
    times: dict[Values, float] = {}
    key_sets: dict[Values, float] = {}
    for source in sources:
        times |= {(source.issuer_hash, result): time for result, time in source.last_fetches.items()}
        if source.key_set_hash:
            key_sets[source.key_set_hash, source.issuer_hash] = 1
    prefix, issuer = "apiserver_authentication_jwt_authenticator_jwks_fetch_last", "jwt_issuer_hash"
    yield from gauge(f"{prefix}_timestamp_seconds", "When keys were last asked for.", issuer, "result").lines(times)
    yield from gauge(f"{prefix}_key_set_info", "A hash of the keys last given.", "hash", issuer).lines(key_sets)
