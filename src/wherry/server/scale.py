"""The `scale` subresource: the caller sees and writes a Scale, and the object's count of replicas follows."""

from typing import Any, cast

from wherry.api import errors
from wherry.api.causes import Path
from wherry.api.objects import T, resource_of
from wherry.api.ownership.managers import Ledger
from wherry.api.ownership.paths import of_names
from wherry.api.schema import schema_of
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import Json
from wherry.kinds.kind import Kind
from wherry.kinds.rules import non_negative
from wherry.server.drafts import Draft, check_address, check_configuration, check_type, patched, settle_notices

_SCALE = resource_of(Scale)


def scale_of(obj: T, kind: Kind[T]) -> Scale:
    assert kind.scaling
    meta = obj.metadata
    metadata = ObjectMeta(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
        creation_timestamp=meta.creation_timestamp,
    )
    return _SCALE.stamp(kind.scaling.read(obj).replace(metadata=metadata))


class ScaleDraft(Draft[T]):
    def shown(self, obj: T) -> Scale:
        return scale_of(obj, self.kind)

    def from_shown(self, shown: Any, proposed: T, old: T | None) -> T:
        return self._scaled(proposed, shown)

    def propose(self, old: T | None) -> T:
        assert old
        call, request = self.call, self.call.request
        if request.patch:
            scale = patched(self.shown(old), request.patch, schema_of(Scale), _SCALE, call)
        else:
            scale = check_type(cast(Scale, request.body), _SCALE)
        settle_notices(call)
        if not self.is_apply:
            return self._with_owner(self._scaled(old, scale), old)
        assert self.kind.scaling
        configuration: Json = (check_configuration(call, _SCALE).get("spec") or {}).get("replicas")
        for name in reversed(self.kind.scaling.replicas):
            configuration = {} if configuration in (None, {}) else {name: configuration}
        return self._scaled(self.applied(old, configuration), scale)

    def _with_owner(self, new: T, old: T) -> T:
        """Ownership follows the Scale, in which a count of 0 is absent, and is kept only while someone has some."""
        assert self.kind.scaling
        ledger, replicas = Ledger(old.metadata.managed_fields), of_names(self.kind.scaling.replicas)
        if not any(replicas in share.fields for share in ledger.shares.values()):
            return new
        if self.shown(new).spec.replicas or not self.shown(old).spec.replicas:
            return self.owned(new, old)
        ledger.release(frozenset([replicas]))
        return new.with_metadata(managed_fields=ledger.entries())

    def _scaled(self, obj: T, scale: Scale) -> T:
        assert self.kind.scaling
        meta = check_address(scale, self.call).metadata
        if causes := list(non_negative(scale.spec.replicas, Path("spec.replicas"))):
            raise errors.invalid(_SCALE.group, _SCALE.kind, meta.name, causes)
        # Without a version the write is unconditional, also for a kind whose updates otherwise need one.
        version = meta.resource_version or obj.metadata.resource_version
        return self.kind.scaling.write(obj, scale.spec.replicas).with_metadata(uid=meta.uid, resource_version=version)
