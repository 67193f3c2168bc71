import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests import forking
from tests.browsing import chromium, strict_page
from wherry import Cluster


@pytest.fixture(scope="module")
def cluster():
    """Shared, as the dashboard is: each test gives its objects names of its own."""
    with Cluster(nodes=3, virtual_time=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def dashboard():
    """Runs the command with a kubeconfig, and gives the address that it prints."""

    @contextmanager
    def running(kubeconfig):
        command = [sys.executable, "-m", "wherry", "dashboard", "--kubeconfig", kubeconfig]
        with forking.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                yield process.stdout.readline().decode().split()[-1]
            finally:
                process.terminate()
        assert process.returncode == 0

    return running


@pytest.fixture(scope="module")
def url(cluster, dashboard):
    with dashboard(cluster.kubeconfig) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with strict_page(browser) as page:
        yield page
