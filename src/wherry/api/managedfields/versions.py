"""Each manager's fields are spelled in the version of the API that it wrote through, so they are compared there."""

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
        """The fields that the present request cannot change, and so neither takes nor loses."""

    async def convert(self, value: Json, source: str, target: str) -> Json:
        """Raises Unfit if the object does not fit the target's schema."""


async def changes(
    old: Json, new: Json, source: str, managed_fields: ManagedFields, versions: Versions
) -> dict[str, FieldChanges]:
    """What a write through `source` changes, in that version and in each one that a manager has used."""
    found = {}
    for version in {source, *managed_fields.api_versions}:
        before, after = await versions.convert(old, source, version), await versions.convert(new, source, version)
        found[version] = FieldChanges.of(
            compare(before, after, versions.schema(version)), versions.reset_fields(version)
        )
    return found
