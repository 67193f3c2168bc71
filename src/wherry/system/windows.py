"""Locks, signals and processes on Windows. `posix.py` says what each function does."""

import hashlib
import io
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

assert sys.platform == "win32"

CAN_FORK = False
CAN_REPLACE_PROCESS = False
CAN_RENAME_OPEN_FILES = False
PROGRAM_SUFFIX = ".exe"


def is_root() -> bool:
    return False


def prepare_output() -> None:
    """Write UTF-8 to a pipe too. Its usual code page lacks characters that wherry prints."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")


def raise_file_limit() -> None:
    """Do nothing, as sockets count towards no such limit here."""


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    import filelock

    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=wait)
    except filelock.Timeout:
        raise BlockingIOError from None
    with held:
        yield


def on_stop_signal(stop: Callable[[], object], *, also_on_hangup: bool = False) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))


def _address_of(pipe: Path) -> str:
    """Windows keeps named pipes apart from files. By default only their owner and administrators may write to them."""
    return rf"\\.\pipe\wherry-{hashlib.sha256(os.fsencode(os.path.normcase(pipe))).hexdigest()}"


@contextmanager
def receiving(pipe: Path, handle: Callable[[bytes], object]) -> Iterator[None]:
    import asyncio
    from multiprocessing.connection import Listener

    loop, closing = asyncio.get_running_loop(), threading.Event()

    def serve() -> None:
        while not closing.is_set():
            with suppress(EOFError, OSError), listener.accept() as connection:
                if request := connection.recv_bytes(4096):
                    loop.call_soon_threadsafe(handle, request)

    with Listener(_address_of(pipe)) as listener:
        thread = threading.Thread(target=serve, name="wherry: requests", daemon=True)
        thread.start()
        try:
            yield
        finally:
            closing.set()
            send(pipe, b"")  # Nothing else ends its wait for a caller.
            thread.join()


def send(pipe: Path, request: bytes) -> bool:
    from multiprocessing.connection import Client

    try:
        with Client(_address_of(pipe)) as connection:
            connection.send_bytes(request)
    except (FileNotFoundError, BrokenPipeError):
        return False
    return True


@contextmanager
def pid_file(path: Path) -> Iterator[int]:
    path.write_text(f"{os.getpid()}\n")
    try:
        yield -1  # The lock is only for a process that replaces itself.
    finally:
        path.unlink(missing_ok=True)


def start_apart(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        creationflags=subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
    )


def run_instead(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the program too, and is its to handle.
    sys.exit(subprocess.run([program, *arguments[1:]], env=environment, check=False).returncode)


def write_launcher(path: Path, mark: str, module: str, arguments: Sequence[str]) -> None:
    """Write a real executable. A caller that kills a batch file would leave Python running."""
    from distlib.scripts import ScriptMaker

    maker = ScriptMaker(None, str(path.parent))
    maker.executable, maker.variants, maker.clobber = sys.executable, {""}, True
    script = f"{mark}\nimport runpy, sys\nsys.argv[1:1] = {list(arguments)!r}\nrunpy.run_module({module!r})\n"
    maker.script_template = script.replace("%", "%%")
    maker.make(f"{path.stem} = {module}:main")


def link_program(path: Path, target: Path) -> None:
    shutil.copy(target, path)  # A symbolic link needs a privilege that users lack.


def assignment(variable: str, value: str) -> str:
    quoted = value.replace("'", "''")
    return f"$env:{variable} = '{quoted}'"
