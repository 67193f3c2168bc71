"""Copies the Endpoints that a user keeps for a Service without a selector into EndpointSlices."""

from itertools import product

from wherry.api.managedfields.apply import LAST_APPLIED
from wherry.api.types.core import EndpointAddress, Endpoints, Service
from wherry.api.types.discovery import Endpoint, EndpointConditions, EndpointPort, EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.controllers.util import slices

_MANAGER = "endpointslicemirroring-controller.k8s.io"
_NOT_MIRRORED = (LAST_APPLIED, "endpoints.kubernetes.io/last-change-trigger-time")


def _endpoint(address: EndpointAddress, *, is_ready: bool) -> Endpoint:
    return Endpoint(
        addresses=(address.ip,),
        conditions=EndpointConditions(ready=is_ready),
        hostname=address.hostname or None,
        node_name=address.node_name,
        target_ref=address.target_ref,
    )


def _by_port(endpoints: Endpoints) -> dict[EndpointPort | None, dict[object, Endpoint]]:
    """List each port's endpoints once. One that is also listed as not ready counts as that."""
    by_port: dict[EndpointPort | None, dict[object, Endpoint]] = {}
    for is_ready in (True, False):
        for subset in endpoints.subsets:
            ports: list[EndpointPort | None] = [
                EndpointPort(name=port.name, protocol=port.protocol, port=port.port, app_protocol=port.app_protocol)
                for port in subset.ports
            ]
            addresses = subset.addresses if is_ready else subset.not_ready_addresses
            for port, address in product(ports or [None], addresses):
                by_port.setdefault(port, {})[address.ip, address.target_ref] = _endpoint(address, is_ready=is_ready)
    return by_port


def mirrored(endpoints: Endpoints) -> dict[slices.SliceKey, list[Endpoint]]:
    """Group the endpoints. Ports that have the same ones share their slices, whichever subsets they came from."""
    by_port = _by_port(endpoints)
    sharing: dict[frozenset[object], list[EndpointPort | None]] = {}
    for port, listed in by_port.items():
        states = frozenset((identity, endpoint.conditions) for identity, endpoint in listed.items())
        sharing.setdefault(states, []).append(port)
    wanted: dict[slices.SliceKey, list[Endpoint]] = {}
    for ports in sharing.values():
        for endpoint in by_port[ports[0]].values():
            family = "IPv6" if ":" in endpoint.addresses[0] else "IPv4"
            wanted.setdefault(slices.SliceKey(family, tuple(filter(None, ports))), []).append(endpoint)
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
            and "control-plane.alpha.kubernetes.io/leader" not in meta.annotations
        )
        labels = {**meta.labels, slices.MANAGED_BY: _MANAGER}
        annotations = {key: value for key, value in meta.annotations.items() if key not in _NOT_MIRRORED}
        wanted = mirrored(endpoints) if is_wanted else {}
        await slices.write(self.client, endpoints, labels, wanted, self._mirrors(endpoints.key), annotations)

    async def reconcile_absent(self, key: Key) -> None:
        for each in self._mirrors(key):
            await self.client.delete(each)
