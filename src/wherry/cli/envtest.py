"""`wherry envtest`: write a folder for KUBEBUILDER_ASSETS, so that controller-runtime's suites run on wherry."""

from pathlib import Path

from wherry.cli import kubectl
from wherry.cli.parsing import Commands, Options, command
from wherry.cli.settings import LEVEL, add_settings, given_settings
from wherry.config.errors import SetupError
from wherry.system import system

_MARK = "# Written by `wherry envtest`."
_MODULE = "wherry.cluster.envtest"  # Folders that users have written name it.
_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_LONGEST_LAUNCHER = 2**20


def register(commands: Commands) -> None:
    parser = command(commands, "envtest", "write a folder for KUBEBUILDER_ASSETS, and print its path", run)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--controllers", action="store_true", help="run the controllers and the scheduler too")
    parser.add_argument("--nodes", type=int, metavar="N", help="as --controllers, with so many simulated nodes, not 1")
    add_settings(parser, LEVEL)


def run(options: Options) -> None:
    from wherry.config.settings import MOST_NODES, Settings

    if options.nodes is not None and not 0 <= options.nodes <= MOST_NODES:
        raise SetupError(f"--nodes must be between 0 and {MOST_NODES}")
    folder = options.folder.absolute()
    own = ["--controllers=true"] * options.controllers + [f"--nodes={options.nodes}"] * (options.nodes is not None)
    level = Settings().overlaid(given_settings(options), "the command line").level()
    own.append(f"--emulated-version={level.version}")  # So the folder keeps its version under a newer wherry.
    own += [f"--feature-gates={gate}={is_on}" for gate, is_on in level.switches().items()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        etcd, apiserver, link = (folder / f"{name}{system.PROGRAM_SUFFIX}" for name in _PROGRAMS)
        for path in (etcd, apiserver):
            if path.exists() and not _is_ours(path):
                raise SetupError(f"{path} is another program, and would be lost. Name a new folder")
        if not link.exists():
            link.unlink(missing_ok=True)  # Its target has gone.
            system.link_program(link, Path(kubectl.program(level.minor)).absolute())
        system.write_launcher(etcd, _MARK, _MODULE, ["etcd"])
        system.write_launcher(apiserver, _MARK, _MODULE, ["apiserver", *own])
    except OSError as error:
        raise SetupError(f"cannot write {error.filename}: {error.strerror}. Name another folder") from None
    print(folder)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(_LONGEST_LAUNCHER)
