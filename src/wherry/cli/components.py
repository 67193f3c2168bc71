"""`wherry apiserver`, `wherry kubelet` and the like: one component, with the flags of its namesake upstream."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from wherry.cli.parsing import Commands, Options
from wherry.components import COMPONENTS, Component


def register(commands: Commands) -> None:
    for component in COMPONENTS:
        parser = commands.add_parser(component.command, help=f"{component.summary}, as {component.upstream}")
        parser.set_defaults(run=partial(_run, component))


def as_linked(argv: Sequence[str]) -> list[str]:
    """Return the program's arguments, after a command if it was started under a component's name."""
    return [*(each.command for each in COMPONENTS if each.upstream == Path(argv[0]).name), *argv[1:]]


def split(words: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """Split the arguments into wherry's and the component's, if they name one."""
    is_component = words and any(each.command == words[0] for each in COMPONENTS)
    return ([words[0]], list(words[1:])) if is_component else None


def _run(component: Component, options: Options) -> None:
    from wherry.components import process

    module = import_module(component.module)
    process.run(component.upstream, module.FLAGS, module.start, options.passed_on)
