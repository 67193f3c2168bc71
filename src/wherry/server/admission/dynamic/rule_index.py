"""Finds the few webhooks or policies whose rules name a request's resource, without trying them all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from wherry.server.admission.dynamic.matching import Rule, may_name
from wherry.server.chains.admission import Attributes
from wherry.store.collection import Collection

V = TypeVar("V")
_MOST_LOOKUPS = 4096


class RuleIndex(Generic[V]):
    """Remembers each lookup until one of the `sources` changes. A value with no rules is always a candidate."""

    def __init__(self, sources: Iterable[Collection], values: Callable[[], Iterable[tuple[Sequence[Rule], V]]]) -> None:
        self._values = values
        self._found: dict[str, list[V]] = {}
        for source in sources:
            source.observers.append(lambda _: self._found.clear())

    def candidates(self, attributes: Attributes) -> list[V]:
        """Return, in order, all values that match the request, and perhaps others."""
        if (found := self._found.get(attributes.resource)) is None:
            request = attributes.call.request
            found = [
                value
                for rules, value in self._values()
                if not rules or any(may_name(rule, request.resource, request.subresource) for rule in rules)
            ]
            if len(self._found) >= _MOST_LOOKUPS:
                self._found.clear()
            self._found[attributes.resource] = found
        return found
