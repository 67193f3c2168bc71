"""Starts the cluster's process in the background, and waits until it reports that it is ready."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from wherry.config.errors import SetupError
from wherry.system import system

READY, OUTPUT, WARNING = "\0", "\1", "\2"  # Each opens a line from the new process. Any other line says why it failed.
RESTART_LOCK = "WHERRY_RESTART_LOCK"  # Names a descriptor on which `wherry restart` waits.
_IS_STARTED_APART = "WHERRY_STARTED_APART"


def must_start_anew() -> bool:
    """Whether a command that is to detach must first run itself again, as this system cannot fork."""
    return not system.CAN_FORK and _IS_STARTED_APART not in os.environ


def start_anew(words: Sequence[str]) -> int:
    """Run a command of wherry's in a process of its own, and return 0 once that is ready."""
    environment = {name: value for name, value in os.environ.items() if name != RESTART_LOCK}
    environment |= {_IS_STARTED_APART: "1", "PYTHONIOENCODING": "utf-8"}
    process = system.start_apart([sys.executable, "-P", "-m", "wherry", *words], environment)
    assert process.stdout
    with process.stdout:
        failure = _relay(line.decode(errors="replace") for line in process.stdout)
    if failure is None:
        return 0
    process.wait()
    raise SetupError(failure.removeprefix("wherry: ") or "the cluster stopped before it was ready. See its log")


def detach(log: os.PathLike[str]) -> TextIO | int:
    """Return a pipe to the starter in the process that goes on, and the exit status in the starter.

    Where this forks, it returns in both.
    """
    sys.stdout.flush()
    if os.environ.pop(_IS_STARTED_APART, None):
        return os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.close(reading)
        os.setsid()
        return os.fdopen(writing, "w")
    os.close(writing)
    with os.fdopen(reading) as pipe:
        failure = _relay(pipe)
    if failure is None:
        return 0
    os.waitpid(child, 0)
    raise SetupError(failure or f"the cluster stopped before it was ready. See {log}")


def _relay(lines: Iterable[str]) -> str | None:
    """Print what the new process says. Returns None once it is ready, and otherwise why it failed."""
    failure = []
    for line in (each.rstrip("\r\n") for each in lines):
        if line == READY:
            return None
        if line.startswith(OUTPUT):
            print(line.removeprefix(OUTPUT), flush=True)
        elif line.startswith(WARNING):
            print(f"Warning: {line.removeprefix(WARNING)}", file=sys.stderr, flush=True)
        else:
            failure.append(line)
    return "\n".join(failure)
