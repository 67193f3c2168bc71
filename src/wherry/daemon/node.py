"""Runs the node of a machine that has joined a cluster, until it is told to stop."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import urlsplit

from cryptography import x509
from yarl import URL

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.types.core import ConfigMap
from wherry.api.types.discovery import EndpointSlice
from wherry.assembly.kubelet import Port, start_kubelet
from wherry.assembly.listening import KUBELET_PORT
from wherry.assembly.memory import trim_heap
from wherry.assembly.process import run_until_stopped
from wherry.backoff import back_off
from wherry.client.context import Context, Informers
from wherry.client.failover import FailoverClient
from wherry.client.informer import Informer
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.daemon import control
from wherry.daemon.host_changes import wait_for_host_change, wait_for_pod_range
from wherry.daemon.joining.cluster_info import SHARED_SETTINGS, SYSTEM
from wherry.daemon.joining.tls_bootstrap import NodeIdentity, with_shared
from wherry.datadir.directory import DataDirectory
from wherry.datadir.logs import rotate_logs
from wherry.frozen import replace
from wherry.kubelet.certificate_manager import request_certificate, rotate
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.node_status import claim_range
from wherry.kubelet.runtimes.simulated import SimulatedRuntime
from wherry.kubelet.settings import NodeSettings
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.tasks import Signal, Tasks, first_of

log = logging.getLogger(__name__)
_OF_THE_API = selectors.of_labels({"kubernetes.io/service-name": "kubernetes"})


def address_towards(server: str, versions: Collection[int] = (4,)) -> str:
    """Return this machine's address on the way to the server, or nothing if that is loopback. No packet is sent."""
    try:
        wanted = socket.AF_UNSPEC if len(versions) > 1 else socket.AF_INET6 if 6 in versions else socket.AF_INET
        family, *_, target = socket.getaddrinfo(urlsplit(server).hostname, 9, wanted, socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(target)
            address: str = probe.getsockname()[0]
    except OSError:
        return ""
    return "" if ipaddress.ip_address(address).is_loopback else address


class _JoinedNode:
    def __init__(self, directory: DataDirectory, settings: Settings, tasks: Tasks, stack: AsyncExitStack) -> None:
        self._directory, self._settings, self._tasks, self._stack = directory, settings, tasks, stack
        self._identity, self._name = NodeIdentity(directory), settings.node_name
        self._config = self._identity.kubeconfig()
        self._client = FailoverClient(self._config, tasks, "kubelet")
        self._client.servers = list(dict.fromkeys([settings.joined, *self._identity.servers()]))
        stack.push_async_callback(self._client.close)
        stack.push_async_callback(tasks.stop)
        self._informers = Informers(self._client, tasks.scope())

    def _context(self) -> Context:
        return Context(self._client, self._informers, self._tasks.scope(), IdGenerator(), self._settings.level())

    async def start(self) -> Kubelet:
        await self._fetch_settings()
        self._informers[EndpointSlice].on_change(self._servers_changed)
        versions = [plan.version for plan in self._settings.address_plans()]
        address = self._settings.node_ip or address_towards(self._settings.joined, versions)
        if self._settings.runtime == "containerd":
            from wherry.localnodes.single import start_joined

            starting = start_joined(
                self._settings, self._directory, address, self._context, self._open_port, self._stack
            )
        else:
            starting = self._start_simulated(address or "127.0.0.1")
        kubelet = await starting
        # Only now, as it cuts off the calls that are under way.
        ask, store = partial(request_certificate, self._client, self._name), self._identity.client
        renewing = rotate(store, ask, lambda new: self._client.present(new.certificate, new.key), self._tasks)
        self._tasks.spawn(renewing, "rotation of the client certificate")
        return kubelet

    async def _start_simulated(self, address: str) -> Kubelet:
        settings = NodeSettings(name=self._name, ip=address, pod_cidr="", labels=self._settings.node.labels)
        settings, context = self._settings.under_cloud(settings), self._context()
        if not self._settings.cloud_assigns_ranges():
            settings = replace(settings, pod_cidr=await claim_range(self._client, self._name, settings.taints))
        return await start_kubelet(context, settings, SimulatedRuntime(context, settings), self._open_port, self._stack)

    async def wait_for_new_settings(self) -> None:
        """Return once the cluster has other settings than those that the node started with."""
        fields, changed = f"metadata.name={SHARED_SETTINGS}", Signal(self._tasks)
        shared = Informer(self._client, self._tasks, ConfigMap, namespace=SYSTEM, fields=fields)
        shared.on_change(lambda *_: changed.set())
        await changed.until(lambda: any(with_shared(self._settings, each) != self._settings for each in shared))
        log.info("the cluster's settings have changed. wherry starts its parts afresh")

    async def _fetch_settings(self) -> None:
        """Take on the cluster's settings. It waits for as long as the servers are away."""
        failures = 0
        while True:
            try:
                self._settings = with_shared(self._settings, await self._client.get(ConfigMap, SHARED_SETTINGS, SYSTEM))
                self._directory.remember(self._settings)
                return
            except ApiError as error:
                if error.code < 500 and error.code != 429:
                    raise
                failures += 1
                log.warning("waiting for the cluster: %s", error)
                await self._tasks.sleep(back_off(failures, first=0.2, longest=5))

    def _servers_changed(self, *both: EndpointSlice | None) -> None:
        if not any(
            each and each.metadata.namespace == "default" and _OF_THE_API.matches(each.metadata.labels) for each in both
        ):
            return
        found = [
            str(URL.build(scheme="https", host=endpoint.addresses[0], port=port.port))
            for each in self._informers[EndpointSlice].selected("default", _OF_THE_API)
            for endpoint in each.endpoints
            for port in each.ports[:1]
        ]
        if found:
            self._client.servers = list(dict.fromkeys([self._settings.joined, *found]))
            self._identity.remember_servers(found)

    async def _open_port(self, address: str) -> Port | None:
        port = self._settings.node.port
        if port is None and self._settings.runtime == "containerd":
            port = KUBELET_PORT
        if not port:
            return None
        store = self._identity.serving
        ask = partial(request_certificate, self._client, self._name, (self._name, address))
        try:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            listener = self._stack.enter_context(socket.create_server((address, port), family=family))
        except OSError as error:
            raise SetupError(
                f"the kubelet cannot listen on {address}:{port}: {error.strerror}. Set node.port"
            ) from None
        held = store.certificate()
        names = held.extensions.get_extension_for_class(x509.SubjectAlternativeName).value if held else ()
        if address not in (str(name.value) for name in names):
            store.keep(await ask())
        first = store.credential()
        context = tls.for_server(first.certificate, first.key, self._config.authority)

        async def present(new: Credential) -> None:
            tls.present(context, new.certificate, new.key)

        self._tasks.spawn(rotate(store, ask, present, self._tasks), "rotation of the serving certificate")
        return Port(listener, context)


async def serve(directory: DataDirectory, settings: Settings, on_ready: Callable[[], object]) -> None:
    """Run the node until it is told to stop. The caller holds the directory's lock, and containers go on afterwards."""
    is_first_start = True

    async def run(tasks: Tasks, stack: AsyncExitStack) -> None:
        """Start the node, and return once it must start afresh."""
        nonlocal is_first_start
        node = _JoinedNode(directory, settings, tasks, stack)
        kubelet = await node.start()
        stack.push_async_callback(leave, kubelet)
        if is_first_start:
            is_first_start = False
            on_ready()
        host_change = wait_for_host_change([] if settings.node_ip else [kubelet])
        reasons = host_change, wait_for_pod_range([kubelet]), node.wait_for_new_settings()
        await first_of(*reasons, trim_heap(tasks), rotate_logs(directory, tasks))

    async def leave(kubelet: Kubelet) -> None:
        """Say that a simulated node is going. A real one's containers go on, unless `wherry down` stops them."""
        if requests.stopping.is_set() and kubelet.runtime.is_simulated:
            await kubelet.report_not_ready(node=True, pods=True)

    with control.receiving_requests(directory) as requests:
        await run_until_stopped(run, requests.stopping)
