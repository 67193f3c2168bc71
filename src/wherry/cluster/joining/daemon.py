"""Runs the node of a machine that has joined a cluster, until it is told to stop."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import urlsplit

from cryptography import x509
from yarl import URL

from wherry.api import selectors
from wherry.api.chance import Chance
from wherry.api.errors import ApiError
from wherry.api.types.core import ConfigMap
from wherry.api.types.discovery import EndpointSlice
from wherry.client.context import Context, Informers
from wherry.client.informer import Informer
from wherry.client.queue import back_off
from wherry.client.roaming import RoamingClient
from wherry.clock import RealClock
from wherry.cluster.ageing import stay_lean
from wherry.cluster.attending import attending
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.joining.invitation import SHARED_SETTINGS, SYSTEM
from wherry.cluster.joining.membership import Membership, with_shared
from wherry.cluster.listening import AGENT_PORT
from wherry.cluster.settings import Settings
from wherry.cluster.upheaval import upheaval
from wherry.node.agent import NodeAgent
from wherry.node.credentials import request_certificate, rotate
from wherry.node.gate import Gate
from wherry.node.registration import claim_range
from wherry.node.runtimes.simulated import SimulatedRuntime
from wherry.node.settings import NodeSettings
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.tasks import Signal, Tasks, first_of
from wherry.wire.http import HttpServer

log = logging.getLogger(__name__)
_OF_THE_API = selectors.of_labels({"kubernetes.io/service-name": "kubernetes"})


def address_towards(server: str) -> str:
    """That of this machine's from which the server is reached. Empty for loopback. No packet is sent."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((urlsplit(server).hostname, 9))
            address: str = probe.getsockname()[0]
    except OSError:
        return ""
    return "" if ipaddress.ip_address(address).is_loopback else address


class _Joined:
    def __init__(self, directory: DataDirectory, settings: Settings, tasks: Tasks, stack: AsyncExitStack) -> None:
        self._directory, self._settings, self._tasks, self._stack = directory, settings, tasks, stack
        self._membership, self._name = Membership(directory), settings.node_name
        self._config = self._membership.kubeconfig()
        self._client = RoamingClient(self._config, tasks, "kubelet")
        self._client.servers = list(dict.fromkeys([settings.joined, *self._membership.servers()]))
        stack.push_async_callback(self._client.close)
        stack.push_async_callback(tasks.stop)
        self._informers = Informers(self._client, tasks.scope())
        self._simulated: NodeAgent | None = None

    def _context(self) -> Context:
        return Context(self._client, self._informers, self._tasks.scope(), Chance())

    async def start(self) -> NodeAgent:
        await self._report_in()
        self._informers[EndpointSlice].on_change(self._servers_changed)
        address = self._settings.node_ip or address_towards(self._settings.joined)
        if self._settings.runtime == "containerd":
            from wherry.cluster.real.lone import start_joined

            agent = await start_joined(self._settings, self._directory, address, self._context, self._stack)
        else:
            pods = await claim_range(self._client, self._name)
            own = NodeSettings(
                name=self._name, ip=address or "127.0.0.1", pod_cidr=pods, labels=self._settings.node.labels
            )
            context = self._context()
            agent = self._simulated = NodeAgent(context, own, SimulatedRuntime(context, own))
            await agent.ready()
        if (port := self._settings.node.port) or (port is None and not agent.runtime.is_simulated):
            await self._open_port(agent, port or AGENT_PORT)
        # Only now, as it cuts off the calls that are under way.
        ask, store = partial(request_certificate, self._client, self._name), self._membership.client
        renewing = rotate(store, ask, lambda new: self._client.present(new.certificate, new.key), self._tasks)
        self._tasks.spawn(renewing, "rotation of the client certificate")
        return agent

    async def leave(self) -> None:
        """Say that a simulated node is going. A real one's containers go on, unless `wherry down` stops them."""
        if self._simulated:
            await self._simulated.withdraw(node=True, pods=True)

    async def until_resettled(self) -> None:
        """Return once the cluster has other settings than those that the node started with."""
        fields, changed = f"metadata.name={SHARED_SETTINGS}", Signal(self._tasks)
        shared = Informer(self._client, self._tasks, ConfigMap, namespace=SYSTEM, fields=fields)
        shared.on_change(lambda *_: changed.set())
        await changed.until(lambda: any(with_shared(self._settings, each) != self._settings for each in shared))
        log.info("the cluster's settings have changed. wherry starts its parts afresh")

    async def _report_in(self) -> None:
        """Waits for as long as the servers are away."""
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
            self._membership.remember_servers(found)

    async def _open_port(self, agent: NodeAgent, port: int) -> None:
        store, address = self._membership.serving, agent.runtime.machine().ip
        ask = partial(request_certificate, self._client, self._name, (self._name, address))
        try:
            listener = self._stack.enter_context(socket.create_server((address, port)))
        except OSError as error:
            raise SetupError(
                f"the node's agent cannot listen on {address}:{port}: {error.strerror}. Set node.port"
            ) from None
        held = store.certificate()
        names = held.extensions.get_extension_for_class(x509.SubjectAlternativeName).value if held else ()
        if address not in (str(name.value) for name in names):
            store.keep(await ask())
        first = store.credential()
        context = tls.for_server(first.certificate, first.key, self._config.authority)

        async def present(new: Credential) -> None:
            tls.present(context, new.certificate, new.key)

        http = HttpServer(Gate(agent, self._client).handle)
        self._stack.push_async_callback(http.close)
        await http.listen(listener, context)
        self._tasks.spawn(rotate(store, ask, present, self._tasks), "rotation of the serving certificate")
        await agent.announce_port(port)


async def serve(directory: DataDirectory, settings: Settings, on_ready: Callable[[], object]) -> None:
    """The caller holds the directory's lock. Containers go on running after this returns."""
    stopping, unheard = asyncio.Event(), [on_ready]

    async def start_and_stay(joined: _Joined) -> None:
        agent = await joined.start()
        while unheard:
            unheard.pop()()
        addresses = [] if settings.node_ip or agent.runtime.is_simulated else [agent.runtime.machine().ip]
        await first_of(upheaval(addresses), joined.until_resettled())

    with attending(directory, stopping, ()):
        while not stopping.is_set():
            async with AsyncExitStack() as stack:
                joined = _Joined(directory, settings, tasks := Tasks(RealClock()), stack)
                await first_of(start_and_stay(joined), stopping.wait(), stay_lean(tasks), tasks.raise_failure())
                if stopping.is_set():
                    await joined.leave()
