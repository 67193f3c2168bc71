"""Which objects a list or a watch is about, and the index that finds them fastest."""

from collections.abc import Callable, Sequence
from typing import Any

from wherry.api import errors, selectors
from wherry.api.causes import FieldPath
from wherry.api.requests import Request
from wherry.api.types.objects import Object
from wherry.kinds.rules import Causes, one_of
from wherry.server.registry import RestStorage
from wherry.store.collection import IndexQuery
from wherry.store.entry import Entry

_METADATA_FIELDS: dict[str, Callable[[Any], str]] = {
    "metadata.name": lambda obj: obj.metadata.name,
    "metadata.namespace": lambda obj: obj.metadata.namespace,
}


class Selection:
    def __init__(self, request: Request, storage: RestStorage[Any]) -> None:
        query = request.query
        if causes := list(_option_causes(request)):
            raise errors.invalid("meta.k8s.io", "ListOptions", "", causes)
        self._readers = {**storage.kind.fields, **_METADATA_FIELDS}
        self._labels = selectors.parse_labels(query.labels)
        requirements = list(selectors.parse_fields(query.fields).requirements)
        for requirement in requirements:
            if requirement.key not in self._readers:
                known = ", ".join(sorted(self._readers))
                raise errors.bad_request(f"field label not supported: {requirement.key}. Select by one of {known}")
        self.has_selectors = bool(self._labels or requirements)
        self._namespace = request.namespace
        for key, value in (("metadata.namespace", request.namespace), ("metadata.name", request.name)):
            if value:
                requirements.append(selectors.Requirement(key, "In", (value,)))
        self._fields = selectors.Selector(tuple(requirements))
        # An index reads the stored form, so a converted kind has only those that every form agrees on.
        indexable = ["metadata.name", *(() if storage.converter else storage.kind.fields), "metadata.namespace"]
        key = next((key for key in indexable if self._fields.only_value(key)), "")
        self.index_query = IndexQuery(key, self._readers[key], self._fields.only_value(key) or "") if key else None
        own_namespace = selectors.Requirement("metadata.namespace", "In", (request.namespace,))
        others = (each for each in requirements if not request.namespace or each != own_namespace)
        self._checks = [(self._readers[each.key], each.allows) for each in others]
        self._pinned_labels = self._labels.pinned()
        rest = tuple(each for each in self._labels.requirements if not each.is_pinned)
        self._other_labels = selectors.Selector(rest) if rest else None
        self.index_suffices = not self._labels and len(requirements) == (1 if key else 0)

    def filter(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the entries that match. Most fail on one label, which is tested without a function call."""
        kept_shares = {}
        for key, value in self._pinned_labels:
            count = len(entries)
            entries = [entry for entry in entries if entry.object.metadata.labels.get(key) == value]
            kept_shares[key, value] = len(entries) / count if count else 1
        self._pinned_labels.sort(key=kept_shares.__getitem__)  # For the next entries, the rarest goes first.
        return [entry for entry in entries if self.matches(entry.object)]

    def matches(self, obj: Object) -> bool:
        if self._namespace and obj.metadata.namespace != self._namespace:
            return False
        for key, value in self._pinned_labels:
            if obj.metadata.labels.get(key) != value:
                return False
        if self._other_labels and not self._other_labels.matches(obj.metadata.labels):
            return False
        for read, allows in self._checks:  # noqa: SIM110 (A generator would double the cost of each event.)
            if not allows(read(obj)):
                return False
        return True


def _option_causes(request: Request) -> Causes:
    query, at = request.query, FieldPath("resourceVersionMatch")
    if query.match and query.continue_token:
        yield at.forbidden("a continued list keeps the version of its first page")
    if request.verb == "watch":
        if query.send_initial_events is not None and query.match != "NotOlderThan":
            yield at.forbidden("sendInitialEvents needs this to be NotOlderThan")
        if query.match and query.send_initial_events is None:
            yield at.forbidden("a watch takes this only with sendInitialEvents")
        yield from one_of(query.match or None, ("NotOlderThan",), at)
        return
    if query.match and not query.resource_version:
        yield at.forbidden("this needs a resourceVersion")
    if query.match == "Exact" and query.resource_version == "0":
        yield at.forbidden("resourceVersion 0 means any version, and so cannot be exact")
    yield from one_of(query.match or None, ("Exact", "NotOlderThan"), at)
    if query.send_initial_events is not None:
        yield FieldPath("sendInitialEvents").forbidden("only a watch takes this")
