"""Locks, signals and processes on Linux and macOS."""

import errno
import fcntl
import os
import resource
import shlex
import signal
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

CAN_FORK = sys.platform == "linux"  # macOS's own libraries may crash in a process that has forked.
CAN_REPLACE_PROCESS = True
CAN_RENAME_OPEN_FILES = True
PROGRAM_SUFFIX = ""
_MOST_FILES = 2**20


def is_root() -> bool:
    return os.geteuid() == 0


def prepare_output() -> None:
    """Do nothing, as the locale decides the encoding."""


def raise_file_limit() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (_MOST_FILES, 10_240):  # macOS has a lower limit than the one that it reports.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, wanted), most_files))
            return


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Hold a folder's lock, which a forked process inherits. Raises BlockingIOError if it is held and not `wait`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def on_stop_signal(stop: Callable[[], object], *, also_on_hangup: bool = False) -> None:
    """Have the running loop call `stop` at Ctrl-C and SIGTERM."""
    import asyncio

    for number in (signal.SIGTERM, signal.SIGINT, *([signal.SIGHUP] if also_on_hangup else [])):
        asyncio.get_running_loop().add_signal_handler(number, stop)


@contextmanager
def receiving(pipe: Path, handle: Callable[[bytes], object]) -> Iterator[None]:
    """Have the running loop call `handle` with what other processes `send` to this named pipe."""
    import asyncio

    loop = asyncio.get_running_loop()
    pipe.unlink(missing_ok=True)
    os.mkfifo(pipe, 0o600)
    descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    loop.add_reader(descriptor, lambda: handle(os.read(descriptor, 4096)))
    try:
        yield
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
        pipe.unlink(missing_ok=True)


def send(pipe: Path, request: bytes) -> bool:
    """Send a request, which may be empty, and return whether a process is `receiving`. Raises OSError."""
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENXIO):
            return False
        raise
    try:
        if request:
            os.write(descriptor, request)
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    finally:
        os.close(descriptor)


@contextmanager
def pid_file(path: Path) -> Iterator[int]:
    """Write this process's id, and yield a descriptor that holds the file's lock."""
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(os.getpid(), file=file, flush=True)
        try:
            yield file.fileno()
        finally:
            path.unlink(missing_ok=True)


def outlast_pid_file(path: Path, ask: Callable[[], object]) -> bool:
    """Call `ask`, wait until the file's lock is let go, and return whether its process removed it in good order."""
    with path.open() as file:
        ask()
        fcntl.flock(file, fcntl.LOCK_SH)
        return os.fstat(file.fileno()).st_nlink == 0


def start_apart(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Start a process that outlasts this one and its terminal. Its output and errors come through one pipe."""
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True)


def run_instead(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Run a program in the place of this one. The first argument is its name."""
    os.execve(program, list(arguments), environment)


def write_launcher(path: Path, mark: str, module: str, arguments: Sequence[str]) -> None:
    """Write a program that runs a module of wherry's with these arguments before its own."""
    line = shlex.join((sys.executable, "-P", "-m", module, *arguments))  # With -P, no file can stand in for a module.
    path.write_bytes(f'#!/bin/sh\n{mark}\nexec {line} "$@"\n'.encode(errors="surrogateescape"))
    path.chmod(0o755)


def link_program(path: Path, target: Path) -> None:
    path.symlink_to(target)


def assignment(variable: str, value: str) -> str:
    """Return the line that sets an environment variable in the system's usual shell."""
    return f"export {variable}={shlex.quote(value)}"
