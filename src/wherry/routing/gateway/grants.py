"""`Grants`: which references to other namespaces the ReferenceGrants permit."""

from collections.abc import Iterable

from wherry.api.types.objects import CustomObject, Key
from wherry.routing.gateway.conditions import Fault
from wherry.routing.gateway.types import GROUP, GrantSpec, Reference, spec_of


class Grants:
    def __init__(self, grants: Iterable[CustomObject]) -> None:
        self._permitted = {
            (source.kind, source.namespace, target.kind, grant.metadata.namespace, target.name)
            for grant in grants
            if (spec := spec_of(grant, GrantSpec))
            for source in spec.from_
            for target in spec.to
            if (source.group, target.group) == (GROUP, "")
        }

    def follow(self, holder: CustomObject, reference: Reference, kind: str) -> Key:
        """Return the key of the Service or the Secret that an object names. Raises Fault if it may not."""
        home = holder.metadata.namespace
        namespace = reference.namespace or home
        grants = {(holder.kind, home, kind, namespace, name) for name in ("", reference.name)}
        if namespace != home and self._permitted.isdisjoint(grants):
            use = f"a {holder.kind} of {home} use the {kind} {reference.name}"
            raise Fault("RefNotPermitted", f"no ReferenceGrant in namespace {namespace} lets {use}")
        return namespace, reference.name
