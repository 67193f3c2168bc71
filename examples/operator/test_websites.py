"""Run with `pytest examples/operator`. It needs Linux, kopf and kubernetes."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
BLOG = {
    "apiVersion": "example.com/v1",
    "kind": "Website",
    "metadata": {"name": "blog"},
    "spec": {"image": "blog:1", "replicas": 3},
}

pytestmark = pytest.mark.wherry(nodes=3, virtual_time=True, seed=1, apply=HERE / "install.yaml")


@pytest.fixture
def cluster(wherry_cluster):
    """With the operator at work, and with no more rights than it would have in production."""
    command = ["kopf", "run", "--standalone", "--all-namespaces", HERE / "websites.py"]
    wherry_cluster.run(command, service_account="default/website-operator")
    return wherry_cluster


def ready(cluster):
    return cluster.get("website", "blog")["status"]["ready"]


def test_a_website_is_deployed_scaled_and_removed(cluster):
    cluster.apply(BLOG)
    assert ready(cluster) == 3

    cluster.patch("website", "blog", {"spec": {"replicas": 5}})
    assert ready(cluster) == 5

    cluster.delete("website", "blog")
    assert cluster.list("deployments", "default") == []


def test_a_website_outlives_a_flaky_api_and_a_lost_node(cluster):
    with cluster.fail("create", "deployments", lose_reply=True, times=1):
        cluster.apply(BLOG)
    assert ready(cluster) == 3

    cluster.node("node-1").stop()
    cluster.advance(minutes=1)
    assert ready(cluster) == 2

    cluster.advance(minutes=5)
    assert ready(cluster) == 3
