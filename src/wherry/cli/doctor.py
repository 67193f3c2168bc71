"""`wherry doctor`: says whether containers can run on this machine, and how to mend what is in the way."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, data_directory
from wherry.config.errors import SetupError
from wherry.system import system

if TYPE_CHECKING:
    from wherry.config.settings import Settings
    from wherry.datadir.directory import DataDirectory
    from wherry.kubelet.runtimes.preflight import PreflightError


def register(commands: Commands) -> None:
    parser = command(commands, "doctor", "check that containers can run on this machine", run)
    parser.add_argument("--fix", action="store_true", help="install the missing packages (as root)")


def run(options: Options) -> int:
    from wherry.rootless.preflight import preflight_errors

    errors = preflight_errors()
    found = [*errors, *_limitations()] if options.fix and sys.platform == "linux" else []
    if packages := [each.package for each in found if each.package]:
        _install(packages)
        errors = preflight_errors()
    if errors:
        _show("Problem", errors)
        print("Until then, wherry can only simulate pods here.")
        return 1
    if obstacle := _obstacle(data_directory(options)):
        print(f"Problem: {obstacle.rstrip('.')}.\nUntil that is mended, `wherry up` runs no containers here.")
        return 1
    _show("Warning", _limitations())
    print("Containers can run on this machine.")
    return 0


def _show(label: str, errors: "Sequence[PreflightError]") -> None:
    for error in errors:
        print(f"{label}: {error.problem}.\n    Fix: {error.remedy}.")


def _limitations() -> "list[PreflightError]":
    """List what containers would have to do without."""
    from wherry.frozen import replace
    from wherry.kubelet.runtimes import labelling
    from wherry.kubelet.runtimes.preflight import missing_firewall
    from wherry.localnodes import proxy
    from wherry.rootless import preflight

    if not preflight.is_needed():
        return [*missing_firewall(), *proxy.missing_program(), *filter(None, [labelling.obstacle()])]
    found = filter(None, [preflight.limitation()])
    limits = [replace(each, problem=f"pods would run without their limits, as {each.problem}") for each in found]
    return [*limits, *proxy.missing_program()]


def _obstacle(directory: "DataDirectory") -> str:
    """Return what stands in the way of this directory's cluster, on a machine that has all it needs."""
    from wherry.cli import trial
    from wherry.daemon import planning
    from wherry.kubelet.container.runtime import RuntimeFailure
    from wherry.rootless import access

    try:
        access.check_owner(directory)
        settings = planning.plan(directory.settings(), None, {}).settings
        if not directory.is_running():
            _check_addresses(settings, directory)
        failure = trial.failure(_beside(directory.path))
    except (SetupError, RuntimeFailure) as error:
        return str(error)
    except OSError as error:
        return str(directory.unusable(error))
    return failure and f"a trial pod did not run: {failure}"


def _beside(path: Path) -> Path:
    """Return a folder on the path's file system. It is the path itself only if no other will do."""
    if path.is_mount() or (path.exists() and not os.access(path.parent, os.W_OK)):
        return path
    return next(filter(Path.exists, path.parents))


def _check_addresses(settings: "Settings", directory: "DataDirectory") -> None:
    """Check what the trial cannot, since it has a network of its own. Raises SetupError or RuntimeFailure."""
    import asyncio

    from wherry.assembly import listening
    from wherry.datadir.nodes import configured_node_specs
    from wherry.kubelet.layout import Layout
    from wherry.localnodes.single import check_machine
    from wherry.network.node import check_dns_address
    from wherry.rootless import access

    if settings.joined:
        return
    listening.bind(settings).close()
    if settings.runtime != "containerd" or not settings.nodes or access.applies(directory, settings):
        return
    asyncio.run(check_machine(settings, directory, configured_node_specs(settings, directory)[0]))
    for listener in listening.bind_inside(settings):
        listener.close()
    if settings.runs("dns") and not settings.nodes_are_namespaced():
        try:
            check_dns_address(Layout(directory.node).name, settings.addresses().dns)
        except OSError as error:
            raise SetupError(str(error)) from None


def _install(packages: Sequence[str]) -> None:
    from wherry.host.packages import APT, install, package_manager

    if not (manager := package_manager()):
        listed = " ".join(APT.names(packages))
        raise SetupError(f"--fix needs apt, dnf, pacman or zypper. Install what Debian calls: {listed}")
    if not system.is_root():
        raise SetupError(f"--fix needs root. Run `sudo {manager.advice(packages)}`")
    print(f"Installing with {manager.program}: {' '.join(manager.names(packages))}", flush=True)
    try:
        install(manager, packages)
    except OSError as error:
        raise SetupError(f"{error}. Mend what it says above, and run this again") from None
