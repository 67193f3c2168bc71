"""Clusters of real nodes, one for each back end of the proxy."""

import pytest

from tests.e2e.network.fleet import CONCEALED, ROUTED, TRUSTED, new_fleet

_BORDER = {"conceal": [CONCEALED], "no-masquerade": [f"{TRUSTED}/32"], "open-to": [f"{ROUTED}/32"]}
# As on a host with Docker, whose rules are in the legacy variant.
_DOCKER = "iptables-legacy -P FORWARD DROP && iptables-legacy -A FORWARD -i docker0 -j ACCEPT"
FLEETS = {
    "nftables": {"nodes": 3, **_BORDER},
    "iptables-vxlan": {"nodes": 3, "proxy": "iptables", "transport": "vxlan", **_BORDER},
    "iptables-legacy-alone": {"nodes": 1, "proxy": "iptables", "prepare": _DOCKER, **_BORDER},
    "userspace": {"nodes": 3, "proxy": "userspace", **_BORDER},
}


@pytest.fixture(scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in FLEETS])
def fleet(request, containers_can_run, kubectl, tmp_path_factory):
    with new_fleet(tmp_path_factory.mktemp("fleet"), kubectl, **FLEETS[request.param]) as made:
        yield made


@pytest.fixture
def berth(fleet):
    """A namespace of its own."""
    with fleet.berth() as made:
        yield made
