"""Follows the ports at which the proxy serves Gateways, so that they can be published."""

from collections.abc import Callable

from wherry.addons.gateway.definitions import Definitions, Resources
from wherry.api.types.objects import CustomObject, Key
from wherry.client.context import Context
from wherry.client.informer import Informer


class GatewayPorts:
    def __init__(self, context: Context, changed: Callable[[CustomObject | None, CustomObject | None], object]) -> None:
        """Call `changed` with the old and the new Gateway whenever its ports may have changed."""
        self._changed = changed
        self._gateways: dict[Key, CustomObject] = {}
        self._classes: Informer[CustomObject] | None = None
        Definitions(context, self._follow)

    async def _follow(self, context: Context, resources: Resources) -> None:
        for gateway in list(self._gateways.values()):
            self._gateway_changed(gateway, None)
        if resources:
            self._classes = Informer(context.client, context.tasks, resources["GatewayClass"])
            await self._classes.synced()
            Informer(context.client, context.tasks, resources["Gateway"]).on_change(self._gateway_changed)

    def _gateway_changed(self, old: CustomObject | None, new: CustomObject | None) -> None:
        if new:
            self._gateways[new.key] = new
        elif old:
            del self._gateways[old.key]
        self._changed(old, new)

    def of(self, gateway: CustomObject) -> list[int]:
        """Return the ports of the listeners that are served and have routes, if the Gateway is ours."""
        from wherry.routing.gateway.status import present
        from wherry.routing.gateway.types import CONTROLLER, GatewayClassSpec, GatewaySpec, spec_of

        spec = spec_of(gateway, GatewaySpec) or GatewaySpec()
        own_class = self._classes.get(spec.gateway_class_name) if self._classes else None
        if not own_class or (spec_of(own_class, GatewayClassSpec) or GatewayClassSpec()).controller_name != CONTROLLER:
            return []
        served = {
            listener["name"]
            for listener in present(gateway).get("listeners", ())
            for each in listener["conditions"]
            if listener["attachedRoutes"] and (each["type"], each["status"]) == ("Programmed", "True")
        }
        return [each.port for each in spec.listeners if each.name in served]
