"""`wherry backup`: save a cluster in one file, and bring it back."""

from pathlib import Path

from wherry.cli.parsing import Commands, Options, add_data_dir, command, confirm, data_directory, invocation
from wherry.cluster.errors import SetupError


def register(commands: Commands) -> None:
    parser = commands.add_parser("backup", help="save the cluster in one file, or bring it back")
    add_data_dir(parser)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    summary = "save the objects, keys and settings, also while the cluster runs"
    command(actions, "create", summary, create).add_argument("file", type=Path, metavar="FILE")
    restoring = command(actions, "restore", "put a backup in the place of the cluster's state", restore)
    restoring.add_argument("file", type=Path, metavar="FILE")
    restoring.add_argument("--yes", action="store_true", help="do not ask")


def create(options: Options) -> None:
    import asyncio

    from wherry.cluster.data import archive, backups
    from wherry.cluster.data.storage import of_a_server, plain_errors

    directory = data_directory(options)
    settings, file = of_a_server(directory), options.file.resolve()
    if file.is_relative_to(directory.path) and not file.is_relative_to(directory.backups):
        raise SetupError(f"{file} lies among the cluster's own files. Name a file elsewhere")
    if file.exists() and not file.is_file():
        raise SetupError(f"{file} is not a plain file. Name the file to write")
    with plain_errors():
        count = asyncio.run(backups.create(directory, settings, file))
    print(f"Saved {count} objects in {options.file}. {archive.NOTICE}")


def restore(options: Options) -> None:
    from wherry.cluster.data import restoring
    from wherry.cluster.data.storage import plain_errors

    directory, file = data_directory(options), options.file.resolve()
    backup = restoring.verified(file, directory)
    if not directory.record.exists():
        directory.settings()  # Refuses a directory of someone else's.
    if directory.is_running():
        raise SetupError(f"the cluster in {directory} is running. Stop it with `{invocation(options, 'down')}`")
    taken = f"{backup.label.taken:%Y-%m-%d %H:%M} UTC"
    if directory.record.exists():
        confirm(options, f"This takes the cluster in {directory} back to {taken}.", "nothing was replaced")
    directory.create()
    with plain_errors(), directory.locked():
        aside = restoring.restore(directory, backup, file)
    print(f"Restored {len(backup.snapshot.records)} objects as of {taken}, into SQLite. Volumes are not in a backup.")
    print(f"The earlier state is in {aside}.\n" * bool(aside) + f"  Start it:  {invocation(options, 'up')}")
