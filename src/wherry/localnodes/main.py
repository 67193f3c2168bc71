"""The process of a node that has namespaces of its own.

It reads one `NodeProcessSpec` from its input, and runs until that closes. Its first line of output is empty if it has
started, and otherwise says why not. Each line of its errors is a record for the log.
"""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable
from contextlib import AsyncExitStack

import msgspec

from wherry import heap
from wherry.api.ids import IdGenerator
from wherry.assembly.kubelet import Port
from wherry.assembly.listening import KUBELET_PORT
from wherry.assembly.memory import trim_heap
from wherry.assembly.process import new_loop, run_until_stopped
from wherry.client.context import Context, Informers
from wherry.client.remote import RemoteClient
from wherry.config.errors import SetupError
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.runtimes.containerd import tear_down
from wherry.localnodes.node import start_node
from wherry.localnodes.supervisor import NodeCredentials, NodeProcessSpec
from wherry.pki import tls
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks
from wherry.wire.forwarding import bound


class _Records(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps([record.levelno, record.name, super().format(record)])


async def start_remote_node(
    spec: NodeProcessSpec,
    credentials: NodeCredentials,
    tasks: Tasks,
    stack: AsyncExitStack,
    cleared: Awaitable[None] | None = None,
) -> Context:
    """Start a node whose API server is in another process, and return the context of its network."""

    def context(config: Kubeconfig, manager: str) -> Context:
        client = RemoteClient.of(config, tasks, manager)
        stack.push_async_callback(client.close)
        return Context(client, Informers(client, tasks.scope()), tasks.scope(), IdGenerator(), spec.settings.level())

    async def open_port(address: str) -> Port:
        listener = bound(socket.SOCK_STREAM, address, spec.settings.node.port or KUBELET_PORT)
        serving = credentials.serving
        return Port(listener, tls.for_server(serving.certificate, serving.key, credentials.kubelet.authority))

    own, network = context(credentials.kubelet, "kubelet"), context(credentials.network, "kube-proxy")
    stack.push_async_callback(tasks.stop)  # Before the clients that they use are closed.
    await start_node(spec.settings, spec.node, own, network, open_port, stack, cleared)
    return network


async def _run(spec: NodeProcessSpec, credentials: NodeCredentials) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        loop.remove_reader(sys.stdin.fileno())
        stopping.set()

    async def run(tasks: Tasks, stack: AsyncExitStack) -> None:
        await start_remote_node(spec, credentials, tasks, stack)
        print(flush=True)
        await trim_heap(tasks)

    loop.add_reader(sys.stdin.fileno(), stop)
    loop.add_signal_handler(signal.SIGTERM, stop)
    await run_until_stopped(run, stopping)


def main() -> None:
    heap.share_among_threads()
    heap.collect_seldom()
    handler = logging.StreamHandler()
    handler.setFormatter(_Records())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    spec = msgspec.json.decode(sys.stdin.buffer.readline(), type=NodeProcessSpec)
    os.chdir(spec.working_directory)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            if spec.credentials:
                runner.run(_run(spec, spec.credentials))
            else:
                runner.run(tear_down(spec.node.directory, None, gracefully=spec.is_graceful))
                print(flush=True)
    except (RuntimeFailure, SetupError, OSError) as error:
        print(" ".join(str(error).split()), flush=True)


if __name__ == "__main__":
    main()
