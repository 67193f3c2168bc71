"""`wherry what-if`: try a change on a copy of a cluster."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.cli import snapshot
from wherry.cli.parsing import Commands, Options, command
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.client.manifests import Source
    from wherry.whatif.asking import Question
    from wherry.whatif.change import Change

_EXIT_CODES = {"safe": 0, "worse": 1, "unknown": 2}


def register(commands: Commands) -> None:
    parser = command(commands, "what-if", "try a change on a copy of any cluster, and say what gets worse", run)
    add = parser.add_argument
    snapshot.add_source(parser)
    add("--snapshot", type=Path, metavar="FILE", help="a file of `wherry snapshot`, in place of a live cluster")
    for flag, metavar, summary in (
        ("--apply", "FILE", "apply a file or a folder, or - for the standard input"),
        ("--delete", "WHAT", "delete KIND/NAME, or the objects of a file, a folder or -"),
        ("--scale", "KIND/NAME=N", "scale a workload, as in deployment/web=200"),
        ("--drain", "NODE", "drain a node, or those with a label, as in pool=old"),
        ("--lose", "NODE", "lose a node, or those with a label, as in topology.kubernetes.io/zone=b"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=summary)
    add("--lose-each", default="", metavar="UNIT", help="try each single loss of a node, a zone, or a label's value")
    add("-n", "--namespace", default="", help="for objects that name none (default: the kubeconfig's, or default)")
    add("-o", "--output", choices=("text", "json", "markdown"), default="text")
    add("--open", action="store_true", help="then serve the dashboard on the changed copy")


def run(options: Options) -> int:
    from wherry.api.errors import ApiError
    from wherry.explain.text import one_line
    from wherry.whatif import asking

    logging.getLogger("wherry").setLevel(logging.CRITICAL)  # What the copy's controllers meet is in the findings.
    try:
        question = _question(options)
        answer = asking.answer(question)
    except (ApiError, OSError, RuntimeError, SetupError, ValueError) as error:
        print(f"wherry: {one_line(str(error)).rstrip('.')}{'' if str(error).endswith('?') else '.'}", file=sys.stderr)
        return _EXIT_CODES["unknown"]
    except Exception:  # Python's own exit code would say that something gets worse.
        logging.exception("wherry: what-if has failed")
        return _EXIT_CODES["unknown"]
    forms = {
        "text": answer.__str__,
        "json": lambda: json.dumps(answer.to_dict(), indent=2),
        "markdown": answer.to_markdown,
    }
    encoding = sys.stdout.encoding or "utf-8"
    print(forms[options.output]().encode(encoding, "replace").decode(encoding), flush=True)
    if options.open:
        _open(question)
    return _EXIT_CODES[answer.verdict]


def _question(options: Options) -> "Question":
    from wherry.snapshots import file
    from wherry.whatif.asking import Question

    if options.snapshot and (options.kubeconfig or options.context):
        raise ValueError("give either --snapshot or --kubeconfig")
    if options.open and options.lose_each:
        raise ValueError("--open shows one copy, and --lose-each makes many. Use --lose")
    change = _change(options)
    return Question.of(file.read(options.snapshot) if options.snapshot else snapshot.read_source(options), change)


def _change(options: Options) -> "Change":
    from wherry.whatif.change import change_of

    scale = {}
    for text in options.scale:
        target, _, count = text.rpartition("=")
        if not (target and count.isascii() and count.isdecimal()):
            raise ValueError(f"--scale takes KIND/NAME=N, such as deployment/web=200, not {text!r}")
        scale[target] = int(count[:20])
    if [*options.apply, *options.delete].count("-") > 1:
        raise ValueError("the standard input can be read only once")
    return change_of(
        apply=[_standard_input() if text == "-" else Path(text) for text in options.apply],
        delete=[_standard_input() if text == "-" else text for text in options.delete],
        scale=scale,
        drain=options.drain,
        lose=options.lose,
        lose_each=options.lose_each,
        namespace=options.namespace,
    )


def _standard_input() -> "Source":
    from wherry.api.codecs import yaml
    from wherry.client import manifests

    text = yaml.text_of(sys.stdin.buffer.read()) + "\n"  # With a line break, it is not taken for a path.
    if not manifests.load(text):
        raise ValueError("the standard input holds no object")
    return text


def _open(question: "Question") -> None:
    import asyncio
    import socket
    from contextlib import aclosing

    from wherry.cli import dashboard
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.cluster.access import Access
    from wherry.dashboard.link import Link
    from wherry.pki.kubeconfig import Kubeconfig
    from wherry.tasks import Tasks

    async def show() -> None:
        tasks = Tasks(RealClock())
        async with question.changed_copy() as plane:
            config = Kubeconfig.read(Access(plane).kubeconfig)
            async with aclosing(RemoteClient.of(config, tasks)) as client:
                with socket.create_server(("127.0.0.1", 0)) as listener:
                    await dashboard.serve(Link(config, client, tasks), listener, "", sys.stderr)

    asyncio.run(show())
