"""`References`: reads the Services and Secrets that routes name, and says when one of them changes."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from wherry.api import names
from wherry.api.types.core import Secret, Service
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.routing import references
from wherry.routing.model import KeyPair
from wherry.routing.references import Lookups, Unresolved
from wherry.tasks import Tasks

R = TypeVar("R")


class _Followed(NamedTuple):
    tasks: Tasks
    informer: Informer[Secret]


class References:
    """Each Secret has a watch of its own, so that no other is read."""

    def __init__(self, context: Context, changed: Callable[[], object]) -> None:
        self._context = context
        self._changed = changed
        self._services = context.informers[Service]
        self._named_services: set[Key] = set()
        self._named_secrets: set[Key] = set()
        self._followed: dict[Key, _Followed] = {}
        self._loaded: dict[Key, tuple[Secret | None, KeyPair | str]] = {}
        self._services.on_change(self._service_changed)

    async def resolve(self, translate: Callable[[Lookups], R]) -> R:
        """Run a translation, until every Secret that it asks for is known. From then on, follow what it has named."""
        await self._services.synced()
        while True:
            self._named_services, self._named_secrets = set(), set()
            result = translate(Lookups(self._service, self._secret, self._key_pair))
            if not (new := self._named_secrets - self._followed.keys()):
                break
            for key in sorted(new):
                self._followed[key] = self._watch(key)
            for key in sorted(new):
                await self._followed[key].informer.synced()
                self._followed[key].informer.on_change(self._secret_changed)
        for key in self._followed.keys() - self._named_secrets:
            self._loaded.pop(key, None)
            await self._followed.pop(key).tasks.stop()
        return result

    def _watch(self, key: Key) -> _Followed:
        tasks = self._context.tasks.scope()
        fields = f"metadata.name={key[1]}"
        return _Followed(
            tasks, Informer(self._context.informers.client, tasks, Secret, namespace=key[0], fields=fields)
        )

    def _secret_changed(self, old: Secret | None, new: Secret | None) -> None:
        if not (old and new and old.data == new.data):
            self._changed()

    def _service_changed(self, old: Service | None, new: Service | None) -> None:
        service = new or old
        if service and service.key in self._named_services:
            self._changed()

    def _service(self, key: Key) -> Service | None:
        self._named_services.add(key)
        return self._services.get(key[1], key[0])

    def _secret(self, key: Key) -> Secret | None:
        if names.dns_label(key[0]) or names.dns_subdomain(key[1]):  # No watch could be had for it.
            return None
        self._named_secrets.add(key)
        followed = self._followed.get(key)
        return followed.informer.get(key[1], key[0]) if followed else None

    def _key_pair(self, key: Key) -> KeyPair:
        secret = self._secret(key)
        if key not in self._loaded or self._loaded[key][0] is not secret:
            try:
                self._loaded[key] = secret, references.key_pair(secret, key[1])
            except Unresolved as why:
                if not secret:
                    raise
                self._loaded[key] = secret, str(why)
        if isinstance(loaded := self._loaded[key][1], str):
            raise Unresolved(loaded)
        return loaded
