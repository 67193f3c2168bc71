import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests import forking
from tests.durability.contents import fill
from tools.robustness.rig import started
from tools.robustness.servers import Server
from wherry.cli import main


class Commands:
    """Those that start no server, run in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, directory, words):
        return main([*map(str, words), "--data-dir", str(directory)]), self._capsys.readouterr()

    def __call__(self, directory, *words):
        status, output = self._run(directory, words)
        assert status == 0, output.err
        return output.out

    def refused(self, directory, *words):
        status, output = self._run(directory, words)
        assert status == 1
        return output.err


@pytest.fixture
def wherry(capsys):
    return Commands(capsys)


@pytest.fixture
def start():
    """Starts a server that is killed after the test."""
    with ExitStack() as stack:

        def start(directory, *flags, within=()):
            server = Server(directory, *flags, within=within, popen=subprocess.Popen if within else forking.Popen)
            stack.enter_context(started(server))
            return server

        yield start


@pytest.fixture(scope="session")
def _filled(tmp_path_factory):
    with started(server := Server(tmp_path_factory.mktemp("filled") / "data", popen=forking.Popen)):
        fill(server.api, "ours")
        server.stop(signal.SIGTERM)
    return server.directory


@pytest.fixture
def stopped(_filled, tmp_path):
    """The data directory of a cluster on SQLite that has objects of many kinds."""
    return shutil.copytree(_filled, tmp_path / "data")
