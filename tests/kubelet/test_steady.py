"""A simulated node that starts with running pods gives each a worker only when something calls for one."""

import pytest

from tests.builders import config_map, names, pod
from wherry import Cluster
from wherry.kubelet import kubelet


@pytest.fixture
def restarted(monkeypatch):
    """A cluster of one node that has started anew with its pods, and the names of those that have workers since."""
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    workers, make = [], kubelet.PodWorker
    with Cluster(nodes=1, virtual_time=True) as cluster:
        cluster.apply([config_map("settings"), pod("a", volumes=volumes), pod("b"), pod("c", activeDeadlineSeconds=9)])
        cluster.settle()
        monkeypatch.setattr(
            kubelet, "PodWorker", lambda pod, *rest: workers.append(pod.metadata.name) or make(pod, *rest)
        )
        cluster.restore(cluster.snapshot())
        cluster.settle()
        yield cluster, workers


def test_only_a_pod_with_something_due_gets_a_worker_and_the_others_keep_their_addresses(restarted):
    cluster, workers = restarted
    assert workers == ["c"]

    cluster.apply(pod("d"))
    cluster.settle()
    assert len({each["status"]["podIP"] for each in cluster.list("pods")}) == 4
    cluster.delete("pod", "b")
    cluster.settle()
    assert (workers, names(cluster.list("pods"))) == (["c", "d", "b"], ["a", "c", "d"])
    assert "is simulated" in cluster.logs("a")


def test_the_loss_of_a_volumes_source_is_still_reported(restarted):
    cluster, _ = restarted
    cluster.delete("configmap", "settings")
    cluster.settle()
    assert [each["involvedObject"]["name"] for each in cluster.list("events", fields="reason=FailedMount")] == ["a"]
