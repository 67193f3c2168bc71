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
from contextlib import suppress
from typing import Any, TextIO

from wherry.api.errors import ApiError
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.loop import new_loop
from wherry.node.runtimes.base import RuntimeFailure
from wherry.pki.keyring import KeyringError
from wherry.store import heap
from wherry.store.journals import JournalError

log = logging.getLogger("wherry")
_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_READY = "\0"
_MOST_FILES = 2**20
_LOG_BYTES = 10 * 2**20


class Foreground:
    def __init__(self, welcome: str) -> None:
        self._welcome = welcome
        logging.basicConfig(level=logging.INFO, format=_FORMAT)

    def ready(self) -> None:
        print(self._welcome, flush=True)
        if address := os.environ.get("NOTIFY_SOCKET"):  # systemd waits for this.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)

    def failed(self, why: str) -> None:
        raise SetupError(why)


class Detached:
    """Tells the process that started it how the start went, and everything else to the log."""

    def __init__(self, directory: DataDirectory, starter: TextIO) -> None:
        self._starter = starter
        os.setsid()
        output = os.open(directory.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (os.dup(output), 2)):
            os.dup2(source, target)
            os.close(source)
        handler = logging.handlers.RotatingFileHandler(directory.log, maxBytes=_LOG_BYTES, backupCount=1)
        logging.basicConfig(level=logging.INFO, format=_FORMAT, handlers=[handler])

    def ready(self) -> None:
        log.info("ready")
        self._tell(_READY)

    def failed(self, why: str) -> None:
        log.error("%s", why)
        self._tell(why)

    def _tell(self, news: str) -> None:
        if not self._starter.closed:
            try:
                with self._starter:
                    self._starter.write(news)
            except BrokenPipeError:
                log.info("whoever started this cluster no longer waits for it")


def detached(directory: DataDirectory, welcome: str) -> Detached | int:
    """Returns twice: in a new process, and then with the exit status in this one, once the new one is ready."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        os.close(reading)
        return Detached(directory, os.fdopen(writing, "w"))
    os.close(writing)
    with os.fdopen(reading) as pipe:
        news = pipe.read()
    if news != _READY:
        os.waitpid(child, 0)
        raise SetupError(news or f"the cluster stopped before it was ready. See {directory.log}")
    print(welcome)
    return 0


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
    except (SetupError, ApiError, JournalError, KeyringError, RuntimeFailure) as error:
        process.failed(str(error))
    except OSError as error:
        if not error.filename:
            raise
        process.failed(f"cannot use {error.filename}: {error.strerror}. Check its permissions, and the free space")
    else:
        return 0
    return 1
