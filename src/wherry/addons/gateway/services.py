"""The LoadBalancer Service through which a Gateway has addresses of the pool. No packet goes through it."""

from wherry.api.types.core import Service, ServicePort, ServiceSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject, Key
from wherry.client.base import Client
from wherry.kinds.addresses import GATEWAY_PROXY, POOL_ADDRESSES, SERVICE_PROXY_NAME
from wherry.routing.gateway.translation import asked_addresses
from wherry.routing.gateway.types import GatewaySpec, spec_of


def gateway_of(service: Service) -> list[Key]:
    """Return the key of the Service's Gateway, or none, as an informer's index wants it."""
    owner = service.controlled_by
    is_ours = service.metadata.labels.get(SERVICE_PROXY_NAME) == GATEWAY_PROXY
    return [(service.metadata.namespace, owner.name)] if is_ours and owner and owner.kind == "Gateway" else []


def _wanted(gateway: CustomObject) -> Service:
    asked = asked_addresses(spec_of(gateway, GatewaySpec) or GatewaySpec())
    metadata = ObjectMeta(
        name=f"gateway-{gateway.metadata.name[:40].replace('.', '-')}-{gateway.metadata.uid[:8]}",
        namespace=gateway.metadata.namespace,
        labels={SERVICE_PROXY_NAME: GATEWAY_PROXY},
        annotations={POOL_ADDRESSES: ",".join(asked)},
        owner_references=(gateway.as_controller().replace(block_owner_deletion=None),),
    )
    spec = ServiceSpec(
        type="LoadBalancer",
        ports=(ServicePort(port=80),),  # A Service needs one.
        allocate_load_balancer_node_ports=False,
        ip_family_policy="PreferDualStack",
    )
    return Service(metadata=metadata, spec=spec)


async def reconcile(client: Client, gateway: CustomObject | None, present: list[Service]) -> None:
    """Give a Gateway its Service. Without a Gateway, remove those that it had."""
    wanted = _wanted(gateway) if gateway else None
    for service in present:
        if not wanted or service.key != wanted.key:
            await client.delete(service)
        else:
            annotations = {**service.metadata.annotations, **wanted.metadata.annotations}
            await client.patch_from(service, service.with_metadata(annotations=annotations))
    if wanted and all(service.key != wanted.key for service in present):
        await client.create(wanted)
