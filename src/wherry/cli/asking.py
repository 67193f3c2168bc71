"""What the commands that act with the caller's own credentials share."""

import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from wherry.cli import kubeconfig
from wherry.cli.parsing import Options, Parser
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.api.types.objects import Object, Resource
    from wherry.client.remote import RemoteClient
    from wherry.pki.kubeconfig import Kubeconfig
    from wherry.tasks import Tasks


class Answer(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def add_credentials(parser: Parser, namespace_help: str) -> None:
    parser.add_argument(
        "--kubeconfig",
        type=Path,
        metavar="FILE",
        help="who asks (default: $KUBECONFIG, or the cluster's administrator)",
    )
    parser.add_argument("-n", "--namespace", default="", help=namespace_help)


def add_subject(parser: Parser) -> None:
    parser.add_argument("kind", metavar="KIND/NAME", help="as in deployment/web")
    parser.add_argument("name", nargs="?", metavar="NAME", help="if it is not joined to the kind")
    add_credentials(parser, "the object's namespace (default: the kubeconfig's, or default)")
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text")


def credentials(options: Options) -> "Kubeconfig":
    """Return the caller's kubeconfig. With --data-dir, $KUBECONFIG counts only if it is about that same cluster."""
    from wherry.pki.contexts import KubeconfigError
    from wherry.pki.kubeconfig import Kubeconfig

    named = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    path = options.kubeconfig or next((path for path in named if path.exists()), named[0] if named else None)
    try:
        if path and (options.kubeconfig or not hasattr(options, "data_dir")):
            return Kubeconfig.read(path)
        administrator = Kubeconfig.read(kubeconfig.location(options))
        own = Kubeconfig.read(path) if path and path.exists() else administrator
    except KubeconfigError as error:
        raise SetupError(str(error)) from None
    return own if own.server == administrator.server or own.authority == administrator.authority else administrator


def connected(config: "Kubeconfig", work: Callable[["RemoteClient", "Tasks"], Awaitable[None]]) -> None:
    import asyncio

    from wherry.api.errors import ApiError
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.explain.text import one_line
    from wherry.tasks import Tasks

    async def run() -> None:
        tasks = Tasks(RealClock())
        try:
            client = RemoteClient.of(config, tasks)
        except (OSError, ValueError) as error:
            raise SetupError(f"the kubeconfig's certificates cannot be used: {error}") from None
        try:
            await work(client, tasks)
        except ApiError as error:
            hint = {401: ": the server does not accept the kubeconfig's credentials", 503: ". Is the cluster running?"}
            raise SetupError(one_line(f"{error}{hint.get(error.code, '')}")) from None
        finally:
            await tasks.stop()
            await client.close()

    asyncio.run(run())


def answer(options: Options, ask: Callable[["RemoteClient", "Resource[Object]", str, str], Awaitable[Answer]]) -> None:
    """Print what `ask(client, resource, name, namespace)` says of the object that the command line names."""
    import json

    from wherry.client.applying import resolve

    kind, _, name = "/".join(filter(None, (options.kind, options.name))).partition("/")
    if not kind or not name or "/" in name:
        raise SetupError("name one object as KIND/NAME, such as deployment/web. For its namespace, pass -n")
    config = credentials(options)

    async def work(client: "RemoteClient", _: "Tasks") -> None:
        resource = resolve(kind, await client.discover())
        said = await ask(client, resource, name, options.namespace or config.namespace or "default")
        text = json.dumps(said.to_dict(), indent=2) if options.output == "json" else str(said)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding))

    connected(config, work)
