"""Once Prometheus Operator is installed, gives its stock ServiceMonitors the ports and Services that they look for."""

import logging
import socket
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address

from aiohttp import web

from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.core import EndpointPort, Endpoints, Service, ServicePort, ServiceSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.listening import COMPONENT_PORTS, KUBELET_PORT
from wherry.client.queue import WorkQueue
from wherry.kubelet.auth import KubeletAuthFilter
from wherry.kubelet.kubelet import Kubelet
from wherry.server.authz.node import node_user
from wherry.tasks import Signal
from wherry.wire.forwarding import bound
from wherry.wire.http import HttpServer

log = logging.getLogger(__name__)
NAME = "monitoring"
_SERVICE_MONITORS = "servicemonitors.monitoring.coreos.com"
_NAMESPACE, _PORT_NAME = "kube-system", "https-metrics"
_MARK = "wherry.dev/add-on"


async def serve_when_needed(plane: ControlPlane) -> None:
    definitions, changed = plane.informers[CustomResourceDefinition], Signal(plane.tasks)
    definitions.on_change(lambda *_: changed.set())
    await definitions.synced()

    def is_needed() -> bool:
        return plane.settings.runs(NAME) and definitions.get(_SERVICE_MONITORS) is not None

    publishing: WorkQueue[None] = WorkQueue(
        plane.environment.component_tasks, NAME, lambda _: _publish(plane, is_needed)
    )
    publishing.add(None)
    await changed.until(is_needed)
    await _open_component_ports(plane)
    if plane.settings.node.port is None and ip_address(plane.settings.listen).is_loopback:
        for kubelet in plane.nodes.kubelets.values():
            await _open_to_pods(plane, kubelet)

    def note_change(*versions: Object | None) -> None:
        if any(each and each.key in (("default", "kubernetes"), ("", _SERVICE_MONITORS)) for each in versions):
            publishing.add(None)

    plane.informers[Endpoints].on_change(note_change)
    definitions.on_change(note_change)


async def _publish(plane: ControlPlane, is_needed: Callable[[], bool]) -> None:
    """Keep a Service for each component, whose endpoints are the servers. One that a user has made is left alone."""
    client = plane.client
    servers = await client.find(Endpoints, "kubernetes", "default") if is_needed() else None
    for name, port in COMPONENT_PORTS.items():
        service = await client.find(Service, name, _NAMESPACE)
        if service and _MARK not in service.metadata.labels:
            continue
        if not servers:
            if service:
                await client.delete(service)
            continue
        metadata = ObjectMeta(name=name, namespace=_NAMESPACE, labels={"app.kubernetes.io/name": name, _MARK: NAME})
        if not service:
            spec = ServiceSpec(cluster_ip="None", ports=(ServicePort(name=_PORT_NAME, port=port),))
            await client.create(Service(metadata=metadata, spec=spec))
        ports = (EndpointPort(name=_PORT_NAME, port=port, protocol="TCP"),)
        subsets = tuple(subset.replace(ports=ports) for subset in servers.subsets)
        if present := await client.find(Endpoints, name, _NAMESPACE):
            await client.patch_from(present, present.replace(subsets=subsets))
        else:
            await client.create(Endpoints(metadata=metadata, subsets=subsets))


def _listener(plane: ControlPlane, what: str, address: str, port: int) -> socket.socket | None:
    try:
        return plane.stack.enter_context(bound(socket.SOCK_STREAM, address, port))
    except OSError as error:
        log.warning("Prometheus cannot scrape %s, which cannot listen on %s:%d: %s", what, address, port, error)
        return None


async def _open_component_ports(plane: ControlPlane) -> None:
    """Listen wherever pods find the API, and so be no easier to reach than that."""
    settings = plane.settings
    address = listening.advertised_address(settings) if ip_address(settings.listen).is_loopback else settings.listen
    tls = plane.environment.rotation.serving_context(b"".join(each.pem for each in plane.server.client_cas))
    for name, port in COMPONENT_PORTS.items():
        if address and (listener := _listener(plane, name, address, port)):
            http = HttpServer(partial(_answer_for, plane, name))
            plane.stack.push_async_callback(http.close)
            await http.listen(listener, tls)


async def _answer_for(plane: ControlPlane, component: str, request: web.BaseRequest) -> web.StreamResponse:
    """Hand a scrape to the API server, which checks the caller's right to that path."""
    if request.path not in ("/metrics", "/metrics/slis"):
        return web.Response(status=404, text="this port serves only /metrics and /metrics/slis\n")
    return await plane.handler(request.clone(rel_url=f"{request.path}?component={component}"))


async def _open_to_pods(plane: ControlPlane, kubelet: Kubelet) -> None:
    """Give a lone node's kubelet its port. That is on the node's address, yet no other machine may use it."""
    name, address = kubelet.settings.name, kubelet.runtime.machine().ip
    if not (listener := _listener(plane, "the kubelet", address, KUBELET_PORT)):
        return

    def admits(peer: str) -> bool:
        return peer == address or any(ip_address(peer) in pods for pods in plane.settings.network.pod_ranges())

    http = HttpServer(KubeletAuthFilter(kubelet, plane.environment.context(node_user(name), "kubelet").client).handle)
    plane.stack.push_async_callback(http.close)
    tls = plane.environment.rotation.node_context(name, (name, address))
    tasks = kubelet.tasks.scope()
    plane.stack.push_async_callback(tasks.stop)  # Before the listener is closed.
    http.listen_for(listener, tls, admits, tasks)
    await kubelet.announce_port(KUBELET_PORT)
