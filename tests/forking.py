"""Runs Python programs in forks of a process that has wherry imported already.

Imports are most of what a short run costs. The tests with containers start it for real.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])
WITHOUT_UNUSED_PLUGINS = ("-pno:anyio", "-pno:cacheprovider", "-pno:hypothesispytest")


def run(*arguments, env=None, cwd=None, input="", timeout=300):
    """As `subprocess.run` of `python`, with the output captured as text. The first argument is `-m`, `-c` or a file."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input)
        process = _start(arguments, env, cwd, streams)
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(arguments, process.exitcode, streams[1].read_text(), streams[2].read_text())


class Popen:
    """As `subprocess.Popen` of `sys.executable`, for a server: its output is a pipe, and its errors go to a file."""

    def __init__(self, command, stdout, stderr=None, env=None):
        assert (command[0], stdout) == (sys.executable, subprocess.PIPE)
        reader, writer = _CONTEXT.Pipe(duplex=False)
        errors = Path(stderr.name if stderr else os.devnull)
        with reader, writer:
            self._process = _start(command[1:], env, None, [Path(os.devnull), writer, errors])
            self.stdout = os.fdopen(os.dup(reader.fileno()), "rb")
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.communicate()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):  # The fork server reaps a process before it reports its end.
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def communicate(self):
        with self.stdout:
            self.stdout.read()
        self._process.join()


def run_pytest(*arguments, **options):
    """pytest would warn that it cannot rewrite wherry's assertions, since the fork has wherry imported."""
    quiet = ("-W", "ignore::pytest.PytestAssertRewriteWarning")
    return run("-m", "pytest", *quiet, *WITHOUT_UNUSED_PLUGINS, *arguments, **options)


def _start(arguments, variables, folder, streams):
    setting = dict(variables or os.environ), folder or Path.cwd(), streams
    process = _CONTEXT.Process(target=_main, args=(list(map(str, arguments)), *setting))
    process.start()
    return process


def _main(arguments, variables, folder, streams):
    for descriptor, stream in enumerate(streams):
        source = os.open(stream, os.O_RDWR | os.O_CREAT | os.O_APPEND) if isinstance(stream, Path) else stream.fileno()
        os.dup2(source, descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - It lasts as long as the process.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    tempfile.tempdir = None
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
