"""Starts, replaces and ends HAProxy's processes, which outlive the wherry that started them.

wherry holds the listening sockets, and each process inherits them. So a new process accepts beside the old one, which
then finishes what it has and exits, and no connection is refused or lost in between.
"""

import asyncio
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from wherry.addons.proxy.haproxy.files import ADMIN_SOCKET, FOLDER, JAIL, MAIN
from wherry.host import processes

PROGRAM = "haproxy"
_PID_FILE = "haproxy.pid"
_MOST_DRAINING = 32  # A WebSocket can keep a replaced process alive for days.
_START_SECONDS = 60
_COMMAND_SECONDS = 10
_COMMANDS_A_LINE = 50  # A line must fit one of HAProxy's buffers.
_ALERT = re.compile(r"^\[ALERT\].*?: (?:config : )?(?:parsing \[.*?\] ?: )?(.*)", re.MULTILINE)


class Refused(Exception):
    """HAProxy does not accept a configuration. The message is its own."""


class Haproxy:
    """The processes that run in one folder, which only their user can enter."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pid: int | None = None  # Of the one that accepts, if this object has started it.
        self._pids = sorted(processes.processes_with("-C", str(folder)))  # The oldest first.

    def make_folder(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (self.folder / JAIL).mkdir(exist_ok=True)
        (self.folder / JAIL).chmod(0o755)

    async def check(self, files: Mapping[str, bytes], descriptors: Collection[int]) -> None:
        """Raise what `replace` would, and change nothing that a request meets."""
        await asyncio.to_thread(self._run, files, descriptors, "-c")

    async def replace(self, files: Mapping[str, bytes], descriptors: Collection[int]) -> int:
        """Start a process, let the others finish, and return its ID. Raises Refused or OSError."""
        await asyncio.to_thread(self._run, files, descriptors, "-D", "-p", _PID_FILE)
        self.retire()
        self.pid = int((self.folder / _PID_FILE).read_text())
        self._pids.append(self.pid)
        return self.pid

    def retire(self) -> None:
        """Have every process stop accepting, and exit once its connections have ended."""
        self._pids = list(filter(self._is_ours, self._pids))
        for place, pid in enumerate(reversed(self._pids)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1 if place < _MOST_DRAINING else signal.SIGTERM)
        self.pid = None

    async def end(self) -> None:
        """End every process at once, and remove the folder."""
        for pid in filter(self._is_ours, self._pids):
            await processes.end(pid, 1)
        self.pid = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def _is_ours(self, pid: int) -> bool:
        """Tell whether a process is still the one that had this ID."""
        with suppress(OSError):
            return bytes(self.folder) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        return False

    def _run(self, files: Mapping[str, bytes], descriptors: Collection[int], *flags: str) -> None:
        if not (program := processes.find_program(PROGRAM)):
            raise OSError("HAProxy is not installed. Run `wherry doctor --fix`")
        shutil.rmtree(self.folder / FOLDER, ignore_errors=True)  # A process reads its files only as it starts.
        (self.folder / FOLDER).mkdir()
        for path, content in files.items():
            (self.folder / path).write_bytes(content)
        command = [program, "-C", str(self.folder), "-f", MAIN, *flags]
        try:
            outcome = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=list(descriptors),
                env={},
                timeout=_START_SECONDS,
                start_new_session=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"HAProxy did not start within {_START_SECONDS} seconds") from None
        if outcome.returncode:
            alerts = _ALERT.findall(outcome.stderr.decode(errors="replace"))
            raise Refused(alerts[0] if alerts else f"it exited with {outcome.returncode}")

    async def command(self, commands: Iterable[str], expected: Collection[str]) -> None:
        """Send commands to the process that accepts. Raises OSError if it says anything that is not `expected`."""
        commands = list(commands)
        for first in range(0, len(commands), _COMMANDS_A_LINE):
            said = (await self.ask(";".join(commands[first : first + _COMMANDS_A_LINE]))).splitlines()
            if surprise := next((line for line in said if line and line not in expected), None):
                raise OSError(f"HAProxy said: {surprise}")

    async def ask(self, line: str, seconds: float = _COMMAND_SECONDS) -> str:
        """Return what the process that accepts replies to one line. Raises OSError."""
        from wherry.wire.grpc import short_path

        async with asyncio.timeout(seconds):
            with short_path(self.folder / ADMIN_SOCKET) as path:
                reader, writer = await asyncio.open_unix_connection(path)
            with closing(writer):
                writer.write(line.encode() + b"\n")
                return (await reader.read()).decode(errors="replace")
