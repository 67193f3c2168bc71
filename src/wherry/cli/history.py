"""`wherry history`: each retained change to an object."""

from typing import TYPE_CHECKING

from wherry.cli import asking
from wherry.cli.parsing import Commands, Options, command

if TYPE_CHECKING:
    from wherry.api.types.objects import Object, Resource
    from wherry.client.base import Client


def register(commands: Commands) -> None:
    parser = command(commands, "history", "show an object's changes, with who made them and when", run)
    asking.add_subject(parser)
    parser.add_argument("--all", action="store_true", help="show status writes too, and all changes in their order")


def run(options: Options) -> None:
    from wherry.explain.history import History, history
    from wherry.frozen import replace

    async def ask(client: "Client", resource: "Resource[Object]", name: str, namespace: str) -> History:
        return replace(await history(client, resource, name, namespace), is_folded=not options.all)

    asking.answer(options, ask)
