"""Keeps the ingress proxy running for as long as there are Ingresses to serve."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from wherry.addons.ingress import annotations, routes
from wherry.addons.ingress.certificates import Certificates
from wherry.addons.ingress.endpoints import Endpoints
from wherry.addons.ingress.listeners import Listeners
from wherry.api.types.networking import Ingress
from wherry.api.types.objects import Key
from wherry.backoff import back_off
from wherry.client.context import Context
from wherry.client.events import EventRecorder

if TYPE_CHECKING:
    from wherry.addons.ingress.pool import Source
    from wherry.addons.ingress.proxy import IngressProxy


class Serving:
    """Runs the proxy, for one caller at a time. `queue` is given each Ingress that has something new to report."""

    def __init__(
        self,
        context: Context,
        events: EventRecorder,
        listeners: Listeners,
        queue: Callable[[Key], object],
        source: "Source",
    ) -> None:
        self._source = source
        self.retry_at: datetime | None = None  # Set while the frontends will not open.
        self._context = context
        self._events = events
        self._listeners = listeners
        self._queue = queue
        self._naming = context.informers[Ingress].index(routes.secrets)
        self._endpoints = Endpoints(context.informers)
        self._certificates = Certificates(context, self._secret_changed)
        self._served: dict[Key, Ingress] = {}
        self._table = routes.RoutingTable()
        self._proxy: IngressProxy | None = None
        self._failures = 0
        self._failure = ""

    def _secret_changed(self, key: Key) -> None:
        for ingress in self._naming[key]:
            self._queue(ingress.key)

    async def update(self, ingresses: Sequence[Ingress]) -> None:
        """Serve these Ingresses and no others."""

        def oldest_first(ingress: Ingress) -> tuple[object, ...]:
            # Times are in whole seconds. Within one, the order of arrival holds for as long as we run.
            return ingress.metadata.creation_timestamp, ranks.get(ingress.key, len(ranks)), ingress.key

        ranks = {key: rank for rank, key in enumerate(self._served)}
        self._served = {ingress.key: ingress for ingress in sorted(ingresses, key=oldest_first)}
        await self._certificates.follow(dict.fromkeys(key for each in ingresses for key in routes.secrets(each)))
        before = self._table
        self._table = routes.RoutingTable(self._served.values())
        if self._proxy:
            self._proxy.table = self._table
        for key in self._served:
            if before.clashes.get(key) != self._table.clashes.get(key):
                self._queue(key)

    async def sync_listeners(self) -> None:
        if not self._served:
            self.retry_at = None
            self._failures = 0
            if self._proxy:
                await self.close()
                await self._listeners.close()
        elif not self._proxy and (not self.retry_at or self.retry_at <= self._context.clock.now()):
            await self._open()

    async def _open(self) -> None:
        from wherry.addons.ingress.proxy import IngressProxy

        try:
            sockets = await self._listeners.open()
        except OSError as error:
            self._failures = self._failures + 1
            self._failure = error.strerror or str(error)
            pause = back_off(self._failures + 1, first=1, longest=60)
            self.retry_at = self._context.clock.now() + timedelta(seconds=pause)
            return
        self.retry_at = None
        self._failures = 0
        self._proxy = IngressProxy(self._table, self._endpoints, self._certificates, self._source)
        await self._proxy.listen(*sockets)

    async def close(self) -> None:
        if self._proxy:
            await self._proxy.close()
            self._proxy = None

    async def report(self, ingress: Ingress) -> bool:
        """Put what is wrong into events, and tell whether the Ingress is served at all."""
        warn = self._events.warn
        marks = ingress.metadata.annotations
        if guards := annotations.guarding(marks):
            warn(
                ingress,
                "NotServed",
                f"wherry cannot enforce {', '.join(guards)}, so it answers 403 rather than leave these paths open. "
                "Remove the annotations, or install the controller that they are meant for",
            )
        if ignored := [key for key in annotations.unknown(marks) if key not in guards]:
            warn(ingress, "UnknownAnnotations", f"wherry does not know these, and ignores them: {', '.join(ignored)}")
        if self.retry_at:
            warn(ingress, "ListenFailed", f"cannot listen, and will try again: {self._failure}")
        for clash in self._table.clashes.get(ingress.key, ()):
            warn(ingress, "RuleConflict", clash)
        problems = (self._endpoints.problem(ingress.metadata.namespace, each) for each in routes.backends(ingress))
        for problem in dict.fromkeys(filter(None, problems)):
            warn(ingress, "BadBackend", problem)
        for key in routes.secrets(self._served.get(ingress.key, Ingress())):
            if fault := await self._certificates.load(key):
                warn(ingress, "BadCertificate", f"the Secret {key[1]} {fault}, so an untrusted certificate stands in")
        return bool(self._proxy) and not guards
