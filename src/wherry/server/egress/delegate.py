"""Calls an aggregated API server on a user's behalf."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from wherry.api.errors import ApiError
from wherry.api.requests import DiscoveredResource, User
from wherry.api.types.apiregistration import APIServiceSpec
from wherry.api.types.meta import APIResourceList
from wherry.api.types.objects import CustomObject, Resource
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.pki.keyring import Keyring
from wherry.server.egress.outbound import Outbound, Target
from wherry.tasks import Tasks

if TYPE_CHECKING:
    from wherry.client.remote import RemoteClient

FRONT_PROXY_CA, FRONT_PROXY = "front-proxy-ca", "front-proxy-client"
USER, UID, GROUP, EXTRA = "X-Remote-User", "X-Remote-Uid", "X-Remote-Group", "X-Remote-Extra-"


def identity_headers(user: User) -> list[tuple[str, str]]:
    extra = [(EXTRA + quote(key, safe=""), value) for key, values in user.extra.items() for value in values]
    return [(USER, user.name), *([(UID, user.uid)] if user.uid else []), *((GROUP, g) for g in user.groups), *extra]


@dataclass(eq=False)
class Delegate:
    spec: APIServiceSpec
    outbound: Outbound
    keyring: Keyring
    tasks: Tasks
    listing: APIResourceList | None = None  # While it is available.
    _shown: tuple[Credential, ssl.SSLContext] | None = None

    @property
    def server_name(self) -> str:
        assert self.spec.service
        return f"{self.spec.service.name}.{self.spec.service.namespace}.svc"

    def target(self) -> Target:
        service = self.spec.service
        assert service
        return self.outbound.resolve(service.namespace, service.name, service.port or 443)

    @property
    def tls(self) -> ssl.SSLContext:
        credential = self.keyring.client(FRONT_PROXY_CA, FRONT_PROXY)
        if not self._shown or self._shown[0] is not credential:
            self._shown = credential, self._context(credential)
        return self._shown[1]

    def _context(self, credential: Credential) -> ssl.SSLContext:
        try:
            context = tls.unverified() if self.spec.insecure_skip_tls_verify else tls.trusting(self.spec.ca_bundle)
        except ValueError as error:
            raise ApiError(503, str(error)) from None
        tls.present(context, credential.certificate, credential.key)
        return context

    @asynccontextmanager
    async def client(self, user: User) -> AsyncIterator["RemoteClient"]:
        from wherry.client.remote import RemoteClient

        client = RemoteClient(
            f"https://{self.target()}", self.tls, self.tasks, identity_headers(user), self.server_name
        )
        try:
            yield client
        finally:
            await client.close()

    def served(self) -> list[DiscoveredResource]:
        return [
            DiscoveredResource(
                Resource(self.spec.group, self.spec.version, each.name, each.kind, each.namespaced, CustomObject),
                tuple(each.verbs),
                each.short_names,
                each.singular_name,
            )
            for each in (self.listing.resources if self.listing else ())
            if "/" not in each.name
        ]
