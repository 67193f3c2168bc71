"""Starts a machine's proxy, with the controllers that tell it what to serve."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from wherry.addons import gateway, ingress, loadbalancer
from wherry.addons.addresses import Publishing
from wherry.addons.proxy.host import ProxyHost
from wherry.assembly.listening import KUBELET_PORT
from wherry.client.context import Context
from wherry.config.settings import Settings

_SSH_PORT = 22


def reserved_ports(settings: Settings) -> frozenset[int]:
    """Return the ports of the machines that nothing may publish, as that might lock their administrator out."""
    return frozenset({_SSH_PORT, settings.port, settings.node.port or KUBELET_PORT})


def is_wanted(settings: Settings) -> bool:
    return settings.runs(ingress.NAME) or settings.runs(gateway.NAME)


def start(
    settings: Settings,
    context_for: Callable[[str], Context],
    host: ProxyHost | None,
    publishing: Publishing | None,
    stack: AsyncExitStack | None = None,
) -> None:
    """Start what the settings ask for. It serves only with a `host`, and writes statuses only with `publishing`.

    `stack` closes this process's copies of the proxy's sockets.
    """
    sources = [name for name in (ingress.NAME, gateway.NAME) if settings.runs(name)]
    proxy = None
    if host and stack and sources:
        from wherry.addons.proxy.supervisor import ProxySupervisor

        proxy = ProxySupervisor(context_for(ingress.Ingresses.name), host, sources)
        stack.push_async_callback(proxy.close)
    if ingress.NAME in sources:
        controller = ingress.Ingresses(context_for(ingress.Ingresses.name), proxy, publishing)
        if stack:
            stack.push_async_callback(controller.close)
    if gateway.NAME in sources:
        options = gateway.GatewayOptions(
            proxy=proxy,
            publishing=publishing,
            ingress_ports=settings.network.ingress_ports if ingress.NAME in sources else None,
            reserved_ports=reserved_ports(settings),
            has_pool=bool(settings.network.load_balancer_pool) and settings.runs(loadbalancer.NAME),
            source=",".join(settings.machine_addresses()),
        )
        context = context_for(gateway.CONTROLLER_NAME)
        gateway.start(context, options)
        if stack:
            stack.push_async_callback(context.tasks.stop)
