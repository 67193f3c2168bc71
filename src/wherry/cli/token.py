"""`wherry token`: make, list and delete the tokens with which machines join."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from wherry.cli.kubeconfig import location
from wherry.cli.parsing import Commands, Options, add_data_dir, command, data_directory
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.client.base import Client
    from wherry.config.settings import Settings

_SIGNING_SECONDS = 30


def register(commands: Commands) -> None:
    parser = commands.add_parser("token", help="let machines join", description="Work with the tokens for joining.")
    add_data_dir(parser)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    creating = command(
        actions, "create", "make a token, and print the command that joins with it", _with_client(create)
    )
    creating.add_argument("--ttl", metavar="TIME", help="such as 30m; 0 for ever (default: 24h, or 2h for a server)")
    creating.add_argument("--description", default="", metavar="TEXT", help="a note for `wherry token list`")
    creating.add_argument("--control-plane", action="store_true", help="for a further server, which gets all keys")
    command(actions, "list", "list the tokens, without their secrets", _with_client(show))
    deleting = command(actions, "delete", "delete tokens; the nodes that joined with them stay", _with_client(delete))
    deleting.add_argument("tokens", nargs="+", metavar="TOKEN", help="a token, or its first six characters")


def _with_client(action: "Callable[[Options, Client], Awaitable[None]]") -> Callable[[Options], None]:
    async def connected(options: Options) -> None:
        from contextlib import aclosing

        from wherry.api.errors import ApiError
        from wherry.client.remote import RemoteClient
        from wherry.clock import RealClock
        from wherry.pki.contexts import KubeconfigError
        from wherry.pki.kubeconfig import Kubeconfig
        from wherry.tasks import Tasks

        if data_directory(options).existing_settings().joined:
            raise SetupError("this machine is only a node. Run that on a server")
        try:
            async with aclosing(RemoteClient.of(Kubeconfig.read(location(options)), Tasks(RealClock()))) as client:
                await action(options, client)
        except (ApiError, KubeconfigError) as error:
            raise SetupError(f"{error}. See `wherry status`") from None

    def run(options: Options) -> None:
        import asyncio

        asyncio.run(connected(options))

    return run


def _public_url(settings: "Settings") -> str:
    import ipaddress

    from wherry.assembly import listening
    from wherry.rootless.access import refuse_other_machines

    refuse_other_machines(settings)
    if settings.runtime == "containerd" and settings.nodes_are_namespaced():
        raise SetupError("other machines could not reach this one's several nodes. Start it with --nodes 1")
    host = listening.advertised_address(settings)
    if not host or host == str(settings.addresses().machine):
        is_private = ipaddress.ip_address(settings.listen).is_loopback
        remedy = "--listen ADDRESS" if is_private else "--advertise-address ADDRESS"
        print(
            f"wherry: only this machine can use this. For others, restart with `wherry up {remedy}`.", file=sys.stderr
        )
        return listening.url(settings, settings.port)
    return f"https://{f'[{host}]' if ':' in host else host}:{settings.port}"


async def create(options: Options, client: "Client") -> None:
    import asyncio
    from datetime import timedelta

    from cryptography import x509

    from wherry.api import durations
    from wherry.clock import RealClock
    from wherry.daemon.joining import cluster_info, key_transfer
    from wherry.pki.bootstrap import BootstrapToken, authority_hash
    from wherry.pki.kubeconfig import Kubeconfig

    directory, token = data_directory(options), BootstrapToken.new()
    settings, authority = directory.existing_settings(), Kubeconfig.read(directory.kubeconfig).authority
    try:
        seconds = durations.seconds(options.ttl or ("2h" if options.control_plane else "24h"))
        expiry = RealClock().now() + timedelta(seconds=seconds) if seconds else None
    except (ValueError, OverflowError) as error:
        raise SetupError(f"--ttl: {error}") from None
    if options.control_plane and not settings.store:
        raise SetupError("servers can share only an etcd. Move the cluster to one with `wherry migrate`")
    url = _public_url(settings)
    await cluster_info.open_for_joining(client, settings, Kubeconfig(url, authority).text())
    secret = await client.create(cluster_info.secret_of(token, expiry, options.description))
    line = f"wherry join {url} --token {token} --ca-hash {authority_hash(x509.load_pem_x509_certificate(authority))}"
    if options.control_plane:
        from wherry.datadir.bundle import pack

        key = await key_transfer.deposit(client, token, secret, pack(directory, settings))
        line += f" --control-plane --certificate-key {key}"
    try:
        await asyncio.wait_for(cluster_info.signed_by(client, token), _SIGNING_SECONDS)
    except TimeoutError:
        raise SetupError("the token was made, but no controller has signed for it. Look in the cluster's log") from None
    print(line)


async def show(_: Options, client: "Client") -> None:
    from wherry.api.types.core import Secret
    from wherry.daemon.joining.cluster_info import SYSTEM
    from wherry.pki.bootstrap import SECRET_TYPE

    print(f"{'ID':9}{'EXPIRES':23}DESCRIPTION")
    for secret in (await client.list(Secret, SYSTEM, fields=f"type={SECRET_TYPE}")).items:
        texts = (
            secret.data.get(key, b"").decode(errors="replace") for key in ("token-id", "expiration", "description")
        )
        name, expiry, description = ("".join(filter(str.isprintable, text)) for text in texts)
        print(f"{name:9}{expiry or 'never':23}{description}".rstrip())


async def delete(options: Options, client: "Client") -> None:
    import re

    from wherry.api.types.core import Secret
    from wherry.daemon.joining.cluster_info import SYSTEM
    from wherry.pki.bootstrap import SECRET_PREFIX

    for name in (text.partition(".")[0] for text in options.tokens):
        secret = await client.find(Secret, SECRET_PREFIX + name, SYSTEM) if re.fullmatch("[a-z0-9]{6}", name) else None
        if not secret:
            raise SetupError(f"there is no token {name[:6]!r}. See `wherry token list`")
        await client.delete(secret)
        print(f"Deleted token {name}.")
