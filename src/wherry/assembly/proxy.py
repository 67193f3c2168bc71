"""Starts a machine's proxy, with the controllers that tell it what to serve."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from wherry.addons import ingress
from wherry.addons.addresses import Publishing
from wherry.addons.proxy.host import ProxyHost
from wherry.client.context import Context
from wherry.config.settings import Settings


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
    if not settings.runs(ingress.NAME):
        return
    proxy = None
    if host and stack:
        from wherry.addons.proxy.supervisor import ProxySupervisor

        proxy = ProxySupervisor(context_for(ingress.Ingresses.name), host, ["Ingress"])
        stack.push_async_callback(proxy.close)
    controller = ingress.Ingresses(context_for(ingress.Ingresses.name), proxy, publishing)
    if stack:
        stack.push_async_callback(controller.close)
