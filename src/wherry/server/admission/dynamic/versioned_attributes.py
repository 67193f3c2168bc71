"""A request as a webhook or a policy sees it: plain JSON, in the version that its rules name."""

from collections.abc import Callable
from typing import Any

from wherry.api.codecs import json
from wherry.api.types.objects import Object, Resource
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.server.chains.admission import Attributes
from wherry.server.registry import RestStorage
from wherry.server.resources.reviews import user_info
from wherry.server.rest.proposals import check_name_and_namespace, check_type


class VersionedAttributes(Frozen):
    """Admission attributes, with the objects converted from their `own` version to the `wanted` one."""

    attributes: Attributes
    own: RestStorage[Any]
    wanted: RestStorage[Any]

    @property
    def is_of_the_kind(self) -> bool:
        """Whether the object is the resource's own kind, and not a Scale, an Eviction or a connection's options."""
        subresource = self.attributes.call.request.subresource
        return self.attributes.operation != "CONNECT" and self.own.body_type(subresource) == self.own.kind.resource

    async def converted(self, obj: Any, source: RestStorage[Any], target: RestStorage[Any]) -> Any:
        if obj is None or source is target or not self.is_of_the_kind:
            return obj
        stored = await source.stored(obj)
        return (await target.converter.from_stored([stored]))[0] if target.converter else stored

    async def objects(self) -> dict[str, Json]:
        both = {"object": self.attributes.object, "oldObject": self.attributes.old}
        return {key: json.to_plain(await self.converted(obj, self.own, self.wanted)) for key, obj in both.items()}

    async def adopted(self, changed: Json, notice: Callable[[str], None]) -> Any:
        """Convert a mutated object back to the request's version. `notice` is told of unknown fields."""
        resource = self.wanted.body_type(self.attributes.call.request.subresource)
        obj = check_type(json.from_plain(changed, resource.type, notice), resource)
        if self.is_of_the_kind:
            kind = self.own.kind
            obj = kind.default(kind.prune(await self.converted(obj, self.wanted, self.own), notice))
        return check_name_and_namespace(obj, self.attributes.call)

    def request(self) -> dict[str, Json]:
        """Build the AdmissionRequest, without its UID and its objects."""
        attributes, request = self.attributes, self.attributes.call.request
        is_namespace = request.resource.name == "namespaces"
        optional = {
            "subResource": request.subresource,
            "requestSubResource": request.subresource,
            "name": attributes.name,
            "namespace": attributes.name if is_namespace else attributes.namespace,
        }
        return {
            "kind": self._kind(self.wanted.kind.resource),
            "resource": _resource(self.wanted.kind.resource),
            "requestKind": self._kind(request.resource),
            "requestResource": _resource(request.resource),
            **{key: value for key, value in optional.items() if value},
            "operation": attributes.operation,
            "userInfo": json.to_plain(user_info(attributes.call.user)),
            "dryRun": request.dry_run,
            "options": self._options(),
        }

    def _kind(self, resource: Resource[Object]) -> Json:
        if self.is_of_the_kind:
            return {"group": resource.group, "version": resource.version, "kind": resource.kind}
        group, _, version = self.attributes.object.api_version.rpartition("/")
        return {"group": group, "version": version, "kind": self.attributes.object.kind}

    def _options(self) -> Json:
        operation, request = self.attributes.operation, self.attributes.call.request
        if operation == "CONNECT":
            return None
        manager = {"fieldManager": request.manager} if request.manager else {}
        options = json.to_plain(request.deletion) if operation == "DELETE" else manager
        typed = {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
        return options | typed | ({"dryRun": ["All"]} if request.dry_run else {})


def _resource(resource: Resource[Object]) -> Json:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}
