"""`wherry kubeconfig`: print the administrator's kubeconfig."""

from pathlib import Path

from wherry.cli.parsing import Commands, Options, command, data_directory, invocation
from wherry.config.errors import SetupError


def register(commands: Commands) -> None:
    parser = command(commands, "kubeconfig", "print the administrator's kubeconfig", run)
    parser.add_argument("--path", action="store_true", help="print where it is instead")


def location(options: Options) -> Path:
    directory = data_directory(options)
    directory.existing_settings()
    if not directory.kubeconfig.exists():
        raise SetupError(f"the cluster in {directory} is not ready. Start it with `{invocation(options, 'up')}`")
    return directory.kubeconfig


def run(options: Options) -> None:
    path = location(options)
    print(path if options.path else path.read_text().rstrip())
