import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import require
from wherry import Cluster

_OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_OFFLINE += ["--disable-component-update", "--disable-sync"]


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
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[-1]
            finally:
                process.terminate()
            assert process.wait() == 0

    return running


@pytest.fixture(scope="module")
def url(cluster, dashboard):
    with dashboard(cluster.kubeconfig) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium, "Chromium is not on the PATH")
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the page's policy, or a request to another host."""
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        assert faults == []
