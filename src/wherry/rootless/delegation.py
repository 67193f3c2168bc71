"""Asks systemd's user manager for a cgroup in which the user may set limits."""

import os
from pathlib import Path

from wherry.host import facts, processes, systemd
from wherry.kubelet.runtimes.preflight import PreflightError

CGROUPS = Path("/sys/fs/cgroup")
_LEAF = "wherry"  # A cgroup that hands controllers down may hold no process itself.
_NEEDED = ("cpu", "memory", "pids")
_DROP_IN = "/etc/systemd/system/user@.service.d"


def _runtime_folder() -> str:
    """Return where the user manager has its sockets. After `su` or `sudo -u`, no variable names the right folder."""
    return f"/run/user/{os.geteuid()}"


def _bus() -> str:
    return f"unix:path={_runtime_folder()}/bus"


def obstacle() -> PreflightError | None:
    """Return what keeps the user from having a delegated cgroup, if anything does."""
    uid = os.geteuid()
    if not (CGROUPS / "cgroup.controllers").exists():
        return PreflightError(
            "this machine has cgroup v1, which cannot be delegated to a user",
            "Boot with systemd.unified_cgroup_hierarchy=1",
        )
    manager = CGROUPS / f"user.slice/user-{uid}.slice/user@{uid}.service"
    if not manager.exists() or not all(map(processes.find_program, ("systemd-run", "busctl"))):
        return PreflightError(
            "systemd runs no manager for this user, which would delegate a cgroup",
            f"On a machine with systemd, run `sudo loginctl enable-linger {uid}`",
        )
    if not Path(_runtime_folder(), "bus").exists():
        return PreflightError(
            "systemd's user manager has no bus on which to ask for a cgroup",
            f"Install dbus-user-session, and run `sudo systemctl restart user@{uid}`",
        )
    offered = facts.text_of(manager / "cgroup.controllers").split()
    if lacking := [name for name in _NEEDED if name not in offered]:
        return PreflightError(
            f"systemd does not delegate the cgroup controller {' or '.join(lacking)} to users",
            f"Run `sudo mkdir -p {_DROP_IN} && printf '[Service]\\nDelegate={' '.join(_NEEDED)}\\n' "
            f"| sudo tee {_DROP_IN}/delegate.conf && sudo systemctl daemon-reload`, and log in again",
        )
    return None


def in_new_scope(unit: str) -> list[str]:
    """Return the start of a command that runs another in a delegated scope, which ends with its last process."""
    properties = ("--property=Delegate=yes", "--property=TasksMax=infinity")
    variables = (f"XDG_RUNTIME_DIR={_runtime_folder()}", f"DBUS_SESSION_BUS_ADDRESS={_bus()}")
    return [
        "env",
        *variables,
        "systemd-run",
        "--user",
        "--scope",
        "--quiet",
        "--collect",
        f"--unit={unit}",
        *properties,
    ]


def move_to_leaf(pid: int) -> Path:
    """Move a new scope's only process into a cgroup below it, and return the scope's folder. Raises OSError."""
    scope = _cgroup_of(pid)
    (scope / _LEAF).mkdir()
    (scope / _LEAF / "cgroup.procs").write_text(str(pid))
    (scope / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _NEEDED))
    return scope


def _cgroup_of(pid: int) -> Path:
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()


def join(holder: int) -> None:
    """Move this process into the cgroup of the scope's first process. Raises OSError.

    Only systemd can take a process out of a login session's cgroup.
    """
    systemd.attach_to_unit(_cgroup_of(holder).parent.name, f"/{_LEAF}", _bus())
