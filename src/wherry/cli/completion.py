"""`wherry completion`: print what makes a shell complete wherry's commands and flags."""

import os

from wherry.cli.parsing import Commands, Options, Parser, command


def register(commands: Commands) -> None:
    parser = command(commands, "completion", "print a script for your shell to source", run)
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(options: Options) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["wherry"], shell=options.shell))


def answer_if_asked(parser: Parser) -> None:
    """Print the completions and end the process, if the shell's script has asked for them."""
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
