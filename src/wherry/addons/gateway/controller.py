"""Has the Gateways of our classes served with their routes, and writes the statuses of all of them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from wherry.addons.addresses import ProxyAddresses
from wherry.addons.gateway import services
from wherry.addons.gateway.options import CONTROLLER_NAME, NAME, GatewayOptions
from wherry.addons.references import References
from wherry.api.subjects import Subject
from wherry.api.types.core import Namespace, Node, Service
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Key, Object, Resource
from wherry.api.values import Time
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.informer import Informer
from wherry.client.queue import WorkQueue
from wherry.kinds.addresses import INGRESS_SOURCE
from wherry.routing.gateway import status, translation
from wherry.routing.gateway.translation import Placement, Translation
from wherry.routing.gateway.types import CONTROLLER

CLASS = "wherry"
_THE_CLASS = Subject("", "", CLASS)  # In the queue of statuses, it stands for the creation of the class.


class GatewayController:
    """Translates everything at any change, and then writes the statuses one by one, so that none holds up another."""

    def __init__(
        self, context: Context, resources: Mapping[str, Resource[CustomObject]], options: GatewayOptions
    ) -> None:
        self._context = context
        self._resources = resources
        self._options = options
        self._events = context.events(CONTROLLER_NAME)
        self._translation = Translation({}, {}, {}, {})
        self._translated: dict[Subject, CustomObject] = {}  # The versions from which that was made.
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, CONTROLLER_NAME, self._translate)
        self._statuses: WorkQueue[Subject] = WorkQueue(context.tasks, f"statuses of {CONTROLLER_NAME}", self._write)
        client = context.informers.client
        self._objects = {kind: Informer(client, context.tasks, resource) for kind, resource in resources.items()}
        for informer in self._objects.values():
            informer.on_change(self._object_changed)
        self._references = References(context, self._changed)
        self._services = context.informers[Service].index(services.gateway_of)
        context.informers[Service].on_change(self._service_changed)
        context.informers[Namespace].on_change(self._namespace_changed)
        publishing = options.publishing
        self._addresses = ProxyAddresses(context.informers, publishing, self._changed) if publishing else None
        if options.proxy:
            options.proxy.on_problem(lambda _: self._changed())
        if publishing:
            self._statuses.add(_THE_CLASS)
        self._changed()

    def _changed(self) -> None:
        self._queue.add(None)

    def _object_changed(self, old: CustomObject | None, new: CustomObject | None) -> None:
        if not (old and new) or old.body.get("spec") != new.body.get("spec"):
            self._changed()
        elif self._addresses:
            self._statuses.add(Subject.of(new))

    def _service_changed(self, *both: Service | None) -> None:
        if any(each and services.gateway_of(each) for each in both):
            self._changed()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new and (not old or old.metadata.labels != new.metadata.labels):
            self._changed()

    def _placement(self) -> Placement:
        own: dict[Key, tuple[str, ...]] | None = None
        if self._options.has_pool:
            own = {
                gateway.key: tuple(each.ip for each in service.status.load_balancer.ingress)
                for gateway in self._objects["Gateway"]
                for service in self._services[gateway.key]
                if service.controlled_by and service.controlled_by.uid == gateway.metadata.uid
            }
        return Placement(
            ingress_ports=self._options.ingress_ports,
            reserved_ports=self._options.reserved_ports,
            own_addresses=own,
        )

    async def _translate(self, _: None) -> None:
        informers = self._context.informers
        needed: list[Informer[Any]] = [*self._objects.values(), informers[Namespace], informers[Service]]
        for informer in (*needed, *([informers[Node]] if self._addresses else [])):
            await informer.synced()
        objects = {kind: list(informer) for kind, informer in self._objects.items()}
        namespaces = {each.metadata.name: each.metadata.labels for each in informers[Namespace]}
        found = await self._references.resolve(partial(translation.translate, objects, namespaces, self._placement()))
        if self._options.proxy:
            await self._options.proxy.serve(NAME, found.parts)
        self._translation = found
        self._translated = {Subject.of(each): each for kind in objects.values() for each in kind}
        for owner in self._translated if self._addresses else ():
            self._statuses.add(owner)

    async def _write(self, owner: Subject) -> None:
        if owner == _THE_CLASS:
            await self._install_class()
            return
        obj = self._objects[owner.kind].get(owner.name, owner.namespace)
        translated = self._translated.get(owner)
        if not (obj and translated) or _version(obj) != _version(translated):
            return  # It is queued again with the next translation.
        if owner.kind == "Gateway" and not obj.is_terminating:
            has_service = self._options.has_pool and obj.key in self._translation.gateways
            await self._context.informers[Service].caught_up()
            await services.reconcile(self._context.client, obj if has_service else None, self._services[obj.key])
        if (wanted := self._status(owner, obj)) != status.present(obj):
            changed = obj.replace(body={**obj.body, "status": wanted})
            with ignoring("NotFound", "Conflict"):  # Either change will come by the watch.
                await self._context.client.patch_from(obj, changed, "status", of=self._resources[owner.kind])

    def _status(self, owner: Subject, obj: CustomObject) -> dict[str, Any]:
        assert self._addresses
        now = str(Time.of(self._context.clock.now()))
        problem = self._options.proxy.problems.get(owner) if self._options.proxy else None
        found = self._translation
        if owner.kind == "GatewayClass" and owner.name in found.classes:
            return status.of_class(obj, found.classes[owner.name], now)
        if owner.kind == "Gateway" and obj.key in found.gateways:
            return status.of_gateway(obj, found.gateways[obj.key], self._addresses.current(), problem, now)
        if owner in found.routes:
            return status.of_route(obj, found.routes[owner], problem, now)
        return status.present(obj)

    async def _install_class(self) -> None:
        """Create the GatewayClass. One of that name that is already there stays as its user has made it."""
        resource = self._resources["GatewayClass"]
        metadata = ObjectMeta(name=CLASS, annotations={INGRESS_SOURCE: self._options.source})
        wanted = CustomObject(metadata=metadata, body={"spec": {"controllerName": CONTROLLER}})
        with ignoring("AlreadyExists"):
            await self._context.client.create(resource.stamp(wanted), of=resource)


def _version(obj: Object) -> tuple[str, int]:
    return obj.metadata.uid, obj.metadata.generation
