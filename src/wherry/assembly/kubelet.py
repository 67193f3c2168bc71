"""Starts a kubelet on a runtime, with its own port. Every kubelet outside a simulated cluster is made here."""

import asyncio
import logging
import os
import signal
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from wherry.client.context import Context
from wherry.kubelet.auth import KubeletAuthFilter
from wherry.kubelet.container.runtime import Runtime
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.server import KubeletServer
from wherry.kubelet.settings import NodeSettings
from wherry.tasks import Signal, Tasks
from wherry.wire.http import HttpServer

log = logging.getLogger(__name__)


class Port(NamedTuple):
    listener: socket.socket
    tls: ssl.SSLContext


OpenPort = Callable[[str], Awaitable[Port | None]]
"""Given the node's address, it returns the kubelet's port, or None if the kubelet is to have none."""


async def start_kubelet(
    context: Context, settings: NodeSettings, runtime: Runtime, open_port: OpenPort, stack: AsyncExitStack
) -> Kubelet:
    """Return once the node is registered and its port is open."""
    kubelet = Kubelet(context, settings, runtime)
    stack.push_async_callback(kubelet.tasks.stop)  # Before the runtime that it uses is closed.
    await kubelet.ready()
    if port := await open_port(runtime.machine().ip):
        http = HttpServer(KubeletAuthFilter(kubelet, context.client).handle)
        stack.push_async_callback(http.close)
        await http.listen(port.listener, port.tls)
        await kubelet.announce_port(port.listener.getsockname()[1])
    if not runtime.is_simulated:
        on_machine_shutdown(kubelet.tasks, kubelet.shut_down)
        if seconds := sum(settings.shutdown_periods.values()):
            kubelet.tasks.spawn(follow_logind(kubelet.tasks, seconds), "watch for a shutdown")
    return kubelet


async def follow_logind(tasks: Tasks, seconds: float) -> None:
    """Raise SIGPWR when the machine begins to shut down, and hold that up for as long as this process runs."""
    from wherry.host import logind

    try:
        if (allowed := await logind.longest_delay()) < seconds:
            advice = f"Set InhibitDelayMaxSec={seconds:g} in logind.conf"
            log.warning("logind delays a shutdown by %g s, and pods are to have %g s. %s", allowed, seconds, advice)
        async with logind.delaying_shutdown() as shutdown:
            with tasks.idle():
                await shutdown()
            signal.raise_signal(signal.SIGPWR)
            await Signal(tasks).wait()
    except OSError as error:
        log.warning("logind will not tell this node of a shutdown: %s", error)


def in_process_server(kubelets: Mapping[str, Kubelet], stack: AsyncExitStack) -> HttpServer:
    """Return a server for kubelets that share the API server's process, and so need neither a port nor a guard."""
    server = HttpServer(KubeletServer(kubelets).handle)
    stack.push_async_callback(server.close)
    return server


def on_machine_shutdown(tasks: Tasks, stop_pods: Callable[[], Coroutine[Any, Any, object]]) -> None:
    """At SIGPWR, run `stop_pods` to its end, and then stop the process as SIGTERM does."""

    async def shut_down() -> None:
        await stop_pods()
        os.kill(os.getpid(), signal.SIGTERM)

    asyncio.get_running_loop().add_signal_handler(signal.SIGPWR, lambda: tasks.spawn(shut_down(), "shutdown"))
