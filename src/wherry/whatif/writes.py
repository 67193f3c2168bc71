"""`Writes`: sends a change's requests to the copy, and notes what becomes of each."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.requests import Patch, PatchType, Request
from wherry.api.subjects import Subject
from wherry.api.types.meta import DeleteOptions, ManagedFieldsEntry
from wherry.api.types.objects import Object, Resource
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane
from wherry.client import applying
from wherry.client.manifests import Manifest
from wherry.frozen import replace
from wherry.server import discovery
from wherry.server.local import LocalClient
from wherry.snapshots.contents import Unread
from wherry.whatif.change import Change, Target, target_of

_MANAGER = "wherry"
# These remove a field that a manifest no longer has, although they do not apply on the server's side.
_DEPLOYERS = ("kubectl-client-side-apply", "helm", "argocd-controller", "argocd-application-controller")
_FIRST = ("Namespace", "CustomResourceDefinition")


class Write(NamedTuple):
    verb: str  # `apply`, `delete` or `scale`.
    subject: Subject
    resource: Resource[Object] | None  # None if the copy does not serve it.
    before: Object | None
    refusal: ApiError | None


class Writes:
    def __init__(
        self, plane: ControlPlane, unread: Mapping[str, Unread], settle: Callable[[], Awaitable[None]]
    ) -> None:
        self._plane, self._unread, self._settle = plane, unread, settle
        self._client = LocalClient(plane.server, listening.ADMINISTRATOR, _MANAGER, "outside")
        self.done: list[Write] = []
        self.to_unread: list[tuple[Target, str]] = []  # With the resource or the group that was not read.

    async def send(self, change: Change) -> None:
        """Raises ValueError if an object to delete or to scale is not there."""
        namespace = change.namespace or "default"
        first = [manifest for manifest in change.apply if manifest.content["kind"] in _FIRST]
        for manifest in first:
            await self._apply(manifest, namespace)
        await self._settle()
        for manifest in change.apply:
            if manifest.content["kind"] not in _FIRST:
                await self._apply(manifest, namespace)
        deletions = [await self._existing(target, namespace) for target in change.delete]
        for resource, obj in filter(None, deletions):  # All are found first, since one can take others with it.
            options = DeleteOptions(propagation_policy="Background")
            await self._send("delete", obj, Request("delete", resource, *obj.key, deletion=options))
        for target, replicas in change.scale:
            if found := await self._existing(target, namespace):
                resource, obj = found
                patch = Patch(PatchType.MERGE, {"spec": {"replicas": replicas}})
                await self._send("scale", obj, Request("patch", resource, *obj.key, "scale", patch=patch))

    def _resolve(self, target: Target) -> Resource[Object]:
        return applying.resolve(target.kind, discovery.preferred(self._plane.server.registry))

    def _unread_name(self, target: Target, resource: Resource[Object] | None) -> str:
        """Return the name under which a target's kind is among the unread, if it is."""
        if resource:
            return resource.name if resource.name in self._unread else ""
        word, _, group = target.kind.lower().partition(".")
        for name, unread in self._unread.items():
            plural, _, its_group = name.partition(".")
            is_kind = word in (unread.kind.lower(), plural) and group in ("", its_group)
            if is_kind if unread.kind else name == group:
                return name
        return ""

    async def _look_up(self, target: Target, namespace: str) -> tuple[Resource[Object] | None, Object | None]:
        try:
            resource = self._resolve(target)
        except ApiError:
            return None, None
        return resource, await self._client.find(resource, target.name, target.namespace or namespace)

    async def _existing(self, target: Target, namespace: str) -> tuple[Resource[Object], Object] | None:
        resource, present = await self._look_up(target, namespace)
        if unread := self._unread_name(target, resource):
            self.to_unread.append((target, unread))
            return None
        try:
            resource = resource or self._resolve(target)
            return resource, present or await self._client.get(resource, target.name, target.namespace or namespace)
        except ApiError as error:
            where = f" in the namespace {target.namespace or namespace}" if resource and resource.namespaced else ""
            raise ValueError(f"{error}{where}") from None

    async def _send(self, verb: str, obj: Object, request: Request) -> None:
        refusal = None
        try:
            await self._client.send(request)
        except ApiError as error:
            if verb == "scale" and error.code == 404:
                raise ValueError(f"{Subject.of(obj)} cannot be scaled") from None
            refusal = None if error.code == 404 else error
        self.done.append(Write(verb, Subject.of(obj), request.resource, obj, refusal))

    async def _apply(self, manifest: Manifest, namespace: str) -> None:
        target = target_of(manifest)
        resource, before = await self._look_up(target, namespace)
        if unread := self._unread_name(target, resource):
            self.to_unread.append((target, unread))
            if not resource:
                return
        namespace = "" if resource and not resource.namespaced else target.namespace or namespace
        if resource and before:
            await self._plane.server.pipeline.amend(self._plane.server.registry[resource], before.key, _as_ours)
        content = manifest.content | {"metadata": manifest.content["metadata"] | {"namespace": namespace}}
        refusal = None
        try:
            await applying.apply(self._client, [replace(manifest, content=content)], _go_on)
        except ApiError as error:
            refusal = error
        self.done.append(Write("apply", Subject(content["kind"], namespace, target.name), resource, before, refusal))


async def _go_on() -> None:
    pass


def _as_ours(obj: Object) -> Object:
    """Take the place of whoever has deployed an object, so that what the new manifest leaves out is removed."""

    def size(entry: ManagedFieldsEntry) -> int:
        return len(entry.fields_v1.encoded) if entry.fields_v1 else 0

    entries = obj.metadata.managed_fields
    deployers = [
        each for each in entries if not each.subresource and (each.operation == "Apply" or each.manager in _DEPLOYERS)
    ]
    if not deployers:
        return obj
    deployer = max(deployers, key=size)
    others = (
        each for each in entries if each is not deployer and (each.manager, each.operation) != (_MANAGER, "Apply")
    )
    return obj.with_metadata(managed_fields=(*others, deployer.replace(manager=_MANAGER, operation="Apply")))
