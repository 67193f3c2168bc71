"""Follows the Secrets that Ingresses name, each by a watch of its own, so that no other Secret is read."""

import asyncio
import ssl
from collections.abc import Callable, Collection
from dataclasses import dataclass

from wherry.api.types.core import Secret
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.pki import tls
from wherry.pki.keyring import Keyring
from wherry.tasks import Tasks


def _context_with(certificate: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.present(context, certificate, key)
    context.set_alpn_protocols(["http/1.1"])
    return context


def default_certificate() -> ssl.SSLContext:
    """Make a certificate that nobody trusts, from an authority that is made for it and then forgotten."""
    credential = Keyring().authority("ingress").for_server("wherry ingress", ["ingress.invalid"])
    return _context_with(credential.certificate, credential.key)


def _load(secret: Secret | None) -> ssl.SSLContext | str:
    if not secret:
        return "does not exist"
    certificate = secret.data.get("tls.crt", b"")
    key = secret.data.get("tls.key", b"")
    if any(mark in certificate + key for mark in (b"BEGIN ENCRYPTED", b"Proc-Type:")):
        return "holds an encrypted key"  # OpenSSL would ask the terminal for the pass phrase.
    try:
        return _context_with(certificate, key)
    except ssl.SSLError:
        return "does not hold a usable certificate and its key, in PEM, as tls.crt and tls.key"


@dataclass
class _Followed:
    tasks: Tasks
    informer: Informer[Secret]
    loaded_from: Secret | None = None
    loaded: ssl.SSLContext | str = "does not exist"


class Certificates:
    def __init__(self, context: Context, changed: Callable[[Key], object]) -> None:
        self._client = context.informers.client
        self._tasks = context.tasks
        self._changed = changed
        self._followed: dict[Key, _Followed] = {}

    async def follow(self, keys: Collection[Key]) -> None:
        """Follow these Secrets and no others."""
        for key in [key for key in self._followed if key not in keys]:
            await self._followed.pop(key).tasks.stop()
        for key in keys:
            if key not in self._followed:
                self._followed[key] = self._watch(key)
        for key in keys:
            await self.load(key)

    def _watch(self, key: Key) -> _Followed:
        tasks = self._tasks.scope()
        informer = Informer(self._client, tasks, Secret, namespace=key[0], fields=f"metadata.name={key[1]}")
        informer.on_change(lambda *_: self._changed(key))
        return _Followed(tasks, informer)

    async def load(self, key: Key) -> str:
        """Take up the Secret as it is now. Returns what is wrong with it, if anything."""
        followed = self._followed[key]
        await followed.informer.synced_or_failing()
        if (secret := followed.informer.get(key[1], key[0])) is not followed.loaded_from:
            followed.loaded = await asyncio.to_thread(_load, secret)
            followed.loaded_from = secret
        return followed.loaded if isinstance(followed.loaded, str) else ""

    def get(self, key: Key) -> ssl.SSLContext | None:
        followed = self._followed.get(key)
        return followed.loaded if followed and isinstance(followed.loaded, ssl.SSLContext) else None
