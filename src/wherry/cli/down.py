"""`wherry down` and `wherry reset`: stop the cluster, and delete it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, confirm, data_directory
from wherry.cluster.errors import SetupError

if TYPE_CHECKING:
    from wherry.cluster.directory import DataDirectory
    from wherry.cluster.settings import Settings


def register(commands: Commands) -> None:
    command(commands, "down", "stop the cluster and its containers, and keep its state", down)
    parser = command(commands, "reset", "stop the cluster and delete its state", reset)
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument("--volumes", action="store_true", help="delete its volumes too")


@contextmanager
def _stopped(directory: "DataDirectory", settings: "Settings | None") -> Iterator[None]:
    import asyncio

    from wherry.node.runtimes.base import RuntimeFailure

    try:
        with directory.locked(wait=directory.is_running(request_stop=True)):
            if settings and settings.runtime == "containerd":
                from wherry.cluster.real.teardown import remove_all

                asyncio.run(remove_all(settings, directory))
            yield
    except RuntimeFailure as error:
        raise SetupError(str(error)) from None
    except OSError as error:
        raise directory.unusable(error) from None


def down(options: Options) -> None:
    directory = data_directory(options)
    with _stopped(directory, directory.existing_settings()):
        print(f"The cluster has stopped. Its state stays in {directory}.")


def reset(options: Options) -> None:
    directory = data_directory(options)
    settings = directory.settings()
    if not directory.record.exists():
        print(f"There is no cluster in {directory}.")
        return
    objects = "" if settings and settings.store else "objects, "  # Those in etcd stay.
    doomed = f"{objects}keys and images" + ", and its volumes" * options.volumes
    confirm(options, f"This deletes the cluster in {directory}: its {doomed}.", "nothing was deleted")
    with _stopped(directory, settings):
        directory.wipe(volumes=options.volumes)
    print("The cluster is deleted." + f" Its volumes stay in {directory.volumes}." * directory.volumes.exists())
