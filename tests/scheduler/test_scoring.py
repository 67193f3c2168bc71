"""Each choice among nodes that fit is the one that upstream 1.34 makes."""

import pytest

from tests.builders import pod, resource
from wherry import Cluster

TOLERANT = {"tolerations": [{"operator": "Exists"}]}  # These nodes have no kubelet, and so are not ready.


@pytest.fixture
def cluster():
    with Cluster(nodes=0, bare=True, virtual_time=True, seed=1, kubernetes_version="1.34") as cluster:
        yield cluster


def machine(name, cpu=4, memory="4Gi", **labels):
    room = {"cpu": str(cpu), "memory": memory, "pods": "20"}
    return resource("v1", "Node", name, {"labels": {"host": name, **labels}}, status={"allocatable": room})


def asking(name, requests, labels=None, **spec):
    made = pod(name, labels, **TOLERANT, **spec)
    made["spec"]["containers"][0]["resources"] = {"requests": requests}
    return made


def create(cluster, *objects):
    for each in objects:
        cluster.create(each)


def place(cluster, manifest):
    return cluster.get("pod", cluster.create(manifest)["metadata"]["name"])["spec"]["nodeName"]


def test_little_and_even_allocation_count_alike(cluster):
    create(cluster, *map(machine, "abc"))
    for name, requests in {"a": {"cpu": "2", "memory": "2Gi"}, "b": {"cpu": "3"}, "c": {"memory": "3500Mi"}}.items():
        cluster.create(asking(name, requests, nodeName=name))

    assert place(cluster, asking("p", {"memory": "1Gi"})) == "a"
    assert place(cluster, asking("q", {"cpu": "1"})) == "a"
    assert place(cluster, asking("r", {})) == "b"


def test_a_required_affinity_is_no_preference_for_more_neighbours(cluster):
    create(cluster, machine("few", cpu=8), machine("many"))
    for number, name in enumerate(("few", "many", "many")):
        cluster.create(asking(f"near-{number}", {"cpu": "1"}, {"app": "near"}, nodeName=name))
    term = {"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "near"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    assert place(cluster, asking("p", {}, affinity=affinity)) == "few"


def test_a_wish_to_spread_gives_way_where_the_counts_are_close(cluster):
    create(cluster, machine("roomy", cpu=64, memory="64Gi"), machine("tight"))
    for number, name in enumerate(["roomy"] * 5 + ["tight"] * 4):
        cluster.create(asking(f"web-{number}", {"cpu": "750m", "memory": "750Mi"}, {"app": "web"}, nodeName=name))
    wish = {"topologyKey": "host", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    wish["labelSelector"] = {"matchLabels": {"app": "web"}}

    assert place(cluster, asking("p", {}, topologySpreadConstraints=[wish])) == "roomy"
