"""Clusters of real nodes, one for each back end of the proxy."""

import pytest

from tests.e2e.network.cluster import CONCEALED, ROUTED, TRUSTED, new_cluster

_RANGES = {"conceal": [CONCEALED], "no-masquerade": [f"{TRUSTED}/32"], "open-to": [f"{ROUTED}/32"]}
# As on a host with Docker, whose rules are in the legacy variant.
_DOCKER = "iptables-legacy -P FORWARD DROP && iptables-legacy -A FORWARD -i docker0 -j ACCEPT"
CLUSTERS = {
    "nftables": {"nodes": 3, **_RANGES},
    "iptables-vxlan": {"nodes": 2, "proxy": "iptables", "transport": "vxlan", **_RANGES},
    "iptables-legacy-alone": {"nodes": 1, "proxy": "iptables", "prepare": _DOCKER, **_RANGES},
    "userspace": {"nodes": 2, "proxy": "userspace", **_RANGES},
}


def pytest_collection_modifyitems(items):
    """Keep a test only for the clusters that its `clusters` marker names."""

    def is_wanted(item):
        marker = item.get_closest_marker("clusters")
        return not marker or item.callspec.params["cluster"] in marker.args

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in CLUSTERS])
def cluster(request, containers_can_run, kubectl, tmp_path_factory):
    with new_cluster(tmp_path_factory.mktemp("network"), kubectl, **CLUSTERS[request.param]) as made:
        yield made


@pytest.fixture
def ns(cluster):
    """A namespace of its own."""
    with cluster.ns() as made:
        yield made
