"""Gets the tokens of one pod's service account, and renews them in time."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.authentication import BoundObjectReference, TokenRequest, TokenRequestSpec
from wherry.api.types.core import Pod, ServiceAccount, ServiceAccountTokenProjection
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client
from wherry.clock import Clock

_LONGEST_USE = timedelta(days=1)


class _Token(NamedTuple):
    text: str
    renew_at: datetime


class Tokens:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._held: dict[ServiceAccountTokenProjection, _Token] = {}

    def next_renewal(self) -> datetime | None:
        return min((token.renew_at for token in self._held.values()), default=None)

    async def get(self, pod: Pod, wanted: ServiceAccountTokenProjection) -> str:
        now = self._clock.now()
        if wanted not in self._held or self._held[wanted].renew_at <= now:
            name = pod.spec.service_account_name or "default"
            account = ServiceAccount(metadata=ObjectMeta(name=name, namespace=pod.metadata.namespace))
            spec = TokenRequestSpec(
                audiences=(wanted.audience,) if wanted.audience else (),
                expiration_seconds=wanted.expiration_seconds,
                bound_object_ref=BoundObjectReference(
                    api_version="v1", kind="Pod", name=pod.metadata.name, uid=pod.metadata.uid
                ),
            )
            reply = await self._client.post(account, "token", TokenRequest(spec=spec))
            if not reply or not reply.status.expiration_timestamp:
                raise ApiError(500, f"the API server gave no token for {name}")
            life = timedelta(seconds=reply.status.expiration_timestamp.timestamp() - now.timestamp())
            self._held[wanted] = _Token(reply.status.token, now + min(life * 0.8, _LONGEST_USE))
        return self._held[wanted].text
