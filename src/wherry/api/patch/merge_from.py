"""The merge patch that turns one struct into another."""

from functools import cached_property

from wherry.api.codecs import json
from wherry.api.patch import merge
from wherry.api.requests import Patch, PatchType
from wherry.api.types.objects import Object
from wherry.api.values import Json


class MergeFromPatch(Patch):
    """A patch that is computed on first use. A server in this process that holds `old` just takes `new`."""

    def __init__(self, old: Object, new: Object, if_unchanged: bool) -> None:
        self.type, self.force = PatchType.MERGE, False
        self.old, self.new, self._if_unchanged = old, new, if_unchanged

    @cached_property
    def document(self) -> Json:
        old, new = self.old, self.new
        changed = [field for field in new.__struct_fields__ if getattr(old, field) != getattr(new, field)]
        document = merge.between(json.to_plain_parts(old, changed), json.to_plain_parts(new, changed))
        guard = {"resourceVersion": old.metadata.resource_version} if self._if_unchanged else {"uid": old.metadata.uid}
        return document | {"metadata": document.get("metadata", {}) | guard}
