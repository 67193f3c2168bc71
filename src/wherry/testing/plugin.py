"""The `wherry_cluster` fixture. pytest loads this at every start, so the rest is imported only when it is asked for."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wherry import Cluster, Report
    from wherry.isolated.machine import Machines
    from wherry.plans.player import Player

_CLUSTER: "pytest.StashKey[Cluster]" = pytest.StashKey()
_PLAYER: "pytest.StashKey[Player]" = pytest.StashKey()  # During one run of an exploration.
_EXPLORED: "pytest.StashKey[Report | BaseException]" = pytest.StashKey()


class _OwnModules:
    """Finds wherry's modules ahead of pytest, which would spend seconds on rewriting the assertions in them."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("wherry.") else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    sys.meta_path.insert(0, _OwnModules)
    early_config.add_cleanup(lambda: sys.meta_path.remove(_OwnModules))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("wherry").addoption(
        "--wherry-version",
        default="",
        metavar="1.N,...",
        help="run each test that uses wherry_cluster at each of these versions of Kubernetes",
    )


def _versions(config: pytest.Config) -> list[str]:
    """Return the versions that the command line asks for."""
    if not (asked := config.getoption("wherry_version")):
        return []
    from wherry.api.level import ApiLevel

    try:
        return list(dict.fromkeys(ApiLevel.of(each.strip()).version for each in asked.split(",") if each.strip()))
    except ValueError as error:
        raise pytest.UsageError(f"--wherry-version: {error}") from None


def _arguments(node: pytest.Item) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for marker in node.iter_markers("wherry"):  # The nearest first.
        arguments = {**marker.kwargs, **arguments}
    return arguments


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "wherry(**arguments): the arguments of wherry.Cluster, for wherry_cluster")
    _versions(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Repeat a test for each version, unless its marker names one."""
    is_free = "wherry_version" in metafunc.fixturenames and "kubernetes_version" not in _arguments(metafunc.definition)
    if is_free and (versions := _versions(metafunc.config)):
        metafunc.parametrize("wherry_version", versions, indirect=True)


@pytest.fixture
def wherry_version(request: pytest.FixtureRequest) -> str:
    """The version of Kubernetes that this run of the test is for, such as `1.35`."""
    from wherry.api.level import ApiLevel

    return ApiLevel.of(_arguments(request.node).get("kubernetes_version") or getattr(request, "param", "")).version


@pytest.fixture
def wherry_cluster(request: pytest.FixtureRequest, wherry_version: str) -> "Iterator[Cluster]":
    """A fresh cluster, to which KUBECONFIG and the common clients lead. `@pytest.mark.wherry(...)` configures it."""
    yield from _cluster_for(request, wherry_version, None)


@pytest.fixture(scope="session")
def _wherry_machines() -> "Iterator[Callable[[], Machines]]":
    """Yield what returns the run's machines for real nodes. Simulated clusters never load their code."""

    @cache
    def machines() -> "Machines":
        from wherry.isolated.machine import Machines

        return stack.enter_context(closing(Machines()))

    with ExitStack() as stack:
        yield machines


@pytest.fixture
def wherry_shared_cluster(
    request: pytest.FixtureRequest, wherry_version: str, _wherry_machines: "Callable[[], Machines]"
) -> "Iterator[Cluster]":
    """`wherry_cluster`, on real nodes that start once for the whole run. Of earlier tests, they keep only images."""
    is_real = _arguments(request.node).get("runtime") == "containerd" and sys.platform == "linux"
    yield from _cluster_for(request, wherry_version, _wherry_machines() if is_real else None)


def _cluster_for(request: pytest.FixtureRequest, version: str, machines: "Machines | None") -> "Iterator[Cluster]":
    from wherry import Cluster
    from wherry.testing.clients import point_at

    if any(marker.args for marker in request.node.iter_markers("wherry")):
        raise TypeError("the wherry marker takes only keywords, as in @pytest.mark.wherry(nodes=3)")
    arguments: dict[str, Any] = _arguments(request.node) | {"kubernetes_version": version}
    if arguments.pop("explore", False):
        arguments = _for_exploring(arguments, request.node)
    cluster = Cluster(**arguments)
    cluster._cluster._kept_machines = machines
    with cluster, pytest.MonkeyPatch.context() as patch:
        point_at(cluster.kubeconfig, patch)
        request.node.stash[_CLUSTER] = cluster
        yield cluster
        del request.node.stash[_CLUSTER]


def _for_exploring(arguments: dict[str, Any], item: pytest.Item) -> dict[str, Any]:
    """Return the cluster's arguments for one run of an exploration, or for the clean run that pytest reports."""
    from wherry.exploration.explore import OPTIONS

    own = {name: value for name, value in arguments.items() if name == "seed" or name not in OPTIONS}
    return own | {"plan": item.stash.get(_PLAYER, "")}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    """Explore a test before pytest runs it in the usual way, and so reports on it."""
    arguments = _arguments(item)
    if arguments.get("explore") and {"wherry_cluster", "wherry_shared_cluster"} & set(
        getattr(item, "fixturenames", ())
    ):
        from wherry.testing.exploring import explore

        try:
            item.stash[_EXPLORED] = explore(item, arguments, _PLAYER)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:  # noqa: BLE001
            item.stash[_EXPLORED] = error


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Fail the test, and not its teardown, with what a function raised after its last call."""
    explored = item.stash.get(_EXPLORED, None)
    if explored and not isinstance(explored, BaseException):
        if explored.failures:
            pytest.fail(str(explored), pytrace=False)
        print(explored)
    yield
    if cluster := item.stash.get(_CLUSTER, None):
        cluster._raise_failure()
    if isinstance(explored, BaseException):  # Unless the test has just raised it again, with its own traceback.
        raise explored


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _PLAYER not in item.stash and (cluster := item.stash.get(_CLUSTER, None)):
        try:
            troubles = cluster._troubles()
        except Exception as error:  # noqa: BLE001
            troubles = f"The cluster could not be examined: {error!r}"  # To raise here would end the whole run.
        report.sections.append(("wherry cluster", troubles))
        report.sections += [(f"wherry operator {name}", text) for name, text in cluster._operator_outputs()]
    return report
