"""Fixtures that any test may use. They import the server late, since the workers start only after this is loaded."""

import asyncio
import gc
import logging
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

import tools.reference
import wherry
from tests.needs import require
from tests.sampling import examples
from tools.reference.etcd import etcd
from wherry import heap
from wherry.host.conda import InstallError

# A run depends on neither chance, nor an earlier run, nor how busy the machine is.
settings.register_profile(
    "repeatable",
    max_examples=examples(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


LAST_RELEASE = "b6c71b630bfba03e196dd63581383646d9a7c1d2"
# A test that uses one of these fixtures gets that marker, and `scripts/test --fast` leaves it out.
MARKERS = {"as_root": "root", "containers_can_run": "containers", "binaries": "upstream", "browser": "browser"}
MARKERS |= dict.fromkeys(("go", "faketime", "last_release"), "programs")
# The tests that use one of these go to one worker, so that upstream starts once and Go's library is compiled once.
_BUILT_ONCE = ("reference", "go")
# These folders test what also runs on a user's event loop, as in an `AsyncCluster`.
_ON_PLAIN_ASYNCIO = ("client", "cluster", "extensions", "testing", "tests")
_REFERENCE = pytest.StashKey[ExitStack]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS.keys() & item.fixturenames:
            item.add_marker(MARKERS[fixture])
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    # The slow tests go first, so that no worker is left to wait for another's last one.
    items.sort(key=_is_quick)


def _group_of(item):
    """The tests of one group go to one worker."""
    if is_hypothesis_test(item.obj):
        return "properties"  # Hypothesis reads all the source for constants, once in each process.
    if item.get_closest_marker("waits") and not any(map(item.get_closest_marker, MARKERS.values())):
        return "waiting"  # While one worker waits, each of the other two keeps a core and its cache.
    return next((fixture for fixture in _BUILT_ONCE if fixture in item.fixturenames), item.path.stem)


def _uses_reference(item):
    """A test that asks for the fixture only while it runs must name the group itself."""
    return item.get_closest_marker("xdist_group").args == ("reference",)


def _is_quick(item):
    runs_programs = item.nodeid.startswith("tests/test_")  # Such as the tutorial, the examples and the benchmarks.
    is_tiny = item.nodeid.startswith("tests/api/")  # These need no cluster.
    has_containers, waits = map(item.get_closest_marker, ("containers", "waits"))
    return not _uses_reference(item), not has_containers, not waits, not runs_programs, is_tiny


def pytest_asyncio_loop_factories(item):
    """A component is tested on the loop that wherry's own processes have."""
    from wherry.assembly.process import new_loop

    return {"loop": asyncio.new_event_loop if item.path.parent.name in _ON_PLAIN_ASYNCIO else new_loop}


def pytest_configure():
    gc.set_threshold(300_000)  # Or the search for cycles would walk a cluster that is still in use.
    heap.collect_seldom()


def pytest_runtest_logfinish():
    if gc.get_count()[0] > 5000:  # A test's cluster is freed at the least cost while it is in the CPU's cache.
        gc.collect(0)


def pytest_collection_finish():
    # As `wherry up` does. Each search for cycles would otherwise walk all that the tests have imported.
    gc.freeze()


@pytest.fixture(autouse=True)
def no_component_is_refused(caplog):
    """Such a component tries again for ever, so a test might otherwise pass without its work."""
    yield
    records = [record for phase in ("setup", "call", "teardown") for record in caplog.get_records(phase)]
    refusals = {r.getMessage() for r in records if r.name.endswith("authz.components") and r.levelno >= logging.ERROR}
    assert not refusals, "grant what is missing in server/authz/components.py"


@pytest.fixture(scope="session")
def as_root():
    require(sys.platform == "linux" and os.geteuid() == 0, "this needs root on Linux")


@pytest.fixture(scope="session")
def binaries():
    """The folder of upstream's programs."""
    try:
        return tools.reference.binaries()
    except InstallError as error:
        require(False, str(error))


@pytest.fixture(scope="session")
def kubectl(binaries):
    return binaries / "kubectl"


@pytest.fixture(scope="session")
def helm(binaries):
    return binaries / "helm"


@pytest.fixture(scope="session")
def reference(binaries, tmp_path_factory, pytestconfig):
    """The kubeconfig of an upstream control plane, with controllers and no nodes. Tests share it: use unique names."""
    with ExitStack() as stack:
        pytestconfig.stash[_REFERENCE] = stack
        yield stack.enter_context(tools.reference.control_plane(tmp_path_factory.mktemp("reference")))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """Stop upstream after its last test. Even idle, it would take a tenth of a core from all the others."""
    if _uses_reference(item) and (stack := item.config.stash.get(_REFERENCE, None)):
        later = item.session.items[item.session.items.index(item) + 1 :]
        if not any(map(_uses_reference, later)):
            stack.close()


@pytest.fixture(scope="session")
def go():
    require(shutil.which("go"), "this needs Go")


@pytest.fixture(scope="session")
def faketime():
    """The library that moves a process's clock."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    require(library, "libfaketime is not installed")
    return library


@pytest.fixture(scope="session")
def last_release(tmp_path_factory):
    """The folder from which to import the wherry of the last release."""
    export = subprocess.run(["git", "archive", LAST_RELEASE, "src"], cwd=Path(__file__).parents[1], capture_output=True)
    if export.returncode:
        pytest.skip("this copy of the project lacks its history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=export.stdout, cwd=folder, check=True)
    return folder / "src"


@pytest.fixture
def member(binaries, tmp_path):
    """An empty etcd of one member."""
    with etcd(tmp_path / "etcd") as (member,):
        yield member


@pytest.fixture
def cluster():
    """Three simulated nodes, in virtual time."""
    with wherry.Cluster(nodes=3, virtual_time=True, seed=1) as cluster:
        yield cluster


@pytest.fixture
async def api():
    """An API server alone, on this test's event loop and a loopback port."""
    from tests.serving import serving

    async with serving() as api:
        yield api
