"""The process of a node that has namespaces of its own.

It reads one `Order` from its input, and runs until that closes. Its first line of output is empty if it has started,
and otherwise says why not. Each line of its errors is a record for the log.
"""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack

import msgspec

from wherry.api.chance import Chance
from wherry.client.context import Context, Informers
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.cluster.ageing import stay_lean
from wherry.cluster.errors import SetupError
from wherry.cluster.listening import AGENT_PORT
from wherry.cluster.loop import new_loop
from wherry.cluster.real.node import start_node
from wherry.cluster.real.orders import Order, Papers
from wherry.cluster.real.shutdown import stop_pods_on_signal
from wherry.node.gate import Gate
from wherry.node.runtimes.base import RuntimeFailure
from wherry.node.runtimes.containerd import tear_down
from wherry.pki import tls
from wherry.pki.kubeconfig import Kubeconfig
from wherry.store import heap
from wherry.tasks import Tasks, first_of
from wherry.wire.forwarding import bound
from wherry.wire.http import HttpServer


class _Records(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps([record.levelno, record.name, super().format(record)])


async def _start(order: Order, papers: Papers, tasks: Tasks, stack: AsyncExitStack) -> None:
    def context(config: Kubeconfig, manager: str) -> Context:
        client = RemoteClient.of(config, tasks, manager)
        stack.push_async_callback(client.close)
        return Context(client, Informers(client, tasks.scope()), tasks.scope(), Chance())

    own, network = context(papers.agent, "kubelet"), context(papers.network, "kube-proxy")
    stack.push_async_callback(tasks.stop)
    agent = await start_node(order.settings, order.place, own, network, stack)
    stack.push_async_callback(agent.tasks.stop)  # Before the runtime that it uses is closed.
    http, port = HttpServer(Gate(agent, own.client).handle), order.settings.node.port or AGENT_PORT
    stack.push_async_callback(http.close)
    serving = tls.for_server(papers.serving.certificate, papers.serving.key, papers.agent.authority)
    await http.listen(bound(socket.SOCK_STREAM, order.place.address, port), serving)
    await agent.announce_port(port)
    tasks.spawn(stay_lean(tasks), "giving back of memory")
    stop_pods_on_signal(tasks, [agent.shut_down])


async def _run(order: Order, papers: Papers) -> None:
    loop, dismissed, tasks = asyncio.get_running_loop(), asyncio.Event(), Tasks(RealClock())
    loop.add_reader(sys.stdin.fileno(), dismissed.set)
    loop.add_signal_handler(signal.SIGTERM, dismissed.set)

    async def start_and_stay() -> None:
        await _start(order, papers, tasks, stack)
        print(flush=True)
        await dismissed.wait()

    async with AsyncExitStack() as stack:
        await first_of(start_and_stay(), dismissed.wait(), tasks.raise_failure())
        loop.remove_reader(sys.stdin.fileno())


def main() -> None:
    heap.share_among_threads()
    handler = logging.StreamHandler()
    handler.setFormatter(_Records())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    os.chdir(order.working_directory)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            if order.papers:
                runner.run(_run(order, order.papers))
            else:
                runner.run(tear_down(order.place.directory, None, gracefully=order.is_graceful))
                print(flush=True)
    except (RuntimeFailure, SetupError, OSError) as error:
        print(" ".join(str(error).split()), flush=True)


if __name__ == "__main__":
    main()
