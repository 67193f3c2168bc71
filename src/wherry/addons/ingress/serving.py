"""`Serving`: gives the Ingresses of our class to this machine's proxy, and puts what is wrong into events."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from wherry.addons.ingress.classes import NAME
from wherry.addons.proxy.supervisor import ProxySupervisor
from wherry.addons.references import References
from wherry.api.subjects import Subject
from wherry.api.types.networking import Ingress
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.events import EventRecorder
from wherry.routing import ingress as translation
from wherry.routing.ingress import NOT_SERVED, Entrance, Translation
from wherry.routing.model import LISTEN_FAILED, Problem


class Serving:
    """It serves one caller at a time."""

    def __init__(
        self,
        context: Context,
        proxy: ProxySupervisor,
        queue: Callable[[Key], object],
        on_reference_change: Callable[[], object],
    ) -> None:
        """Prepare to serve. `queue` is given each Ingress that has something new to report."""
        self._proxy = proxy
        self._queue = queue
        self._entrance = Entrance(proxy.host.ingress_ports, proxy.host.sees_clients)
        self._references = References(context, on_reference_change)
        self._translations: Mapping[Key, Translation] = {}
        proxy.on_problem(lambda owner: queue(owner[1:]) if owner.kind == "Ingress" else None)

    async def update(self, ingresses: Sequence[Ingress]) -> None:
        """Serve these Ingresses and no others."""

        def oldest_first(ingress: Ingress) -> tuple[object, ...]:
            # Times are in whole seconds. Within one, the order of arrival holds for as long as we run.
            return ingress.metadata.creation_timestamp, ranks.get(ingress.key, len(ranks)), ingress.key

        ranks = {key: rank for rank, key in enumerate(self._translations)}
        translate = partial(translation.translate, sorted(ingresses, key=oldest_first), self._entrance)
        earlier, self._translations = self._translations, await self._references.resolve(translate)
        parts = {Subject("Ingress", *key): each.part for key, each in self._translations.items()}
        await self._proxy.serve(NAME, parts)
        for key, each in self._translations.items():
            if key in earlier and earlier[key].problems != each.problems:
                self._queue(key)

    def report(self, ingress: Ingress, events: EventRecorder) -> bool:
        """Put what is wrong into events, and tell whether the Ingress is served at all."""
        found = self._translations.get(ingress.key)
        problems: list[Problem] = [*(found.problems if found else ())]
        problems += filter(None, [self._proxy.problems.get(Subject.of(ingress))])
        for reason, message in problems:
            events.warn(ingress, reason, message)
        return bool(found) and not any(problem.reason in (NOT_SERVED, LISTEN_FAILED) for problem in problems)
