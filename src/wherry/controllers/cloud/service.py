"""Creates a cloud load balancer for each LoadBalancer Service, and deletes it before the Service goes."""

from wherry.api.types.core import LoadBalancerIngress, LoadBalancerStatus, Node, Service
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.cloud import marks
from wherry.cloud.guard import Cloud, CloudFailure
from wherry.kinds.addresses import parse_ip

FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
_EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"


def _wants_load_balancer(service: Service) -> bool:
    spec = service.spec
    return spec.type == "LoadBalancer" and spec.load_balancer_class is None and not service.is_terminating


def _as_backend(node: Node | None) -> object:
    """Return what a load balancer needs of the node, or None if the node is excluded.

    Readiness is left to the load balancer's health checks, so that a flapping node costs no calls.
    """
    if not node or node.is_terminating or _EXCLUDED in node.metadata.labels:
        return None
    is_out = marks.taint_of(node, marks.LEAVING) or marks.taint_of(node, marks.UNINITIALIZED)
    return None if is_out else (node.spec.provider_id, node.status.addresses)


def _ingress(address: str) -> LoadBalancerIngress:
    return (
        LoadBalancerIngress(ip=address, ip_mode="VIP") if parse_ip(address) else LoadBalancerIngress(hostname=address)
    )


class ServiceController(Controller[Service]):
    name = "service-controller"

    def __init__(self, context: Context, cloud: Cloud) -> None:
        super().__init__(
            context, Service, 16, lambda each: _wants_load_balancer(each) or FINALIZER in each.metadata.finalizers
        )
        self._cloud = cloud
        self._nodes = self.lister(Node)
        self._ours = self.objects.index(lambda service: [True] if _wants_load_balancer(service) else [])
        self._node_changes = 0
        self._ensured: dict[Key, tuple[object, int, LoadBalancerStatus]] = {}  # For which spec and nodes.
        self._nodes.on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if _as_backend(old) != _as_backend(new):
            self._node_changes += 1
            for service in self._ours[True]:
                self.queue.add(service.key)

    async def reconcile_absent(self, key: Key) -> None:
        self._ensured.pop(key, None)

    async def reconcile(self, service: Service) -> None:
        try:
            if _wants_load_balancer(service):
                await self._ensure(service)
            elif FINALIZER in service.metadata.finalizers:
                await self._remove(service)
        except CloudFailure as failure:
            self.events.warn(service, "SyncLoadBalancerFailed", failure.message)
            raise

    async def _ensure(self, service: Service) -> None:
        if FINALIZER not in (held := service.metadata.finalizers):
            service = await self.client.patch_from(service, service.with_metadata(finalizers=(*held, FINALIZER)))
        desired = (service.metadata.uid, service.spec, service.metadata.annotations)
        changes = self._node_changes
        last_desired, last_changes, status = self._ensured.get(service.key, (None, 0, LoadBalancerStatus()))
        if (desired, changes) != (last_desired, last_changes):
            if desired != last_desired:
                self.events.note(service, "EnsuringLoadBalancer", "Asking the cloud provider for the load balancer")
                self._ensured.pop(service.key, None)  # A call that fails may still have changed it.
            nodes = sorted(filter(_as_backend, self._nodes), key=lambda node: node.key)
            if not nodes:
                self.events.warn(service, "UnAvailableLoadBalancer", "No node can take the load balancer's traffic")
            addresses = await self._cloud.ensure_load_balancer(service, nodes)
            status = LoadBalancerStatus(ingress=tuple(map(_ingress, addresses)))
            self._ensured[service.key] = desired, changes, status
            reason = "UpdatedLoadBalancer" if desired == last_desired else "EnsuredLoadBalancer"
            self.events.note(service, reason, "The load balancer is up to date")
        await self.client.patch_from(
            service, service.replace(status=service.status.replace(load_balancer=status)), "status"
        )

    async def _remove(self, service: Service) -> None:
        """Delete the load balancer and the finalizer. The API server clears the status when the type changes."""
        self._ensured.pop(service.key, None)
        self.events.note(service, "DeletingLoadBalancer", "Asking the cloud provider to delete the load balancer")
        await self._cloud.remove_load_balancer(service)
        others = tuple(each for each in service.metadata.finalizers if each != FINALIZER)
        await self.client.patch_from(service, service.with_metadata(finalizers=others))
        self.events.note(service, "DeletedLoadBalancer", "The load balancer is gone")
