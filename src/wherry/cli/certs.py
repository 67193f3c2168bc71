"""`wherry certs`: show the cluster's certificates, and renew them before their time."""

from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, data_directory, own_directory
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.datadir.directory import DataDirectory

_PATIENCE_SECONDS, _BETWEEN_LOOKS = 30, 0.05


def register(commands: Commands) -> None:
    parser = command(commands, "certs", "list or renew the cluster's certificates", show)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND")
    command(actions, "list", "list the certificates, and when they expire", show)
    command(actions, "renew", "issue the serving certificate and the kubeconfig afresh", renew)


def show(options: Options) -> None:
    from wherry.clock import RealClock
    from wherry.datadir.certificates import certificates_in

    directory = data_directory(options)
    directory.existing_settings()
    print(f"{'FILE':32}{'EXPIRES':22}{'DAYS LEFT':11}SUBJECT")
    for file, expiry, subject in certificates_in(directory):
        print(f"{file:32}{expiry:%Y-%m-%dT%H:%M:%SZ}  {(expiry - RealClock().now()).days:<11}{subject}")


def renew(options: Options) -> None:
    import asyncio

    from wherry.assembly.certificates import serving_credential, write_kubeconfig
    from wherry.datadir.directory import Request
    from wherry.pki.keyring import Keyring, KeyringError

    directory = own_directory(options)
    settings, before = directory.existing_settings(), _kubeconfig_time(directory)
    if settings.joined:
        raise SetupError("a node renews its certificates by itself. If they have expired, run `wherry join` again")
    if directory.request(Request.RENEW):
        asyncio.run(_renewed(directory, before))
    else:
        try:
            with directory.locked():
                serving_credential(keyring := Keyring(directory.keys), settings)
                write_kubeconfig(directory.kubeconfig, keyring, settings)
        except (KeyringError, OSError) as error:
            raise SetupError(str(error)) from None
    show(options)


def _kubeconfig_time(directory: "DataDirectory") -> int:
    """Tell when the kubeconfig was written. On Windows, to open it would keep it from being replaced."""
    return directory.kubeconfig.stat().st_mtime_ns if directory.kubeconfig.exists() else 0


async def _renewed(directory: "DataDirectory", before: int) -> None:
    from wherry.clock import RealClock
    from wherry.tasks import Tasks

    for _ in range(int(_PATIENCE_SECONDS / _BETWEEN_LOOKS)):
        if _kubeconfig_time(directory) != before:
            return
        await Tasks(RealClock()).sleep(_BETWEEN_LOOKS)
    raise SetupError(f"the running cluster did not renew its certificates. {directory.log} may say why")
