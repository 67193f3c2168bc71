"""Reads and sets the replicas of any workload, custom ones too, through its `scale` subresource."""

from collections.abc import Callable
from typing import cast

from wherry.api.errors import ApiError
from wherry.api.requests import Request
from wherry.api.types.autoscaling import CrossVersionObjectReference
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.meta import OwnerReference
from wherry.api.types.objects import Key, Object, Resource
from wherry.client.context import Context
from wherry.controllers.util.dynamic_informers import DynamicInformers
from wherry.tasks import Signal

ScaleTarget = CrossVersionObjectReference | OwnerReference


class ScaleClient:
    """Reads and writes scales, and wakes a reader once when the server's kinds next change."""

    def __init__(self, context: Context, wake: Callable[[Key], object], *, follows_workloads: bool) -> None:
        """With `follows_workloads`, a reader also wakes when its workload comes, changes or goes."""
        self._client, self._wake = context.client, wake
        self._askers: dict[tuple[str, Key], dict[Key, None]] = {}  # By the workload's kind and key.
        self._discovered = Signal(context.tasks)
        self._dynamic = context.informers.shared(DynamicInformers)
        self._follows_workloads = follows_workloads
        self._dynamic.on_change(self._changed)
        self._dynamic.on_discovery.append(self._wake_all)

    def _changed(self, resource: Resource[Object], old: Object | None, new: Object | None) -> None:
        obj = new or old
        if not obj or (old and new and old.metadata.generation == new.metadata.generation):
            return
        if self._follows_workloads:
            for asker in self._askers.pop((resource.kind, obj.key), ()):
                self._wake(asker)
        elif not new:
            self._askers.pop((resource.kind, obj.key), None)

    def _wake_all(self) -> None:
        self._discovered.set()
        while self._askers:
            for asker in self._askers.popitem()[1]:
                self._wake(asker)

    def resource(self, reference: ScaleTarget) -> Resource[Object]:
        if found := self._dynamic.kinds.get((reference.api_version.rpartition("/")[0], reference.kind)):
            return found
        raise ApiError(404, f"the server has no kind {reference.kind} in {reference.api_version or 'v1'}")

    async def read(self, asker: Key, reference: ScaleTarget) -> Scale:
        """Read the scale of a workload in the namespace of `asker`."""
        await self._discovered.until(lambda: self._dynamic.kinds)
        namespace = asker[0]
        self._askers.setdefault((reference.kind, (namespace, reference.name)), {})[asker] = None
        try:
            scale = await self._client.send(
                Request("get", self.resource(reference), namespace, reference.name, "scale")
            )
        except ApiError as error:
            raise ApiError(error.code, f"cannot read the scale of {reference.kind} {reference.name}: {error}") from None
        return cast(Scale, scale)

    async def write(self, reference: ScaleTarget, scale: Scale, replicas: int) -> None:
        body = scale.replace(spec=scale.spec.replace(replicas=replicas))
        await self._client.send(Request("update", self.resource(reference), *scale.key, "scale", body))
