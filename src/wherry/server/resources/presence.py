"""Points the `kubernetes` Service at this server."""

from wherry.api.types import core, discovery
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient

_METADATA = ObjectMeta(name="kubernetes", namespace="default")


async def announce(server: ApiServer, address: str, port: int) -> None:
    """Without an address that others could reach, the Service has no endpoints."""
    endpoints = core.Endpoints(
        metadata=_METADATA.replace(labels={"endpointslice.kubernetes.io/skip-mirror": "true"}),
        subsets=(
            core.EndpointSubset(
                addresses=(core.EndpointAddress(ip=address),), ports=(core.EndpointPort(name="https", port=port),)
            ),
        ),
    )
    endpoint_slice = discovery.EndpointSlice(
        metadata=_METADATA.replace(labels={"kubernetes.io/service-name": _METADATA.name}),
        address_type="IPv6" if ":" in address else "IPv4",
        endpoints=(discovery.Endpoint(addresses=(address,), conditions=discovery.EndpointConditions(ready=True)),),
        ports=(discovery.EndpointPort(name="https", port=port),),
    )
    client: Client = LocalClient(server)
    for wanted in (endpoints, endpoint_slice):
        if present := server.catalog.peek(type(wanted), _METADATA.name, _METADATA.namespace):
            await client.delete(present)  # A slice's family cannot change, and the address may have.
        if address:
            await client.create(wanted)
    if address and (service := server.catalog.peek(core.Service, _METADATA.name, _METADATA.namespace)):
        ports = tuple(each.replace(target_port=port) for each in service.spec.ports)
        await client.change(service, service.replace(spec=service.spec.replace(ports=ports)), if_unchanged=False)
