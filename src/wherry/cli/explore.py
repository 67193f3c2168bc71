"""`wherry explore`: search for an operator's bugs, with manifests as the steps of the test."""

import argparse
import json
import shlex
import sys
from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command

if TYPE_CHECKING:
    from wherry.exploration.report import Report

FOUND, CANNOT_TELL = 1, 2
_PAUSE = "wait 10s after each step"  # Operators often ask to be called again in a few seconds.


class _AddStep(argparse.Action):
    """Keeps the steps in the order in which their flags were given."""

    def __call__(self, _: object, options: Options, value: object, flag: str | None = None) -> None:
        options.steps = [*options.steps, (flag, value)]


def register(commands: Commands) -> None:
    parser = command(commands, "explore", "run an operator under one fault after another, and report its bugs", run)
    add = parser.add_argument
    add("--apply", action="append", default=[], metavar="FILE", help="what to apply before the operator starts")
    for flag, metavar, summary in (
        ("--step", "FILE", "a step that applies a file. What the steps have made is deleted at the end"),
        ("--delete", "FILE", "a step that deletes a file's objects"),
        ("--advance", "DURATION", "a step that moves the clock, as in 5m"),
    ):
        add(flag, action=_AddStep, dest="steps", default=[], metavar=metavar, help=summary)
    add("--service-account", metavar="NAMESPACE/NAME", help="the operator's identity (default: one with all rights)")
    add("--nodes", type=int, default=1, metavar="N", help="the number of simulated nodes (default: 1)")
    add("--kubernetes-version", default="", metavar="1.N", help="the version of Kubernetes (default: the newest)")
    add("--budget", type=int, metavar="N", help="the most plans to try (default: 200)")
    add("--timeout", type=float, metavar="SECONDS", help="when to stop trying new plans (default: 600)")
    add("--workers", type=int, metavar="N", help="how many runs go side by side (default: one for each core)")
    add("--ignore", action="append", metavar="PATTERN", help='what not to compare, as in "Database status.retries"')
    add("--seed", type=int, metavar="N", help="decides names, UIDs and the order of the pairs (default: 1)")
    add("--plan", metavar="PLAN", help="replay this plan from a report, and try no other")
    add("-o", "--output", choices=("text", "json"), default="text")
    add("operator", nargs="+", metavar="COMMAND", help="the operator's command line, after --")


def run(options: Options) -> int:
    from wherry.api.errors import ApiError
    from wherry.explain.text import printable

    try:
        report = _explore(options)
    except (ApiError, AssertionError, OSError, RuntimeError, ValueError) as error:
        print(f"wherry: {printable(str(error))}", file=sys.stderr)
        return CANNOT_TELL
    print(json.dumps(report.to_dict(), indent=2) if options.output == "json" else report)
    return FOUND if report.failures else 0


def _explore(options: Options) -> "Report":
    from wherry.cluster.cluster import Cluster
    from wherry.exploration import manifest_steps
    from wherry.exploration.explore import OPTIONS, options_of
    from wherry.exploration.explorer import Explorer
    from wherry.plans.player import Player

    steps = manifest_steps.read(options.steps)
    version = options.kubernetes_version

    def play(player: Player) -> None:
        with Cluster(nodes=options.nodes, apply=options.apply, kubernetes_version=version, plan=player) as cluster:
            cluster.run(options.operator, service_account=options.service_account)
            manifest_steps.take(cluster, steps)

    given = {name: value for name in OPTIONS if (value := getattr(options, name, None)) is not None}
    given["plan"] = options.plan or _PAUSE
    return Explorer(play, options_of(**given), lambda plan: _replay_line(options, plan)).explore()


def _replay_line(options: Options, plan: str) -> str:
    flags = [*(("--apply", path) for path in options.apply), *options.steps]
    flags += (("--ignore", pattern) for pattern in options.ignore or ())
    flags += [
        ("--service-account", options.service_account),
        ("--nodes", "" if options.nodes == 1 else str(options.nodes)),
        ("--kubernetes-version", options.kubernetes_version),
        ("--plan", plan),
    ]
    words = [word for flag, value in flags if value for word in (flag, value)]
    return shlex.join(["wherry", "explore", *words, "--", *options.operator])
