"""The process that runs a cluster: in the foreground, or detached from whoever started it."""

import asyncio
import gc
import logging
import logging.handlers
import os
import resource
import socket
import sys
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, TextIO

from wherry.api.errors import ApiError
from wherry.assembly.process import new_loop
from wherry.config.errors import SetupError
from wherry.daemon.control import RestartRequested
from wherry.datadir.directory import DataDirectory
from wherry.kubelet.container.runtime import RuntimeFailure, progress
from wherry.pki.keyring import KeyringError
from wherry.store import heap
from wherry.store.journals import JournalError

log = logging.getLogger("wherry")
_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_READY, _PROGRESS = "\0", "\1"
_RESTART_LOCK = "WHERRY_RESTART_LOCK"  # Names a descriptor on which `wherry restart` waits.
_MOST_FILES = 2**20
_LOG_BYTES = 10 * 2**20


def _inherited_restart_lock() -> ExitStack:
    """Return what releases the lock that the last wherry in this process has left, if there was one."""
    held = ExitStack()
    if descriptor := os.environ.pop(_RESTART_LOCK, ""):
        os.set_inheritable(int(descriptor), False)
        held.callback(os.close, int(descriptor))
    return held


class Foreground:
    def __init__(self, welcome: str) -> None:
        self._welcome, self._restart_lock = welcome, _inherited_restart_lock()
        logging.basicConfig(level=logging.INFO, format=_FORMAT)

    def ready(self) -> None:
        print(self._welcome, flush=True)
        self._restart_lock.close()
        if address := os.environ.get("NOTIFY_SOCKET"):  # systemd waits for this.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)

    def failed(self, why: str) -> None:
        raise SetupError(why)


class Detached:
    """Tells the process that started it how the start went, and everything else to the log."""

    def __init__(self, directory: DataDirectory, starter: TextIO) -> None:
        self._starter, self._restart_lock = starter, _inherited_restart_lock()
        os.setsid()
        output = os.open(directory.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (os.dup(output), 2)):
            os.dup2(source, target)
            os.close(source)
        handler = logging.handlers.RotatingFileHandler(directory.log, maxBytes=_LOG_BYTES, backupCount=1)
        logging.basicConfig(level=logging.INFO, format=_FORMAT, handlers=[handler])
        progress.addFilter(self._pass_on)

    def ready(self) -> None:
        log.info("ready")
        self._tell(_READY)
        self._restart_lock.close()

    def failed(self, why: str) -> None:
        log.error("%s", why)
        self._tell(why)

    def _pass_on(self, record: logging.LogRecord) -> bool:
        if not self._starter.closed:
            with suppress(BrokenPipeError):
                print(_PROGRESS + record.getMessage(), file=self._starter, flush=True)
        return True

    def _tell(self, news: str) -> None:
        if not self._starter.closed:
            try:
                with self._starter:
                    self._starter.write(news)
            except BrokenPipeError:
                log.info("whoever started this cluster no longer waits for it")


def detached(directory: DataDirectory, welcome: str) -> Detached | int:
    """Fork, and return in both processes. The first gets the exit status, once the new one is ready."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        os.close(reading)
        return Detached(directory, os.fdopen(writing, "w"))
    os.close(writing)
    news = ""
    with os.fdopen(reading) as pipe:
        for line in pipe:
            if line.startswith(_PROGRESS):
                print(line.removeprefix(_PROGRESS), end="", flush=True)
            else:
                news += line
    if news != _READY:
        os.waitpid(child, 0)
        raise SetupError(news or f"the cluster stopped before it was ready. See {directory.log}")
    print(welcome)
    return 0


def _replace_self(process: Foreground | Detached, request: RestartRequested) -> NoReturn:
    """Run `wherry up` in place of this program, so that a terminal or a supervisor keeps its process."""
    log.info("restarting")
    command = [sys.executable, "-P", "-m", "wherry", "up", "--data-dir", str(request.directory)]
    if isinstance(process, Detached):
        command.append("--detach")
    os.set_inheritable(request.lock, True)
    os.execve(sys.executable, command, os.environ | {_RESTART_LOCK: str(request.lock)})


def run_cluster(process: Foreground | Detached, serving: Coroutine[Any, Any, None]) -> int:
    sys.setswitchinterval(0.0005)  # Or the journal's thread waits long for its turn behind a busy loop.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # Each watch and each node port takes one. macOS has a lower limit, unnamed.
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _MOST_FILES), most_files))
    heap.share_among_threads()
    gc.set_threshold(20_000, 20, 20)  # Objects hold no cycles, so a search finds little, and is best made seldom.
    gc.freeze()  # What has been imported stays, and need not be searched for cycles again and again.
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(serving)
    except RestartRequested as request:
        _replace_self(process, request)
    except (SetupError, ApiError, JournalError, KeyringError, RuntimeFailure) as error:
        process.failed(str(error))
    except OSError as error:
        if not error.filename:
            raise
        process.failed(f"cannot use {error.filename}: {error.strerror}. Check its permissions, and the free space")
    else:
        return 0
    return 1
