"""`wherry dashboard`: serve a live, read-only page about the cluster."""

import sys
from typing import TYPE_CHECKING, TextIO

from wherry.cli import asking
from wherry.cli.parsing import Commands, Options, command
from wherry.config.errors import SetupError
from wherry.system import system

if TYPE_CHECKING:
    import socket

    from wherry.client.remote import RemoteClient
    from wherry.tasks import Tasks


def register(commands: Commands) -> None:
    parser = command(commands, "dashboard", "serve a live, read-only page about the cluster", run)
    asking.add_credentials(parser, "show only this namespace (default: all, if you may list their pods)")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")


def run(options: Options) -> None:
    import os
    import socket

    if not 0 <= options.port < 65536:
        raise SetupError(f"--port must be between 0 and 65535, not {options.port}")
    config = asking.credentials(options)
    try:
        listener = socket.create_server(("127.0.0.1", options.port))
    except OSError as error:
        why = os.strerror(error.errno or 0).lower()
        raise SetupError(f"cannot listen on 127.0.0.1:{options.port}: {why}. Pass --port 0 for a free one") from None

    with listener:
        home = config.namespace or "default"
        asking.connected(
            config, lambda client, tasks: serve(client, tasks, listener, options.namespace, home, sys.stdout)
        )


async def serve(
    client: "RemoteClient", tasks: "Tasks", listener: "socket.socket", namespace: str, home: str, output: TextIO
) -> None:
    """Print the page's address, and serve it until Ctrl-C."""
    import asyncio

    from wherry.dashboard.site import serving
    from wherry.tasks import first_of

    stopped = asyncio.Event()
    system.on_stop_signal(stopped.set)
    async with serving(client, tasks, listener, namespace, home) as url:
        print(
            f"Dashboard: {url}\nWhoever has this address sees what you may see. Ctrl-C stops it.",
            file=output,
            flush=True,
        )
        await first_of(stopped.wait(), tasks.raise_failure())
