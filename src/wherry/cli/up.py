"""`wherry up`: start the cluster."""

import importlib
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wherry import heap
from wherry.cli import joined_node
from wherry.cli.parsing import Commands, Options, command, confirm, data_directory, invocation
from wherry.cli.settings import add_settings, given_settings
from wherry.cli.status import SIMULATED
from wherry.config.errors import SetupError
from wherry.system import system

if TYPE_CHECKING:
    from wherry.config.settings import Settings
    from wherry.daemon.planning import Plan


def register(commands: Commands) -> None:
    parser = command(commands, "up", "start the cluster, with the settings that it remembers and these", run)
    add_settings(parser)
    parser.add_argument(
        "--apply", action="append", type=Path, default=[], metavar="PATH", help="a manifest or a folder"
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings; flags come first")
    parser.add_argument("--detach", action="store_true", help="go on in the background, and return once ready")
    parser.add_argument("--yes", action="store_true", help="do not ask before removing a node that has volumes")


def run(options: Options) -> int:
    with heap.collector_paused():  # Imports make no garbage to look for.
        # aiohttp reads the system's certificates as it loads, which can go on beside the other imports.
        loading = threading.Thread(target=importlib.import_module, args=("aiohttp.web",))
        loading.start()
        from msgspec.structs import replace

        from wherry.api.errors import ApiError
        from wherry.assembly import listening
        from wherry.cli.process import Foreground, detached, run_cluster, run_without_root
        from wherry.client import applying, manifests
        from wherry.daemon import planning, server
        from wherry.datadir import storage
        from wherry.rootless import access

        loading.join()
    directory = data_directory(options)
    remembered = directory.settings()
    if remembered and directory.is_running():
        raise directory.in_use()
    if remembered and remembered.joined:
        return joined_node.resume(options)
    plan = planning.plan(remembered, options.config, given_settings(options))
    is_rootless = access.applies(directory, plan.settings)
    storage.check_choice(directory, remembered, plan.settings)
    try:
        to_apply = manifests.load(options.apply)
        for manifest in to_apply:
            applying.check(manifest)
    except ApiError as error:
        raise SetupError(error.message) from None
    with listening.bind(plan.settings) as listener:
        settings = replace(plan.settings, port=listener.getsockname()[1])
        welcome = _welcome(options, plan, listening.url(settings, settings.port), is_rootless=is_rootless)
        directory.create()
        with directory.locked():
            if not remembered:
                directory.remember(settings)
            elif not options.yes:
                _confirm_removals(options, remembered, settings)
            process = detached(directory, welcome) if options.detach else Foreground(welcome)
            if isinstance(process, int):
                return process
            serve = server.serve if remembered else server.serve_new
            start = partial(serve, directory, settings, listener, to_apply, process.ready)
            if is_rootless:
                return run_without_root(process, directory, start, is_new=not remembered)
            return run_cluster(process, start())


def _confirm_removals(options: Options, remembered: "Settings", settings: "Settings") -> None:
    import asyncio

    from wherry.datadir import storage
    from wherry.datadir.stranded_volumes import stranded_volumes

    with storage.plain_errors():
        stranded = asyncio.run(stranded_volumes(data_directory(options), remembered, settings))
    if stranded:
        nodes = "; ".join(f"{node}, which has {', '.join(sorted(stranded[node]))}" for node in sorted(stranded))
        consequence = f"This removes a node with volumes: {nodes}. Their data stays, but no pod could reach it."
        confirm(options, consequence, "no node was removed, and wherry did not start")


def _welcome(options: Options, plan: "Plan", url: str, *, is_rootless: bool) -> str:
    settings = plan.settings
    is_simulated = settings.runtime == "simulated"
    nodes = f"{settings.nodes or 'no'} {'simulated ' * is_simulated}node{'s' * (settings.nodes != 1)}"
    lines = [f"wherry is ready at {url}, with {nodes}."]
    if plan.why_simulated and settings.nodes:
        lines.append(f"Containers cannot run here: {plan.why_simulated.rstrip('.')}.")
    if is_simulated and settings.nodes:
        lines.append(SIMULATED)
    if is_rootless:
        lines.append("It runs without root. A published port that only root may bind moves up by 8000: 80 is 8080.")
    lines += [
        f"  Use it:   {system.assignment('KUBECONFIG', str(data_directory(options).kubeconfig))}",
        f"  or:       {invocation(options, 'kubectl')} get nodes",
        f"  Stop it:  {invocation(options, 'down')}",
    ]
    return "\n".join(lines)
