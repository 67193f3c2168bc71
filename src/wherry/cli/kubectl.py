"""`wherry kubectl`: run kubectl against the cluster."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from wherry.cli import kubeconfig
from wherry.cli.parsing import Commands, Options, command
from wherry.config.errors import SetupError
from wherry.system import system

_OLDEST_MINOR = 30  # The first to stream over WebSocket. Older ones also lack much of today's API.


def register(commands: Commands) -> None:
    command(commands, "kubectl", "run kubectl against the cluster, installing it if need be", run)


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the arguments into wherry's and kubectl's.

    Of what follows `kubectl`, only --data-dir before any `--` is wherry's.
    """
    own: list[str] = []
    other: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            other += [word, *remaining]
        elif word.partition("=")[0] == "--data-dir":
            own += [word] if "=" in word else [word, next(remaining, "--")]
        else:
            other.append(word)
    return (["kubectl", *own], other[1:]) if other[:1] == ["kubectl"] else (list(words), [])


def run(options: Options) -> None:
    environment = os.environ | {"KUBECONFIG": str(kubeconfig.location(options))}
    system.run_instead(program(), ["kubectl", *options.passed_on], environment)


def program() -> str:
    from wherry.host.conda import CondaEnvironment, InstallError

    own = shutil.which("kubectl")
    if own and not _is_too_old(own):
        return own
    kubectl = CondaEnvironment("kubectl", ("kubernetes-client 1.34.*",))
    if not kubectl.installed:
        why = f"{own} is too old" if own else "there is no kubectl on the PATH"
        print(f"wherry: {why}, so 1.34 is being installed from conda-forge in {kubectl.prefix}", file=sys.stderr)
    try:
        folders = kubectl.install(), kubectl.prefix / "Library" / "bin"  # The second is where Windows has programs.
    except InstallError as error:
        raise SetupError(f"{error} Or put a kubectl of your own on the PATH") from None
    return shutil.which("kubectl", path=os.pathsep.join(map(str, folders))) or str(folders[0] / "kubectl")


def _is_too_old(path: str) -> bool:
    said = subprocess.run([path, "version", "--client"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"v1\.(\d+)\.", said)
    return version is not None and int(version[1]) < _OLDEST_MINOR
