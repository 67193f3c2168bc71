"""The record of who owns which fields of one object, and how an ordinary write changes it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from wherry.api.ownership import paths
from wherry.api.ownership.compare import Difference
from wherry.api.ownership.paths import Paths, Steps, Unfit
from wherry.api.types.meta import ManagedFieldsEntry
from wherry.api.values import Opaque, Time
from wherry.frozen import Frozen

_MOST_UPDATERS = 10
_SERVERS_OWN = ("name", "namespace", "creationTimestamp", "selfLink", "uid", "generation", "resourceVersion")
_NEVER_OWNED = frozenset(
    [(), ("f:apiVersion",), ("f:kind",), ("f:metadata",), *(("f:metadata", f"f:{name}") for name in _SERVERS_OWN)]
)


class Manager(NamedTuple):
    name: str
    operation: str  # Apply or Update
    api_version: str
    subresource: str = ""

    @property
    def identity(self) -> "Manager":
        """An applier stays the same one in every version of the API."""
        return self._replace(api_version="") if self.operation == "Apply" else self

    def __str__(self) -> str:
        through = f' with subresource "{self.subresource}"' if self.subresource else ""
        return f'"{self.name}"{through}' + (f" using {self.api_version}" if self.operation == "Update" else "")


class Share(Frozen):
    manager: Manager
    fields: Paths
    time: Time | None


@lru_cache(maxsize=64)
def _entry(manager: Manager, fields: Opaque, time: Time | None) -> ManagedFieldsEntry:
    """The objects that one writer makes within a second share it."""
    return ManagedFieldsEntry(
        manager=manager.name,
        operation=manager.operation,
        api_version=manager.api_version,
        time=time,
        fields_type="FieldsV1",
        fields_v1=fields,
        subresource=manager.subresource,
    )


def ownable(fields: Iterable[Steps], unowned: Iterable[Steps]) -> Paths:
    return paths.outside(fields, unowned) - _NEVER_OWNED


class Change(NamedTuple):
    """Of the fields that can be owned, in one version of the API."""

    written: Paths
    removed: Paths

    @classmethod
    def of(cls, difference: Difference, unowned: Iterable[Steps]) -> "Change":
        removed = ownable(difference.removed, unowned) if difference.removed else frozenset()
        return cls(ownable(difference.added | difference.modified, unowned), removed)


class Ledger:
    def __init__(self, entries: Iterable[ManagedFieldsEntry] = ()) -> None:
        """Raises Unfit."""
        self.shares: dict[Manager, Share] = {}
        for entry in entries:
            if entry.operation not in ("Apply", "Update") or not entry.api_version or entry.fields_type != "FieldsV1":
                raise Unfit("an entry of managedFields needs an operation, an apiVersion and the fieldsType FieldsV1")
            manager = Manager(entry.manager, entry.operation, entry.api_version, entry.subresource)
            self.put(manager, paths.decode(entry.fields_v1) if entry.fields_v1 else frozenset(), entry.time)

    def put(self, manager: Manager, fields: Paths, time: Time | None) -> None:
        if fields:
            self.shares[manager.identity] = Share(manager, fields, time)
        else:
            self.shares.pop(manager.identity, None)

    def fields_of(self, manager: Manager) -> Paths:
        share = self.shares.get(manager.identity)
        return share.fields if share else frozenset()

    @property
    def api_versions(self) -> set[str]:
        return {share.manager.api_version for share in self.shares.values()}

    def release(self, changes: Mapping[str, Change]) -> None:
        """Take the fields that were written or removed from all who had them. `changes` are by API version."""
        for share in list(self.shares.values()):
            written, removed = changes[share.manager.api_version]
            if not (written.isdisjoint(share.fields) and removed.isdisjoint(share.fields)):
                self.put(share.manager, share.fields - written - removed, share.time)

    def record_update(self, manager: Manager, changes: Mapping[str, Change], time: Time | None) -> None:
        """Whoever changes a field takes it from all who had it."""
        self.release(changes)
        if written := changes[manager.api_version].written:
            self.put(manager, self.fields_of(manager) | written, time)
            if len(self.shares) > _MOST_UPDATERS:
                self._fold_oldest_updaters()

    def _fold_oldest_updaters(self) -> None:
        def updaters() -> list[Share]:
            return [share for share in self.shares.values() if share.manager.operation == "Update"]

        for share in sorted(updaters(), key=_order):
            if len(updaters()) <= _MOST_UPDATERS:
                return
            ancient = Manager("ancient-changes", "Update", share.manager.api_version)
            if share.manager != ancient:
                del self.shares[share.manager]
                self.put(ancient, self.fields_of(ancient) | share.fields, share.time)

    def entries(self) -> tuple[ManagedFieldsEntry, ...]:
        return entries_of(list(self.shares.values()))


def entries_of(shares: list[Share]) -> tuple[ManagedFieldsEntry, ...]:
    ordered = sorted(shares, key=_order) if len(shares) > 1 else shares
    return tuple([_entry(share.manager, paths.encode(share.fields), share.time) for share in ordered])


def _order(share: Share) -> tuple[str, float, Manager]:
    return share.manager.operation, share.time.timestamp() if share.time else 0, share.manager
