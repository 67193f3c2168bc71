"""The process that runs a cluster: in the foreground, or detached from whoever started it."""

import asyncio
import gc
import logging
import logging.handlers
import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from wherry import heap
from wherry.api.errors import ApiError
from wherry.assembly.process import new_loop
from wherry.assembly.watchdog import notify
from wherry.cli.detaching import OUTPUT, READY, RESTART_LOCK, WARNING, detach
from wherry.config.errors import SetupError
from wherry.daemon.control import RestartRequested
from wherry.datadir.directory import DataDirectory
from wherry.datadir.logs import MOST_BYTES
from wherry.kubelet.container.runtime import RuntimeFailure, progress
from wherry.pki.keyring import KeyringError
from wherry.store.journals import JournalError
from wherry.system import system

if TYPE_CHECKING:
    from wherry.rootless.host_network import HostNetwork

log = logging.getLogger("wherry")
_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


def _inherited_restart_lock() -> ExitStack:
    """Return what releases the lock that the last wherry in this process has left, if there was one."""
    held = ExitStack()
    if descriptor := os.environ.pop(RESTART_LOCK, ""):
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
        notify(b"READY=1")  # systemd waits for this.

    def failed(self, why: str) -> None:
        raise SetupError(why)


def _redirect(path: str, flags: int, *descriptors: int) -> None:
    opened = os.open(path, flags, 0o600)
    for descriptor in descriptors:
        os.dup2(opened, descriptor)
    os.close(opened)


class _LogFile(logging.handlers.RotatingFileHandler):
    """Takes the process's own output along to each new file, where it would otherwise fill a deleted one."""

    def __init__(self, path: Path) -> None:
        self._stray_output = str(path) if system.CAN_RENAME_OPEN_FILES else f"{path}.stderr"
        self._catch_stray_output()
        super().__init__(path, maxBytes=MOST_BYTES, backupCount=1, encoding="utf-8")

    def _catch_stray_output(self) -> None:
        _redirect(self._stray_output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 1, 2)

    def rotate(self, source: str, dest: str) -> None:
        super().rotate(source, dest)
        self._catch_stray_output()


class Detached(logging.Handler):
    """Tells the process that started it how the start goes, with any warnings, and everything else to the log."""

    def __init__(self, directory: DataDirectory, starter: TextIO, welcome: str) -> None:
        super().__init__()
        self._starter, self._welcome, self._restart_lock = starter, welcome, _inherited_restart_lock()
        _redirect(os.devnull, os.O_RDONLY, 0)
        file = _LogFile(directory.log)
        logging.basicConfig(level=logging.INFO, format=_FORMAT, handlers=[file, self])

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == progress.name:
            self._tell(OUTPUT, record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._tell(WARNING, record.getMessage())

    def ready(self) -> None:
        log.info("ready")
        self._tell(OUTPUT, self._welcome)
        self._tell_last(READY)
        self._restart_lock.close()

    def failed(self, why: str) -> None:
        self._tell_last(why)
        log.error("%s", why)

    def _tell(self, kind: str, text: str) -> None:
        if not self._starter.closed:
            with suppress(OSError):  # Whoever started this cluster no longer waits for it.
                self._starter.writelines(f"{kind}{line}\n" for line in text.splitlines())
                self._starter.flush()

    def _tell_last(self, text: str) -> None:
        self._tell("", text)
        with suppress(OSError):
            self._starter.close()


def detached(directory: DataDirectory, welcome: str) -> Detached | int:
    """Return what reports from the background, or else the exit status in the process that started that."""
    starter = detach(directory.log)
    return starter if isinstance(starter, int) else Detached(directory, starter, welcome)


def _replace_self(process: Foreground | Detached, request: RestartRequested) -> NoReturn:
    """Run `wherry up` in place of this program, so that a terminal or a supervisor keeps its process."""
    log.info("restarting")
    command = [sys.executable, "-P", "-m", "wherry", "up", "--data-dir", str(request.directory)]
    if isinstance(process, Detached):
        command.append("--detach")
    os.set_inheritable(request.lock, True)
    system.run_instead(sys.executable, command, os.environ | {RESTART_LOCK: str(request.lock)})


def run_cluster(
    process: Foreground | Detached, serving: Coroutine[Any, Any, None], host: "HostNetwork | None" = None
) -> int:
    sys.setswitchinterval(0.0005)  # Or the journal's thread waits long for its turn behind a busy loop.
    system.raise_file_limit()  # Each watch and each node port takes a descriptor.
    heap.share_among_threads()
    gc.freeze()  # What has been imported stays, and need not be searched for cycles again and again.
    try:
        with asyncio.Runner(loop_factory=host.new_loop if host else new_loop) as runner:
            runner.run(serving)
    except RestartRequested as request:
        if host:  # The new wherry needs the host's network, which it gets from the thread that starts it.
            host.call(partial(_replace_self, process, request))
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


def run_without_root(
    process: Foreground | Detached,
    directory: DataDirectory,
    serve: Callable[["HostNetwork"], Coroutine[Any, Any, None]],
    *,
    is_new: bool,
) -> int:
    """`run_cluster` in the cluster's namespaces. After a failure these stay only if containers run in them."""
    from wherry.localnodes.teardown import has_containers
    from wherry.rootless import access

    try:
        host = access.enter_to_run(directory)
    except SetupError as error:
        if is_new:
            directory.forget()
        process.failed(str(error))
        return 1
    status = 1
    try:
        status = run_cluster(process, serve(host), host)
    finally:
        if status and not has_containers(directory):
            access.end(directory)
    return status
