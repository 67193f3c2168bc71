"""`wherry why`: the root cause of an object's state, and what to do."""

from wherry.cli import asking
from wherry.cli.parsing import Commands, Options, command


def register(commands: Commands) -> None:
    asking.add_subject(command(commands, "why", "find why an object is not healthy, and what to do", run))


def run(options: Options) -> None:
    from wherry.explain import remote

    asking.answer(options, remote.why)
