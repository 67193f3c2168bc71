"""`wherry envtest`: write a folder for KUBEBUILDER_ASSETS, so that controller-runtime's suites run on wherry."""

import shlex
import sys
from pathlib import Path

from wherry.cli import kubectl
from wherry.cli.parsing import Commands, Options, command
from wherry.config.errors import SetupError

_HEAD = b"#!/bin/sh\n# Written by `wherry envtest`.\n"


def register(commands: Commands) -> None:
    parser = command(commands, "envtest", "write a folder for KUBEBUILDER_ASSETS, and print its path", run)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--controllers", action="store_true", help="run the controllers and the scheduler too")
    parser.add_argument("--nodes", type=int, metavar="N", help="as --controllers, with so many simulated nodes, not 1")


def run(options: Options) -> None:
    from wherry.config.settings import MOST_NODES

    if options.nodes is not None and not 0 <= options.nodes <= MOST_NODES:
        raise SetupError(f"--nodes must be between 0 and {MOST_NODES}")
    folder = options.folder.absolute()
    own = ["--controllers=true"] * options.controllers + [f"--nodes={options.nodes}"] * (options.nodes is not None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in (folder / "etcd", folder / "kube-apiserver"):
            if path.exists() and not _is_ours(path):
                raise SetupError(f"{path} is another program, and would be lost. Name a new folder")
        if not (link := folder / "kubectl").exists():
            link.unlink(missing_ok=True)  # Its target has gone.
            link.symlink_to(Path(kubectl.program()).absolute())
        _write(folder / "etcd", "etcd")
        _write(folder / "kube-apiserver", "apiserver", *own)
    except OSError as error:
        raise SetupError(f"cannot write {error.filename}: {error.strerror}. Name another folder") from None
    print(folder)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD


def _write(path: Path, *words: str) -> None:
    """Write a script that runs wherry. With -P, a file in the suite's folder cannot stand in for a module."""
    line = shlex.join((sys.executable, "-P", "-m", "wherry.cluster.envtest", *words))
    path.write_bytes(_HEAD + f'exec {line} "$@"\n'.encode(errors="surrogateescape"))
    path.chmod(0o755)
