"""Clients for the identities that upstream's components have: tokens that change, and rights that lack `patch`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Any

import aiohttp

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.patch import merge
from wherry.api.requests import PatchType, Request
from wherry.api.types.authentication import TokenRequest, TokenRequestSpec
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.core import ServiceAccount
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.client.base import Client, ignoring
from wherry.client.remote import RemoteClient
from wherry.frozen import replace
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

Token = Callable[[bool], Awaitable[str]]  # It is told whether the last one was refused.
_TOKEN_LIFE = timedelta(hours=1)


def token_in(config: Kubeconfig) -> Token:
    """Return the source of a kubeconfig's token. A pod's file is replaced as its token ages."""

    async def token(_: bool) -> str:
        return config.token_file.read_text().strip() if config.token_file else config.token

    return token


class AccountToken:
    """The token of a ServiceAccount in kube-system, which is made if it is missing."""

    def __init__(self, client: Client, name: str, tasks: Tasks) -> None:
        self._client, self._clock, self._turn = client, tasks.clock, asyncio.Lock()
        self._account = ServiceAccount(metadata=ObjectMeta(name=name, namespace="kube-system"))
        self._held: tuple[str, datetime] | None = None

    async def __call__(self, was_refused: bool) -> str:
        async with self._turn:
            if was_refused or not self._held or self._held[1] < self._clock.now():
                with ignoring("AlreadyExists"):
                    await self._client.create(self._account)
                spec = TokenRequestSpec(expiration_seconds=int(_TOKEN_LIFE.total_seconds()))
                reply = await self._client.post(self._account, "token", TokenRequest(spec=spec))
                assert reply
                self._held = reply.status.token, self._clock.now() + _TOKEN_LIFE / 2
            return self._held[0]


class TokenClient(RemoteClient):
    """A client whose token may change.

    Where it may not patch, it reads the object as plain data and updates it, which also keeps unknown fields.

    `reader` does that reading, since some of upstream's roles may update what they may not get.
    """

    def __init__(
        self, config: Kubeconfig, tasks: Tasks, manager: str, token: Token, reader: Client | None = None
    ) -> None:
        super().__init__(config.server, config.tls(), tasks, [("User-Agent", manager)], config.server_name)
        self._token, self._reader, self._was_refused = token, reader or self, False
        self._unpatchable: set[tuple[str, str]] = set()

    @asynccontextmanager
    async def _exchange(self, *arguments: Any, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        was_refused, self._was_refused = self._was_refused, False
        try:
            if token := await self._token(was_refused):
                options["headers"] = {**options.get("headers", {}), "Authorization": f"Bearer {token}"}
        except OSError as error:
            raise ApiError(503, f"the token cannot be read: {error}") from None
        try:
            async with super()._exchange(*arguments, **options) as response:
                yield response
        except ApiError as error:
            self._was_refused |= error.code == 401
            raise

    async def send(self, request: Request) -> Object | None:
        if not (request.patch and request.patch.type == PatchType.MERGE):
            return await super().send(request)
        target = request.resource.name, request.subresource
        if target not in self._unpatchable:
            try:
                return await super().send(request)
            except ApiError as error:
                if error.code != 403 or "cannot patch" not in error.message:
                    raise
        self._unpatchable.discard(target)  # Unless this works, the next try is a patch again.
        updated = await self._update(request, request.patch.document)
        self._unpatchable.add(target)
        return updated

    async def _update(self, request: Request, patch: Any) -> Object:
        resource: Resource[Object] = replace(request.resource, type=CustomObject)
        is_scale = request.subresource == "scale"
        if is_scale:
            present = await super().send(replace(request, verb="get", patch=None))
        else:
            listing = await self._reader.list(resource, request.namespace, fields=f"metadata.name={request.name}")
            present = next(iter(listing.items), None)
        if not present:
            raise errors.not_found(resource, request.name)
        changed = json.encode(merge.apply(json.to_plain(present), patch))
        path = resource.path(request.namespace, request.name, request.subresource)
        async with self._exchange("PUT", path, data=changed, headers={"Content-Type": "application/json"}) as response:
            return json.decode(await response.read(), Scale if is_scale else request.resource.type)
