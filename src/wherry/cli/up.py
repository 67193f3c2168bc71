"""`wherry up`: start the cluster."""

import argparse
import gc
import importlib
import shlex
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, confirm, data_directory, invocation
from wherry.cli.status import SIMULATED
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.config.settings import Settings
    from wherry.daemon.planning import Plan


def _absolute(file: str) -> str:
    return file and str(Path(file).absolute())


SETTINGS: dict[str, dict[str, object]] = {
    "runtime": {"choices": ("auto", "containerd", "simulated"), "help": "auto takes containerd where it can run"},
    "runtime-endpoint": {"metavar": "SOCKET", "help": "use this CRI runtime in place of wherry's own containerd"},
    "nodes": {"type": int, "metavar": "N", "help": "how many nodes to run (default: 1); 0 for the control plane alone"},
    "port": {"type": int, "metavar": "P", "help": "of the API (default: 6443); 0 picks a free one"},
    "listen": {"metavar": "ADDR", "help": "the address to serve the API on (default: 127.0.0.1)"},
    "advertise-address": {"metavar": "ADDR", "help": "the address at which other machines reach the API"},
    "tls-san": {"action": "append", "metavar": "NAME", "help": "one more name or address for the API's certificate"},
    "node-name": {"metavar": "NAME", "help": "of the first node (default: the host's name, or node-1 if simulated)"},
    "disable": {
        "action": "extend",
        "type": lambda names: list(filter(None, names.split(","))),
        "metavar": "NAME,…",
        "help": "parts to turn off: ingress, load-balancer, local-path, metrics-server (the add-ons), "
        "dns, network-policy, pod-network, service-proxy",
    },
    "bare": {"action": argparse.BooleanOptionalAction, "help": "turn off all add-ons"},
    "plugin": {
        "action": "extend",
        "type": lambda file: [str(Path(file).absolute())] if file else [],
        "metavar": "FILE",
        "help": "a Python file whose setup(cluster) adds functions to the cluster; '' forgets them all",
    },
    "node-ip": {"metavar": "ADDR", "help": "of the first node (default: the machine's own)"},
    "store": {"metavar": "etcd://HOST:PORT,…", "help": "keep the objects in this etcd, which other servers can share"},
    "store-ca-file": {"type": _absolute, "metavar": "FILE", "help": "reach etcd over TLS, and trust this authority"},
    "store-cert-file": {"type": _absolute, "metavar": "FILE", "help": "the certificate to show to etcd"},
    "store-key-file": {"type": _absolute, "metavar": "FILE", "help": "the key of that certificate"},
}


def register(commands: Commands) -> None:
    parser = command(commands, "up", "start the cluster, with the settings that it remembers and these", run)
    for name, declaration in SETTINGS.items():
        parser.add_argument(f"--{name}", dest=name, default=argparse.SUPPRESS, **declaration)  # type: ignore[arg-type]
    parser.add_argument(
        "--apply", action="append", type=Path, default=[], metavar="PATH", help="a manifest or a folder"
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings; flags come first")
    parser.add_argument("--detach", action="store_true", help="go on in the background, and return once ready")
    parser.add_argument("--yes", action="store_true", help="do not ask before removing a node that has volumes")


def run(options: Options) -> int:
    gc.disable()  # Imports make no garbage to look for.
    # aiohttp reads the system's certificates as it loads, which can go on beside the other imports.
    loading = threading.Thread(target=importlib.import_module, args=("aiohttp.web",))
    loading.start()
    from msgspec.structs import replace

    from wherry.api.errors import ApiError
    from wherry.assembly import listening
    from wherry.cli.process import Foreground, detached, run_cluster
    from wherry.client import applying, manifests
    from wherry.daemon import planning, server
    from wherry.datadir import storage

    loading.join()
    gc.enable()
    directory = data_directory(options)
    remembered = directory.settings()
    if remembered and directory.is_running():
        raise directory.in_use()
    if remembered and remembered.joined:
        from wherry.cli import join

        return join.resume(options, {key: vars(options)[key] for key in SETTINGS if key in options})
    plan = planning.plan(remembered, options.config, {key: vars(options)[key] for key in SETTINGS if key in options})
    storage.check_choice(directory, remembered, plan.settings)
    try:
        to_apply = manifests.load(options.apply)
        for manifest in to_apply:
            applying.check(manifest)
    except ApiError as error:
        raise SetupError(error.message) from None
    with listening.bind(plan.settings) as listener:
        settings = replace(plan.settings, port=listener.getsockname()[1])
        welcome = _welcome(options, plan, listening.url(settings, settings.port))
        directory.create()
        with directory.locked():
            if not remembered:
                directory.remember(settings)
            elif not options.yes:
                _confirm_removals(options, remembered, settings)
            process = detached(directory, welcome) if options.detach else Foreground(welcome)
            if isinstance(process, int):
                return process
            return run_cluster(process, server.serve(directory, settings, listener, to_apply, process.ready))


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


def _welcome(options: Options, plan: "Plan", url: str) -> str:
    settings = plan.settings
    is_simulated = settings.runtime == "simulated"
    nodes = f"{settings.nodes or 'no'} {'simulated ' * is_simulated}node{'s' * (settings.nodes != 1)}"
    lines = [f"wherry is ready at {url}, with {nodes}."]
    if is_simulated and settings.nodes:
        lines += [f"Containers cannot run here: {plan.why_simulated.rstrip('.')}."] * bool(plan.why_simulated) + [
            SIMULATED
        ]
    lines += [
        f"  Use it:   export KUBECONFIG={shlex.quote(str(data_directory(options).kubeconfig))}",
        f"  or:       {invocation(options, 'kubectl')} get nodes",
        f"  Stop it:  {invocation(options, 'down')}",
    ]
    return "\n".join(lines)
