"""`Gateway`: all that connects a running cluster's network to the host's."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from ipaddress import ip_address

from msgspec.structs import replace

from wherry.api.types.core import Pod
from wherry.assembly.environment import Environment
from wherry.client.informer import Informer
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import configured_node_specs
from wherry.host.profile import HostProfile
from wherry.localnodes.bridge import named_on_loopback, named_servers
from wherry.localnodes.node import node_settings
from wherry.rootless import slirp
from wherry.rootless.host_network import HostNetwork
from wherry.rootless.loopback import LoopbackForwarder
from wherry.rootless.publisher import PortPublisher
from wherry.server.local import SERVER_ITSELF
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, host: HostNetwork, directory: DataDirectory, loopback: LoopbackForwarder) -> None:
        self._host, self._directory, self._loopback = host, directory, loopback

    def host_address(self) -> str:
        return self._host.address()

    def seen_from_inside(self, settings: Settings) -> Settings:
        """Return the settings as they hold on the cluster's own network.

        The API's address is one of the host's, and so only a name in its certificate here.
        """
        listen = ip_address(settings.listen)
        name = self.host_address() if listen.is_unspecified else settings.listen
        return replace(settings, listen="127.0.0.1", tls_san=(*settings.tls_san, name))

    async def follow(self, environment: Environment) -> None:
        """Open and close ports as the cluster's objects ask, until the environment ends."""
        context = environment.context(SERVER_ITSELF, "wherry")
        publisher = PortPublisher(context, environment.settings, self._host, self._directory.published_ports)
        environment.stack.callback(publisher.close)
        environment.stack.push_async_callback(context.tasks.stop)
        await publisher.start()
        if not environment.settings.nodes_are_namespaced():
            self.follow_images(context.informers[Pod])

    def follow_images(self, pods: Informer[Pod]) -> None:
        """Let the node pull these pods' images from registries on the host's loopback."""
        self._loopback.follow_images(pods)


@asynccontextmanager
async def open_gateway(host: HostNetwork, directory: DataDirectory, settings: Settings) -> AsyncIterator[Gateway]:
    """Give the cluster its ways out. That of pods stays open afterwards. Raises SetupError or RuntimeFailure."""
    if why := HostProfile.current().why_no_cgroups:
        log.warning("pods run without their limits of CPU and memory: %s", why)
    errors = directory.node / f"{slirp.PROGRAM}.log"
    try:
        await host.in_thread(partial(slirp.ensure_running, host.holder, errors))
    except OSError as error:
        raise SetupError(f"cannot connect the cluster to the outside: {error}") from None
    async with AsyncExitStack() as stack:
        tasks = Tasks(RealClock())
        stack.push_async_callback(tasks.stop)
        tasks.spawn(slirp.supervise(host, errors, tasks), f"supervisor of {slirp.PROGRAM}")
        loopback = LoopbackForwarder(host, tasks, stack)
        for spec in configured_node_specs(settings, directory)[:1]:
            node, _ = node_settings(settings, spec)
            await loopback.forward(named_on_loopback(node, settings.network))
            for server in named_servers(node):
                loopback.forward_if_local(server)
        yield Gateway(host, directory, loopback)
