"""Compares objects in each API version that a manager has used, since its fields are recorded in that version."""

from collections.abc import Sequence
from typing import Protocol

from wherry.api.managedfields.compare import compare
from wherry.api.managedfields.fieldpath import ElementPath
from wherry.api.managedfields.managers import FieldChanges, ManagedFields
from wherry.api.schema import Schema
from wherry.api.values import Json


class Versions(Protocol):
    """The versions of one resource."""

    def schema(self, api_version: str) -> Schema: ...

    def reset_fields(self, api_version: str) -> Sequence[ElementPath]:
        """Return the fields that the present request cannot change, and so neither takes nor loses."""

    async def convert(self, value: Json, source: str, target: str) -> Json:
        """Convert a value to another version. Raises SchemaMismatch if it does not fit the target's schema."""


async def changes(
    old: Json, new: Json, source: str, managed_fields: ManagedFields, versions: Versions
) -> dict[str, FieldChanges]:
    """Return what a write through `source` changes, in that version and in each that a manager has used."""
    found = {}
    for version in {source, *managed_fields.api_versions}:
        before = await versions.convert(old, source, version)
        after = await versions.convert(new, source, version)
        difference = compare(before, after, versions.schema(version))
        found[version] = FieldChanges.of(difference, versions.reset_fields(version))
    return found
