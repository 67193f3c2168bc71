"""Notices when Gateway API's CRDs come and go."""

from collections.abc import Awaitable, Callable, Mapping

from wherry.api import conditions
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.objects import CustomObject, Resource
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.frozen import replace
from wherry.tasks import Tasks

_GROUP = "gateway.networking.k8s.io"
_PLURALS = ("gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "referencegrants")
_VERSIONS = ("v1", "v1beta1", "v1alpha3", "v1alpha2")  # All of them spell what wherry reads alike.

Resources = Mapping[str, Resource[CustomObject]]  # By kind.


def _resource(definition: CustomResourceDefinition) -> Resource[CustomObject] | None:
    spec = definition.spec
    served = {each.name for each in spec.versions if each.served}
    version = next((each for each in _VERSIONS if each in served), None)
    if not version or not conditions.is_true(definition.status.conditions, "Established"):
        return None
    return Resource(_GROUP, version, spec.names.plural, spec.names.kind, spec.scope == "Namespaced", CustomObject)


class Definitions:
    """Runs `start` with the resources that the cluster has, and anew whenever they change.

    They are none until it has GatewayClass and Gateway. The tasks of the context that `start` gets end before the next.
    """

    def __init__(self, context: Context, start: Callable[[Context, Resources], Awaitable[None]]) -> None:
        self._context = context
        self._start = start
        self._resources: Resources | None = None
        self._running: Tasks | None = None
        self._definitions = context.informers[CustomResourceDefinition]
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, "Gateway API's definitions", self._sync)
        self._definitions.on_change(self._changed)
        self._queue.add(None)

    def _changed(self, *both: CustomResourceDefinition | None) -> None:
        if any(each and each.spec.group == _GROUP for each in both):
            self._queue.add(None)

    async def _sync(self, _: None) -> None:
        await self._definitions.synced()
        definitions = filter(None, (self._definitions.get(f"{plural}.{_GROUP}") for plural in _PLURALS))
        resources = {each.kind: each for each in map(_resource, definitions) if each}
        if not {"GatewayClass", "Gateway"} <= resources.keys():
            resources = {}
        if resources == self._resources:
            return
        self._resources = resources
        if self._running:
            await self._running.stop()
        self._running = self._context.tasks.scope()
        await self._start(replace(self._context, tasks=self._running), resources)
