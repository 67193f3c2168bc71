"""`wherry join`: make this machine a node of a cluster, or a further server of it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wherry.cli import joined_node, up
from wherry.cli.parsing import Commands, Options, command, data_directory
from wherry.cli.settings import add_settings, given_settings
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.pki.bootstrap import BootstrapToken
    from wherry.pki.kubeconfig import Kubeconfig

_SERVER_SETTINGS = ("nodes", "port", "listen", "advertise-address", "tls-san")


def register(commands: Commands) -> None:
    parser = command(commands, "join", "make this machine a node of a cluster, as `wherry token create` prints it", run)
    parser.add_argument("url", metavar="URL", help="of a server")
    parser.add_argument("--token", help="or set WHERRY_TOKEN")
    parser.add_argument("--ca-hash", required=True, metavar="HASH", help="by which the right cluster is known")
    parser.add_argument("--control-plane", action="store_true", help="be a server too")
    parser.add_argument("--certificate-key", default="", metavar="KEY", help="which opens the keys for a server")
    add_settings(parser, (*joined_node.NODE_SETTINGS, *_SERVER_SETTINGS))
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings; flags come first")
    parser.add_argument("--detach", action="store_true", help="go on in the background, and return once ready")
    parser.set_defaults(apply=[], yes=False)


def run(options: Options) -> int:
    import asyncio

    from wherry.daemon.joining.discovery import checked_url, discover
    from wherry.daemon.joining.tls_bootstrap import NodeIdentity
    from wherry.pki.bootstrap import BootstrapToken

    directory, url = data_directory(options), checked_url(options.url)
    try:
        token = BootstrapToken.parse(options.token or os.environ.get("WHERRY_TOKEN", ""))
    except ValueError as error:
        raise SetupError(f"--token: {error}") from None
    remembered = directory.settings()
    if remembered and (options.control_plane or not remembered.joined):
        raise SetupError(f"{directory} already holds a cluster. Run `wherry up`, or `wherry reset` to join another")
    if directory.is_running():
        raise directory.in_use()
    flags = given_settings(options)
    if options.control_plane:
        return _become_server(options, flags, token, asyncio.run(discover(url, token, options.ca_hash)))
    settings = joined_node.planned(options, remembered, flags, url)
    bootstrap, identity = asyncio.run(discover(url, token, options.ca_hash)), NodeIdentity(directory)
    if remembered and identity.client.current.exists() and not identity.is_of(bootstrap.authority):
        raise SetupError(f"{directory} is a node of another cluster. Run `wherry reset` first")
    return joined_node.serve(options, asyncio.run(identity.enrol(bootstrap, settings, is_known=bool(remembered))))


def _become_server(options: Options, flags: Mapping[str, Any], token: "BootstrapToken", bootstrap: "Kubeconfig") -> int:
    import asyncio
    from contextlib import aclosing

    from wherry.api.errors import ApiError
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.daemon import planning
    from wherry.daemon.joining import key_transfer
    from wherry.daemon.node import address_towards
    from wherry.datadir.bundle import unpack
    from wherry.rootless.access import refuse_other_machines
    from wherry.tasks import Tasks

    async def collect() -> bytes:
        async with aclosing(RemoteClient.of(bootstrap, Tasks(RealClock()))) as client:
            return await key_transfer.collect(client, token, options.certificate_key)

    directory, address = data_directory(options), address_towards(bootstrap.server)
    try:
        bundle = asyncio.run(collect())
    except ApiError as error:
        raise SetupError(f"the cluster did not hand over its keys: {error}") from None
    directory.create()
    try:
        theirs = unpack(bundle, directory)
        own = {
            "listen": address or "127.0.0.1",
            "advertise-address": None,
            "node-name": None,
            "node-ip": address or None,
        }
        if theirs.runtime == "simulated":
            own |= {"nodes": 0, "node-ip": None}  # type: ignore[dict-item]
        settings = theirs.overlaid(own | {"runtime": flags.get("runtime", theirs.runtime)}, "the command line")
        refuse_other_machines(settings.overlaid(flags, "the command line"))
        directory.remember(planning.plan(settings, options.config, flags).settings)
    except BaseException:
        directory.wipe(volumes=False)
        raise
    return up.run(options)
