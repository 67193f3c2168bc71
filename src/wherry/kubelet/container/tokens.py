"""Gets the tokens of one pod's service account, and renews them in time."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.authentication import BoundObjectReference, TokenRequest, TokenRequestSpec, TokenRequestStatus
from wherry.api.types.core import Pod, ServiceAccount, ServiceAccountTokenProjection
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client
from wherry.clock import Clock

_LONGEST_USE = timedelta(days=1)


class _Token(NamedTuple):
    status: TokenRequestStatus
    renew_at: datetime


class Tokens:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._held: dict[tuple[str, int | None], _Token] = {}  # By audience and lifetime.

    def next_renewal(self) -> datetime | None:
        return min((token.renew_at for token in self._held.values()), default=None)

    async def get(self, pod: Pod, wanted: ServiceAccountTokenProjection) -> str:
        return (await self.status(pod, wanted.audience, wanted.expiration_seconds)).token

    async def status(self, pod: Pod, audience: str, seconds: int | None) -> TokenRequestStatus:
        """Return a token with its expiry."""
        now = self._clock.now()
        held = self._held.get((audience, seconds))
        if held and now < held.renew_at:
            return held.status
        name = pod.spec.service_account_name or "default"
        account = ServiceAccount(metadata=ObjectMeta(name=name, namespace=pod.metadata.namespace))
        spec = TokenRequestSpec(
            audiences=(audience,) if audience else (),
            expiration_seconds=seconds,
            bound_object_ref=BoundObjectReference(
                api_version="v1", kind="Pod", name=pod.metadata.name, uid=pod.metadata.uid
            ),
        )
        reply = await self._client.post(account, "token", TokenRequest(spec=spec))
        if not reply or not reply.status.expiration_timestamp:
            raise ApiError(500, f"the API server gave no token for {name}")
        life = timedelta(seconds=reply.status.expiration_timestamp.timestamp() - now.timestamp())
        self._held[audience, seconds] = _Token(reply.status, now + min(life * 0.8, _LONGEST_USE))
        return reply.status
