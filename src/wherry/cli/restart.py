"""`wherry restart`: start wherry anew, and leave its containers running."""

import argparse
from typing import TYPE_CHECKING

from wherry.cli import detaching, service, up
from wherry.cli.parsing import Commands, Options, command, own_directory
from wherry.cli.settings import LEVEL, add_settings, given_settings
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.config.settings import Settings
    from wherry.datadir.directory import DataDirectory


def register(commands: Commands) -> None:
    parser = command(commands, "restart", "start wherry anew, as after an upgrade, and leave containers running", run)
    add_settings(parser, LEVEL)


def run(options: Options) -> int:
    from wherry.daemon import planning
    from wherry.daemon.control import restart

    directory = own_directory(options)
    settings = directory.existing_settings()
    flags = given_settings(options)
    plan = planning.plan(settings, None, flags)  # Settings that the next start would refuse must not stop this one.
    if settings.runtime == "containerd":
        _check_sites_stay_up(directory)
    if flags:
        _change_level(directory, settings, plan.settings)
    try:
        if restart(directory):
            print("wherry has restarted.")
            return 0
    except OSError as error:
        raise directory.unusable(error) from None
    if service.start_unit(directory):
        print("wherry has started, under systemd.")
        return 0
    if detaching.must_start_anew():
        return detaching.start_anew(["up", "--detach", "--data-dir", str(directory)])
    return up.run(argparse.Namespace(**vars(options), detach=True, apply=[], config=None, yes=False))


def _check_sites_stay_up(directory: "DataDirectory") -> None:
    """Refuse to replace a wherry that serves Ingresses by itself with one that has no proxy for them."""
    from wherry.localnodes import proxy, teardown

    for error in proxy.missing_program():
        if directory.is_running() and proxy.has_sites(teardown.tag_of(directory)):
            raise SetupError(f"{error.problem}, so wherry goes on as it is. {error.remedy}, and restart again")


def _change_level(directory: "DataDirectory", earlier: "Settings", wanted: "Settings") -> None:
    import asyncio

    from wherry.datadir import storage, upgrading

    if earlier.joined:
        raise SetupError(f"a node takes its version and its gates from its cluster. Run this on {earlier.joined}")
    with storage.plain_errors():
        backup = asyncio.run(upgrading.change_level(directory, earlier, wanted.level()))
    if backup:
        print(f"The cluster is raised to Kubernetes {wanted.level().version}. The backup from before is {backup}.")
