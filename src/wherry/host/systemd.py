"""Makes and ends transient units of systemd. Everything here blocks, and raises OSError."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from wherry.frozen import replace
from wherry.host.dbus import Interface
from wherry.host.facts import first_line, text_of

INFINITY = 2**64 - 1
Properties = Mapping[str, bool | int | str | list[int]]
_MANAGER = Interface("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
_PAUSE_SECONDS = 0.005
_TRIES = 6000


def _encoded(properties: Properties) -> Iterator[object]:
    yield len(properties)
    for name, value in properties.items():
        if isinstance(value, list):
            yield from (name, "au", len(value), *value)
        elif isinstance(value, bool):
            yield from (name, "b", int(value))
        else:
            yield from (name, "t" if isinstance(value, int) else "s", value)


def _wait_until(is_done: Callable[[], bool], unit: str) -> None:
    """Wait for a job's effect, since systemd answers as soon as it has queued the job."""
    for _ in range(_TRIES):
        if is_done():
            return
        threading.Event().wait(_PAUSE_SECONDS)
    raise TimeoutError(f"systemd has not finished with {unit}")


def start_unit(unit: str, properties: Properties, until: Callable[[], bool]) -> None:
    _MANAGER.call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "replace", *_encoded(properties), 0)
    _wait_until(until, unit)


def change_unit(unit: str, properties: Properties) -> None:
    _MANAGER.call("SetUnitProperties", "sba(sv)", unit, 1, *_encoded(properties))


def attach_to_unit(unit: str, below: str, bus: str) -> None:
    """Move this process to a cgroup below that of a unit, through the manager on that bus."""
    manager = replace(_MANAGER, address=bus, is_awaited=True)  # A user's bus starts only at its first use.
    manager.call("AttachProcessesToUnit", "ssau", unit, below, 1, os.getpid())


def stop_unit(unit: str, until: Callable[[], bool]) -> None:
    _MANAGER.call("StopUnit", "ss", unit, "replace")
    _wait_until(until, unit)


def _is_in_login_session() -> bool:
    is_managed = Path("/run/systemd/system").is_dir() and first_line("/proc/1/comm") == "systemd"
    return is_managed and ":/user.slice/" in text_of("/proc/self/cgroup")


def leave_login_session(name: str) -> None:
    """Move this process, and so all that it starts, into a scope of its own.

    systemd may end whatever is left of a session at a logout, and does end what a desktop's terminal has started.
    """
    if _is_in_login_session():
        properties: Properties = {
            "Description": "wherry, a Kubernetes cluster or node",
            "PIDs": [os.getpid()],
            "Delegate": True,  # Or one process that is killed for memory would stop the whole unit.
            "TasksMax": INFINITY,
            "CollectMode": "inactive-or-failed",
        }
        start_unit(f"{name}-{os.getpid()}.scope", properties, until=lambda: not _is_in_login_session())
