"""Each manager's fields are spelled in the version of the API that it wrote through, so they are compared there."""

from collections.abc import Sequence
from typing import Protocol

from wherry.api.ownership.compare import compare
from wherry.api.ownership.managers import Change, Ledger
from wherry.api.ownership.paths import Steps
from wherry.api.schema import Schema
from wherry.api.values import Json


class Versions(Protocol):
    """The versions of one resource."""

    def schema(self, api_version: str) -> Schema: ...

    def unowned(self, api_version: str) -> Sequence[Steps]:
        """The fields that the present request cannot change, and so neither takes nor loses."""

    async def convert(self, value: Json, source: str, target: str) -> Json:
        """Raises Unfit if the object does not fit the target's schema."""


async def changes(old: Json, new: Json, source: str, ledger: Ledger, versions: Versions) -> dict[str, Change]:
    """What a write through `source` changes, in that version and in each one that a manager has used."""
    found = {}
    for version in {source, *ledger.api_versions}:
        before, after = await versions.convert(old, source, version), await versions.convert(new, source, version)
        found[version] = Change.of(compare(before, after, versions.schema(version)), versions.unowned(version))
    return found
