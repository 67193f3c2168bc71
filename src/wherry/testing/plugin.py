"""The `wherry_cluster` fixture. pytest loads this at every start, so the rest is imported only when it is asked for."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wherry import Cluster

_CLUSTER: "pytest.StashKey[Cluster]" = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "wherry(**arguments): the arguments of wherry.Cluster, for wherry_cluster")


@pytest.fixture
def wherry_cluster(request: pytest.FixtureRequest) -> "Iterator[Cluster]":
    """A fresh cluster, to which KUBECONFIG and the common clients lead. `@pytest.mark.wherry(...)` configures it."""
    from wherry import Cluster
    from wherry.testing.clients import point_at

    arguments: dict[str, Any] = {}
    for marker in request.node.iter_markers("wherry"):  # The nearest first.
        if marker.args:
            raise TypeError("the wherry marker takes only keywords, as in @pytest.mark.wherry(nodes=3)")
        arguments = {**marker.kwargs, **arguments}
    with Cluster(**arguments) as cluster, pytest.MonkeyPatch.context() as patch:
        point_at(cluster.kubeconfig, patch)
        request.node.stash[_CLUSTER] = cluster
        yield cluster
        del request.node.stash[_CLUSTER]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Fail the test, and not its teardown, with what a function raised after its last call."""
    yield
    if cluster := item.stash.get(_CLUSTER, None):
        cluster._raise_failure()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (cluster := item.stash.get(_CLUSTER, None)):
        try:
            troubles = cluster._troubles()
        except Exception as error:  # noqa: BLE001
            troubles = f"The cluster could not be examined: {error!r}"  # To raise here would end the whole run.
        report.sections.append(("wherry cluster", troubles))
    return report
