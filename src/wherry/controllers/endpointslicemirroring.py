"""Copies the Endpoints that a user keeps for a Service without a selector into EndpointSlices."""

from wherry.api.types.core import Endpoints, Service
from wherry.api.types.discovery import Endpoint, EndpointConditions, EndpointPort, EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.controllers.util import slices

_MANAGER = "endpointslicemirroring-controller.k8s.io"


def mirrored(endpoints: Endpoints) -> dict[slices.SliceKey, list[Endpoint]]:
    wanted: dict[slices.SliceKey, list[Endpoint]] = {}
    for subset in endpoints.subsets:
        ports = tuple(
            EndpointPort(name=p.name, protocol=p.protocol, port=p.port, app_protocol=p.app_protocol)
            for p in subset.ports
        )
        for addresses, is_ready in ((subset.addresses, True), (subset.not_ready_addresses, False)):
            for address in addresses:
                endpoint = Endpoint(
                    addresses=(address.ip,),
                    conditions=EndpointConditions(ready=is_ready),
                    hostname=address.hostname or None,
                    node_name=address.node_name,
                    target_ref=address.target_ref,
                )
                wanted.setdefault(slices.SliceKey("IPv6" if ":" in address.ip else "IPv4", ports), []).append(endpoint)
    return wanted


class EndpointSliceMirroringController(Controller[Endpoints]):
    name = "endpointslicemirroring-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Endpoints)
        self._services = self.watches(Service, lambda service: [service.key])
        self._slices = self.watches(EndpointSlice, slices.service_of).index(slices.service_of)

    def _mirrors(self, key: Key) -> list[EndpointSlice]:
        return [each for each in self._slices[key] if each.metadata.labels.get(slices.MANAGED_BY) == _MANAGER]

    async def reconcile(self, endpoints: Endpoints) -> None:
        meta = endpoints.metadata
        service = self._services.get(meta.name, meta.namespace)
        is_wanted = (
            service
            and not service.spec.selector
            and meta.labels.get("endpointslice.kubernetes.io/skip-mirror") != "true"
        )
        labels = {**meta.labels, slices.MANAGED_BY: _MANAGER}
        await slices.write(
            self.client, endpoints, labels, mirrored(endpoints) if is_wanted else {}, self._mirrors(endpoints.key)
        )

    async def reconcile_absent(self, key: Key) -> None:
        for each in self._mirrors(key):
            await self.client.delete(each)
