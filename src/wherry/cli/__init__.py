"""The command line: one module a command. Each imports what it needs only when it runs."""

import os
import sys
from collections.abc import Sequence
from functools import cache

from wherry import heap
from wherry.cli import (
    backup,
    certs,
    completion,
    components,
    dashboard,
    detaching,
    doctor,
    down,
    envtest,
    explore,
    history,
    image,
    join,
    kubeconfig,
    kubectl,
    migrate,
    repair,
    restart,
    service,
    snapshot,
    status,
    token,
    up,
    version,
    what_if,
    why,
)
from wherry.cli.parsing import Parser, add_data_dir
from wherry.config.errors import SetupError
from wherry.system import system

_COMMANDS = (
    *(up, status, kubeconfig, kubectl, why, history, dashboard, what_if, snapshot, image),
    *(token, join, service, certs, backup, repair, migrate),
    *(components, doctor, envtest, explore, restart, down, completion, version),
)


@cache
def parser() -> Parser:
    root = Parser(prog="wherry", description="Kubernetes in Python.")
    add_data_dir(root)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    system.prepare_output()
    heap.collect_seldom()
    given = components.as_linked(sys.argv) if arguments is None else arguments
    words, passed_on = components.split(given) or kubectl.split(given)
    completion.answer_if_asked(root := parser())
    try:
        options = root.parse_args(words or ["--help"])
        options.passed_on = passed_on
        if getattr(options, "detach", False) and detaching.must_start_anew():
            return detaching.start_anew(words)
        return int(options.run(options) or 0)
    except SetupError as error:
        print(
            f"wherry: {' '.join(str(error).splitlines()).rstrip('.')}{'' if str(error).endswith('?') else '.'}",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `wherry kubeconfig | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
