"""Run with `pytest examples/operator`. It needs kopf and kubernetes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BLOG = {
    "apiVersion": "example.com/v1",
    "kind": "Website",
    "metadata": {"name": "blog"},
    "spec": {"image": "blog:1", "replicas": 3},
}

pytestmark = pytest.mark.wherry(nodes=3, virtual_time=True, apply=HERE / "install.yaml")


@pytest.fixture
def cluster(wherry_cluster):
    """With the operator at work, and with no more rights than it would have in production."""
    kubeconfig = wherry_cluster.kubeconfig_for(service_account="default/website-operator")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", HERE / "websites.py"]
    with subprocess.Popen(command, env=os.environ | {"KUBECONFIG": str(kubeconfig)}) as operator:
        yield wherry_cluster
        operator.kill()


def ready(count):
    return lambda website: website["status"]["ready"] == count


def test_a_website_is_deployed_scaled_and_removed(cluster):
    cluster.apply(BLOG)
    cluster.wait("website", "blog", until=ready(3))

    cluster.patch("website", "blog", {"spec": {"replicas": 5}})
    cluster.wait("website", "blog", until=ready(5))

    cluster.delete("website", "blog")
    cluster.wait("deployment", "blog", gone=True)


def test_a_website_outlives_a_flaky_api_and_a_lost_node(cluster):
    with cluster.fail("create", "deployments", lose_reply=True, times=1):
        cluster.apply(BLOG)
        cluster.wait("website", "blog", until=ready(3))

    cluster.node("node-1").stop()
    cluster.advance(minutes=1)
    cluster.wait("website", "blog", until=ready(2))

    cluster.advance(minutes=5)
    cluster.wait("website", "blog", until=ready(3))
