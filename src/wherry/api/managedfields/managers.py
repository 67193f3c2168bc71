"""The record of who owns which fields of one object, and how an ordinary write changes it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from wherry.api.managedfields import fieldpath
from wherry.api.managedfields.compare import Difference
from wherry.api.managedfields.fieldpath import ElementPath, FieldSet, SchemaMismatch
from wherry.api.types.meta import ManagedFieldsEntry
from wherry.api.values import RawExtension, Time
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
        """The key of this manager's entry. An applier has one entry for all API versions."""
        return self._replace(api_version="") if self.operation == "Apply" else self

    def __str__(self) -> str:
        through = f' with subresource "{self.subresource}"' if self.subresource else ""
        return f'"{self.name}"{through}' + (f" using {self.api_version}" if self.operation == "Update" else "")


class VersionedSet(Frozen):
    """The fields that one manager owns, in the API version that it wrote through."""

    manager: Manager
    fields: FieldSet
    time: Time | None


@lru_cache(maxsize=64)
def _entry(manager: Manager, fields: RawExtension, time: Time | None) -> ManagedFieldsEntry:
    """Build an entry. It is cached, so the objects that one manager writes within a second share it."""
    return ManagedFieldsEntry(
        manager=manager.name,
        operation=manager.operation,
        api_version=manager.api_version,
        time=time,
        fields_type="FieldsV1",
        fields_v1=fields,
        subresource=manager.subresource,
    )


def ownable(fields: Iterable[ElementPath], reset_fields: Iterable[ElementPath]) -> FieldSet:
    return fieldpath.outside(fields, reset_fields) - _NEVER_OWNED


class FieldChanges(NamedTuple):
    """The ownable fields that a write changed, in one API version."""

    written: FieldSet
    removed: FieldSet

    @classmethod
    def of(cls, difference: Difference, reset_fields: Iterable[ElementPath]) -> "FieldChanges":
        removed = ownable(difference.removed, reset_fields) if difference.removed else frozenset()
        return cls(ownable(difference.added | difference.modified, reset_fields), removed)


class ManagedFields:
    """The decoded `managedFields` of one object, which say what each manager owns."""

    def __init__(self, entries: Iterable[ManagedFieldsEntry] = ()) -> None:
        """Decode an object's `managedFields`. Raises SchemaMismatch."""
        self.by_manager: dict[Manager, VersionedSet] = {}
        for entry in entries:
            if entry.operation not in ("Apply", "Update") or not entry.api_version or entry.fields_type != "FieldsV1":
                raise SchemaMismatch(
                    "an entry of managedFields needs an operation, an apiVersion and the fieldsType FieldsV1"
                )
            manager = Manager(entry.manager, entry.operation, entry.api_version, entry.subresource)
            self.put(manager, fieldpath.decode(entry.fields_v1) if entry.fields_v1 else frozenset(), entry.time)

    def put(self, manager: Manager, fields: FieldSet, time: Time | None) -> None:
        if fields:
            self.by_manager[manager.identity] = VersionedSet(manager, fields, time)
        else:
            self.by_manager.pop(manager.identity, None)

    def fields_of(self, manager: Manager) -> FieldSet:
        owned = self.by_manager.get(manager.identity)
        return owned.fields if owned else frozenset()

    @property
    def api_versions(self) -> set[str]:
        return {owned.manager.api_version for owned in self.by_manager.values()}

    def release(self, changes: Mapping[str, FieldChanges]) -> None:
        """Take the fields that were written or removed from all who had them. `changes` are by API version."""
        for owned in list(self.by_manager.values()):
            written, removed = changes[owned.manager.api_version]
            if not (written.isdisjoint(owned.fields) and removed.isdisjoint(owned.fields)):
                self.put(owned.manager, owned.fields - written - removed, owned.time)

    def record_update(self, manager: Manager, changes: Mapping[str, FieldChanges], time: Time | None) -> None:
        """Give the changed fields to the manager, and take them from all others."""
        self.release(changes)
        if written := changes[manager.api_version].written:
            owned = self.fields_of(manager)
            self.put(manager, owned | written if owned else written, time)
            if len(self.by_manager) > _MOST_UPDATERS:
                self._fold_oldest_updaters()

    def _fold_oldest_updaters(self) -> None:
        def updaters() -> list[VersionedSet]:
            return [owned for owned in self.by_manager.values() if owned.manager.operation == "Update"]

        for owned in sorted(updaters(), key=_order):
            if len(updaters()) <= _MOST_UPDATERS:
                return
            ancient = Manager("ancient-changes", "Update", owned.manager.api_version)
            if owned.manager != ancient:
                del self.by_manager[owned.manager]
                self.put(ancient, self.fields_of(ancient) | owned.fields, owned.time)

    def entries(self) -> tuple[ManagedFieldsEntry, ...]:
        return entries_of(list(self.by_manager.values()))


def entries_of(field_sets: list[VersionedSet]) -> tuple[ManagedFieldsEntry, ...]:
    ordered = sorted(field_sets, key=_order) if len(field_sets) > 1 else field_sets
    return tuple([_entry(owned.manager, fieldpath.encode(owned.fields), owned.time) for owned in ordered])


def _order(owned: VersionedSet) -> tuple[str, float, Manager]:
    return owned.manager.operation, owned.time.timestamp() if owned.time else 0, owned.manager
