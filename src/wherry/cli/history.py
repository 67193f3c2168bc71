"""`wherry history`: each retained change to an object."""

from wherry.cli import asking
from wherry.cli.parsing import Commands, Options, command


def register(commands: Commands) -> None:
    asking.add_subject(command(commands, "history", "show an object's changes, with who made them and when", run))


def run(options: Options) -> None:
    from wherry.explain.history import history

    asking.answer(options, history)
