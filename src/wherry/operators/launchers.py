"""Starts launchers, and keeps a few for the next cluster, so that Python's imports are paid for once."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from wherry.operators import environment
from wherry.operators.inside.channel import Channel

_MOST_SPARE = 4
# An interpreter, or a library as it is imported, reads these. Every other variable can be set after the fork.
_READ_EARLY = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "SSL_", "OPENSSL_", "AIOHTTP_", "DASK_", "HOME")
# It finds this copy of wherry, and nothing else that is installed beside it.
_BOOTSTRAP = """
import sys
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, 10):
    sys.exit("wherry runs operators on Python 3.10 and later")
sys.modules["wherry"] = type(sys)("wherry")
sys.modules["wherry"].__path__ = [sys.argv[1]]
from wherry.operators.inside.launcher import main
main(int(sys.argv[2]), sys.argv[3], sys.argv[4] == "python")
"""


class Launcher:
    """The test's end of a launcher. Its folder is constant, as libraries note the kubeconfig's path on import."""

    def __init__(self, python: Sequence[str], early: Mapping[str, str], key: object) -> None:
        self.key = key
        self.folder = Path(tempfile.mkdtemp(prefix="wherry-"))
        self.imports: list[str] = []  # What the last run has imported.
        near, far = socket.socketpair()
        interpreter = python or (sys.executable, "-I", "-S")
        arguments = str(Path(__file__).parents[1]), str(far.fileno()), str(self.folder), "python" if python else "other"
        with far, (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [*interpreter, "-c", _BOOTSTRAP, *arguments],
                env={**early, **environment.places(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[far.fileno()],
                start_new_session=True,  # Ctrl-C must not end it before it has ended its operator.
            )
        self.channel, self.pid = Channel(near), self._process.pid
        _all.add(self)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def log(self) -> bytes:
        return (self.folder / "log").read_bytes()

    def close(self) -> None:
        """End the launcher, which kills its operator."""
        _all.discard(self)
        self.channel.close()
        self._process.wait()
        environment.remove(self.folder)

    def disown(self) -> None:
        """Leave the launcher to the process from which this one was forked."""
        self.channel.close()
        self._process.returncode = 0


_all: set[Launcher] = set()
_spare: list[Launcher] = []
_lock = threading.Lock()  # Each `Cluster` has a thread of its own.


def take(python: Sequence[str], variables: Mapping[str, str], cwd: Path) -> Launcher:
    """Return a launcher for the sole use of one operator. Without `python`, it starts other programs."""
    early = {name: value for name, value in variables.items() if python and name.startswith(_READ_EARLY)}
    if "PYTHONPATH" in early:
        early["PYTHONPATH"] = os.pathsep.join(str(cwd / each) for each in early["PYTHONPATH"].split(os.pathsep))
    key = tuple(python), early, python and _last_installs(python[0])
    with _lock:
        for launcher in reversed(_spare):
            if launcher.key == key and launcher.is_alive():
                _spare.remove(launcher)
                return launcher
    return Launcher(python, early, key)


def give_back(launcher: Launcher) -> None:
    environment.empty(launcher.folder)
    with _lock:
        _spare.append(launcher)
        oldest = _spare.pop(0) if len(_spare) > _MOST_SPARE else None
    if oldest:
        oldest.close()


def _last_installs(interpreter: str) -> list[int]:
    """Return when an interpreter's packages last changed, after which its launcher's imports are stale."""
    return [folder.stat().st_mtime_ns for folder in Path(interpreter).parents[1].glob("lib/python*/*-packages")]


@atexit.register
def _close_all() -> None:
    for launcher in list(_all):
        launcher.close()


def _disown_all() -> None:
    global _lock
    _lock = threading.Lock()
    for launcher in _all:
        launcher.disown()
    _all.clear()
    _spare.clear()


os.register_at_fork(after_in_child=_disown_all)
