"""The package managers of Linux's distributions, and what each calls the packages that wherry needs."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from wherry.frozen import Frozen

_CNI = "containernetworking-plugins"
_POLICY = Path("/usr/sbin/policy-rc.d")
# It binds only wherry's own installation, so it does no harm if a crash leaves it behind.
_POLICY_SCRIPT = '#!/bin/sh\n[ -z "$WHERRY_IS_INSTALLING" ] || exit 101\n'


class PackageManager(Frozen, kw_only=True):
    program: str
    install: str  # The word that installs.
    unattended: Sequence[Sequence[str]]  # The arguments of each run without questions. The packages follow the last.
    renamed: Mapping[str, str]  # wherry goes by Debian's names, and by `ctr` for the package that has that program.

    def names(self, packages: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.renamed.get(package, package) for package in packages))

    def advice(self, packages: Iterable[str]) -> str:
        """Return the command that a person would type."""
        return " ".join([self.program, self.install, *self.names(packages)])

    def commands(self, packages: Iterable[str]) -> list[list[str]]:
        *earlier, last = ([self.program, *arguments] for arguments in self.unattended)
        return [*earlier, [*last, *self.names(packages)]]


APT = PackageManager(
    program="apt-get",
    install="install",
    unattended=(("-qq", "update"), ("-qq", "install", "--yes", "--no-install-recommends")),
    # The package that has a static tini differs from one release of Debian to the next.
    renamed={"ctr": "containerd", "tini": "catatonit"},
)
_DNF = PackageManager(
    program="dnf",
    install="install",
    unattended=(("install", "--assumeyes", "--setopt=install_weak_deps=False"),),
    renamed={
        "ctr": "containerd",
        "busybox-static": "busybox",
        "iproute2": "iproute",
        "tini": "tini-static",
        "uidmap": "shadow-utils",
    },
)
_PACMAN = PackageManager(
    program="pacman",
    install="-S",
    unattended=(("-S", "--needed", "--noconfirm"),),  # Not -y, since Arch supports no partial upgrade.
    renamed={
        "ctr": "containerd",
        "busybox-static": "busybox",
        _CNI: "cni-plugins",
        "tini": "catatonit",
        "uidmap": "shadow",
    },
)
_ZYPPER = PackageManager(
    program="zypper",
    install="install",
    unattended=(("--non-interactive", "install", "--no-recommends"),),
    renamed={"ctr": "containerd-ctr", _CNI: "cni-plugins", "tini": "catatonit", "uidmap": "shadow"},
)
# A distribution may carry another's manager too, so its own word counts: ID and ID_LIKE in os-release.
_OF_FAMILY = {"debian": APT, "fedora": _DNF, "rhel": _DNF, "arch": _PACMAN, "suse": _ZYPPER}


def package_manager() -> PackageManager | None:
    """Return this machine's package manager, if wherry knows it."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    families = [release.get("ID", ""), *release.get("ID_LIKE", "").split()]
    known = (_OF_FAMILY[family] for family in families if family in _OF_FAMILY)
    return next((manager for manager in known if shutil.which(manager.program)), None)


def install(manager: PackageManager, packages: Iterable[str]) -> None:
    """Install packages without questions, as root. Raises OSError."""
    environment = os.environ | {
        "DEBIAN_FRONTEND": "noninteractive",
        "NEEDRESTART_SUSPEND": "1",
        "WHERRY_IS_INSTALLING": "1",
    }
    with _no_services() if manager is APT else nullcontext():
        for each in manager.commands(packages):
            if subprocess.run(each, env=environment, check=False).returncode:
                raise OSError(f"{manager.program} failed")


@contextmanager
def _no_services() -> Iterator[None]:
    """Keep Debian from starting a service as it installs it. An administrator's own policy stays."""
    if _POLICY.exists():
        yield
        return
    _POLICY.write_text(_POLICY_SCRIPT)
    try:
        _POLICY.chmod(0o755)
        yield
    finally:
        _POLICY.unlink()
