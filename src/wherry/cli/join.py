"""`wherry join`: make this machine a node of a cluster, or a further server of it."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wherry.cli import up
from wherry.cli.parsing import Commands, Options, command, data_directory, invocation
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.config.settings import Settings
    from wherry.pki.bootstrap import Token
    from wherry.pki.kubeconfig import Kubeconfig

_OF_A_NODE = ("runtime", "runtime-endpoint", "node-name", "node-ip")
_OF_A_SERVER = ("nodes", "port", "listen", "advertise-address", "tls-san")


def register(commands: Commands) -> None:
    parser = command(commands, "join", "make this machine a node of a cluster, as `wherry token create` prints it", run)
    parser.add_argument("url", metavar="URL", help="of a server")
    parser.add_argument("--token", default=os.environ.get("WHERRY_TOKEN"), help="or set WHERRY_TOKEN")
    parser.add_argument("--ca-hash", required=True, metavar="HASH", help="by which the right cluster is known")
    parser.add_argument("--control-plane", action="store_true", help="be a server too")
    parser.add_argument("--certificate-key", default="", metavar="KEY", help="which opens the keys for a server")
    for name in (*_OF_A_NODE, *_OF_A_SERVER):
        parser.add_argument(f"--{name}", dest=name, default=argparse.SUPPRESS, **up.SETTINGS[name])  # type: ignore[arg-type]
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings; flags come first")
    parser.add_argument("--detach", action="store_true", help="go on in the background, and return once ready")
    parser.set_defaults(apply=[], yes=False)


def run(options: Options) -> int:
    import asyncio

    from wherry.daemon.joining.discovery import checked_url, discover
    from wherry.daemon.joining.tls_bootstrap import NodeIdentity
    from wherry.pki.bootstrap import Token

    directory, url = data_directory(options), checked_url(options.url)
    try:
        token = Token.parse(options.token or "")
    except ValueError as error:
        raise SetupError(f"--token: {error}") from None
    remembered = directory.settings()
    if remembered and (options.control_plane or not remembered.joined):
        raise SetupError(f"{directory} already holds a cluster. Run `wherry up`, or `wherry reset` to join another")
    if directory.is_running():
        raise directory.in_use()
    flags = {key: vars(options)[key] for key in up.SETTINGS if key in options}
    if options.control_plane:
        return _become_server(options, flags, token, asyncio.run(discover(url, token, options.ca_hash)))
    settings = _planned(options, remembered, flags, url)
    bootstrap, identity = asyncio.run(discover(url, token, options.ca_hash)), NodeIdentity(directory)
    if remembered and identity.client.current.exists() and not identity.is_of(bootstrap.authority):
        raise SetupError(f"{directory} is a node of another cluster. Run `wherry reset` first")
    return _serve(options, asyncio.run(identity.enrol(bootstrap, settings, is_known=bool(remembered))))


def resume(options: Options, flags: Mapping[str, Any]) -> int:
    """`wherry up`, on a machine that has joined."""
    remembered = data_directory(options).existing_settings()
    return _serve(options, _planned(options, remembered, flags, remembered.joined))


def _planned(options: Options, remembered: "Settings | None", flags: Mapping[str, Any], url: str) -> "Settings":
    import socket

    from wherry.config.reading import read_config
    from wherry.daemon import planning

    filed = read_config(options.config) if options.config else {}
    misplaced = [f"--{name}" for name in flags if name not in _OF_A_NODE] + ["--apply"] * bool(options.apply)
    misplaced += [name for name in filed if name not in (*_OF_A_NODE, "node", "network")]
    network = filed.get("network")
    misplaced += [f"network.{name}" for name in (network if isinstance(network, dict) else ()) if name != "proxy"]
    if misplaced:
        raise SetupError(f"{misplaced[0]} is for a server to set, and this machine is only a node")
    plan = planning.plan(remembered, options.config, flags)
    if plan.why_simulated:  # The cluster would hand it pods that then never run.
        raise SetupError(
            f"cannot run containers: {plan.why_simulated.rstrip('.')}. To pretend, pass --runtime simulated"
        )
    name = plan.settings.node_name or socket.gethostname().lower().partition(".")[0]
    if remembered and name != remembered.node_name:
        raise SetupError(f"this node is {remembered.node_name}. To rename it, run `wherry reset` and join again")
    return plan.settings.overlaid({"joined": url, "node-name": name}, "this machine's name")


def _serve(options: Options, settings: "Settings") -> int:
    from wherry.cli.process import Foreground, detached, run_cluster
    from wherry.daemon import node

    directory = data_directory(options)
    welcome = f"{settings.node_name} is a node of the cluster at {settings.joined}."
    welcome += f"\n  Stop it:  {invocation(options, 'down')}"
    with directory.locked():
        process = detached(directory, welcome) if options.detach else Foreground(welcome)
        if isinstance(process, int):
            return process
        return run_cluster(process, node.serve(directory, settings, process.ready))


def _become_server(options: Options, flags: Mapping[str, Any], token: "Token", bootstrap: "Kubeconfig") -> int:
    import asyncio
    from contextlib import aclosing

    from wherry.api.errors import ApiError
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.daemon import planning
    from wherry.daemon.joining import key_transfer
    from wherry.daemon.node import address_towards
    from wherry.datadir.bundle import unpack
    from wherry.tasks import Tasks

    async def collect() -> bytes:
        async with aclosing(RemoteClient.of(bootstrap, Tasks(RealClock()))) as client:
            return await key_transfer.collect(client, token, options.certificate_key)

    directory, address = data_directory(options), address_towards(bootstrap.server)
    try:
        belongings = asyncio.run(collect())
    except ApiError as error:
        raise SetupError(f"the cluster did not hand over its keys: {error}") from None
    directory.create()
    try:
        theirs = unpack(belongings, directory)
        own = {
            "listen": address or "127.0.0.1",
            "advertise-address": None,
            "node-name": None,
            "node-ip": address or None,
        }
        if theirs.runtime == "simulated":
            own |= {"nodes": 0, "node-ip": None}  # type: ignore[dict-item]
        settings = theirs.overlaid(own | {"runtime": flags.get("runtime", theirs.runtime)}, "the command line")
        directory.remember(planning.plan(settings, options.config, flags).settings)
    except BaseException:
        directory.wipe(volumes=False)
        raise
    return up.run(options)
