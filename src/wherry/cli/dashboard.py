"""`wherry dashboard`: serve a live, read-only page about the cluster."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from wherry.cli import asking
from wherry.cli.parsing import Commands, Options, command
from wherry.config.errors import SetupError
from wherry.system import system

if TYPE_CHECKING:
    import socket

    from wherry.dashboard.link import Link
    from wherry.pki.kubeconfig import Kubeconfig


def register(commands: Commands) -> None:
    parser = command(commands, "dashboard", "serve a live, read-only page about the cluster", run)
    asking.add_credentials(parser, "show only this namespace (default: all, if you may list their pods)")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")


def run(options: Options) -> None:
    import os
    import socket

    from wherry.dashboard.link import Link

    if not 0 <= options.port < 65536:
        raise SetupError(f"--port must be between 0 and 65535, not {options.port}")
    config = asking.credentials(options)
    try:
        listener = socket.create_server(("127.0.0.1", options.port))
    except OSError as error:
        why = os.strerror(error.errno or 0).lower()
        raise SetupError(f"cannot listen on 127.0.0.1:{options.port}: {why}. Pass --port 0 for a free one") from None

    def reread() -> "Kubeconfig | None":
        with suppress(SetupError):
            return asking.credentials(options)
        return None

    system.raise_file_limit()  # Each kind that it follows takes a connection.
    with listener:
        asking.connected(
            config,
            lambda client, tasks: serve(Link(config, client, tasks, reread), listener, options.namespace, sys.stdout),
        )


async def serve(link: "Link", listener: "socket.socket", namespace: str, output: TextIO) -> None:
    """Print the page's address, and serve it until Ctrl-C."""
    import asyncio
    from contextlib import aclosing

    from wherry.dashboard.site import serving
    from wherry.tasks import first_of

    stopped = asyncio.Event()
    async with aclosing(link):
        await link.start(namespace)
        system.on_stop_signal(stopped.set)
        async with serving(link, listener) as url:
            warning = "Whoever has this address sees what you may see. Ctrl-C stops it."
            print(f"Dashboard: {url}\n{warning}", file=output, flush=True)
            await first_of(stopped.wait(), link.tasks.raise_failure())
