"""Defaults that hold for a whole cluster, and so cannot be played against a shared reference."""

import pytest

from wherry import Cluster
from wherry.api.errors import ApiError

DEFAULT_STORAGE = {"storageclass.kubernetes.io/is-default-class": "true"}


@pytest.fixture
def cluster():
    with Cluster(nodes=0, virtual_time=True) as running:
        yield running


def make(cluster, api_version, kind, name, annotations=None, **body):
    metadata = {"name": name, "annotations": annotations or {}}
    [made] = cluster.apply({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})
    return made


def claim(cluster, name, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return make(cluster, "v1", "PersistentVolumeClaim", name, spec=spec)


def test_a_claim_gets_the_newest_default_class_unless_it_asks_for_none(cluster):
    for name in ("a-old", "b-new"):
        cluster.advance(minutes=1)
        make(cluster, "storage.k8s.io/v1", "StorageClass", name, DEFAULT_STORAGE, provisioner="example.com/none")
    assert claim(cluster, "silent")["spec"]["storageClassName"] == "b-new"
    assert claim(cluster, "classless", storageClassName="")["spec"]["storageClassName"] == ""


def test_an_ingress_gets_the_default_class(cluster):
    mark = {"ingressclass.kubernetes.io/is-default-class": "true"}
    cluster.advance(minutes=1)
    make(cluster, "networking.k8s.io/v1", "IngressClass", "front", mark, spec={"controller": "example.com/none"})
    spec = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    assert make(cluster, "networking.k8s.io/v1", "Ingress", "web", spec=spec)["spec"]["ingressClassName"] == "front"


def test_pods_get_the_one_default_priority(cluster):
    make(cluster, "scheduling.k8s.io/v1", "PriorityClass", "usual", value=7, globalDefault=True)
    pod = make(cluster, "v1", "Pod", "web", spec={"containers": [{"name": "c", "image": "app:1"}]})
    assert (pod["spec"]["priorityClassName"], pod["spec"]["priority"]) == ("usual", 7)
    with pytest.raises(ApiError, match="usual is already marked as default"):
        make(cluster, "scheduling.k8s.io/v1", "PriorityClass", "other", value=8, globalDefault=True)


def test_a_limit_range_names_the_side_that_it_bounds(cluster):
    def pod(memory):
        resources = {"limits": {"memory": memory}, "requests": {"memory": memory}}
        make(
            cluster, "v1", "Pod", "web", spec={"containers": [{"name": "c", "image": "app:1", "resources": resources}]}
        )

    limits = [{"type": "Container", "min": {"memory": "10Mi"}, "max": {"memory": "500Mi"}}]
    make(cluster, "v1", "LimitRange", "range", spec={"limits": limits})
    with pytest.raises(ApiError, match="maximum memory usage per Container is 500Mi, but limit is 750Mi"):
        pod("750Mi")
    with pytest.raises(ApiError, match="minimum memory usage per Container is 10Mi, but request is 1Mi"):
        pod("1Mi")
