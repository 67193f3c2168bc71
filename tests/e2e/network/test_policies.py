"""Which connections NetworkPolicies let through, on one node and across nodes."""

import pytest

from tests.e2e.machine import until
from tests.e2e.network.fleet import NEIGHBOUR, TRUSTED
from tests.e2e.network.test_services import in_kernel, nodes
from tests.e2e.space import container

DNS = {
    "to": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}],
    "ports": [{"port": 53, "protocol": "UDP"}],
}


def app(name):
    return {"matchLabels": {"app": name}}


@pytest.fixture
def fenced(fleet, berth):
    if not in_kernel(fleet):
        pytest.skip("the userspace proxy refuses policies")
    return berth


def test_a_table_of_allowed_and_denied_connections(fleet, fenced):
    first, second, third = nodes(fleet)
    with fleet.berth() as other:
        homes = {"db": fenced, "api": fenced, "web": fenced, "guest": other}
        for name, node in zip(homes, (first, first, second, third), strict=True):
            homes[name].serve(name, node)
        fenced.service("db", "db")
        targets = {f"{name}:{port}": f"{homes[name].address(name)}:{port}" for name in homes for port in (80, 81)}
        targets |= {"service": f"db.{fenced.name}:8080", "neighbour": NEIGHBOUR, "trusted": TRUSTED}

        def table():
            foreign = {name: {at: to for at, to in targets.items() if not at.startswith(name)} for name in homes}
            foreign["db"].pop("service")
            return {name: " ".join(sorted(homes[name].reaches(name, foreign[name]))) for name in homes}

        until(lambda: len(table()["guest"].split()) == 9)
        guests = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": other.name}}}
        from_api = {"from": [{"podSelector": app("api")}], "ports": [{"port": "web"}]}
        fenced.policy("db", podSelector=app("db"), ingress=[from_api], policyTypes=["Ingress", "Egress"])
        fenced.policy(
            "api", podSelector=app("api"), ingress=[{"from": [guests], "ports": [{"port": 81, "endPort": 90}]}]
        )
        fenced.policy("api-too", podSelector=app("api"), ingress=[{"from": [{"podSelector": app("web")}]}])
        block = {"to": [{"ipBlock": {"cidr": "192.168.7.0/24", "except": [f"{NEIGHBOUR}/32"]}}]}
        fenced.policy(
            "web", podSelector=app("web"), policyTypes=["Egress"], egress=[DNS, block, {"ports": [{"port": "web"}]}]
        )
        expected = {
            "db": "",
            "api": "db:80 guest:80 guest:81 neighbour service trusted web:80 web:81",
            "web": "api:80 guest:80 trusted",
            "guest": "api:81 neighbour trusted web:80 web:81",
        }
        until(lambda: (found := table()) == expected or {}[str(found)], 30)
        assert "Address: 10.96." in fenced.execute("web", "nslookup", "-type=a", f"db.{fenced.name}.svc.cluster.local")
        fenced.ready("db")  # The node's probes still come through.

        fenced.patch("pods/web", {"metadata": {"labels": {"app": "api"}}})
        until(lambda: "db:80" in fenced.reaches("web", {"db:80": targets["db:80"]}))


def test_a_new_pod_is_fenced_from_its_first_packet(fleet, fenced):
    fenced.policy("closed", podSelector={}, policyTypes=["Egress"])
    attempt = container(f"timeout 1 wget -qO- {NEIGHBOUR} 2>/dev/null || echo denied")
    for number, node in enumerate(nodes(fleet)):
        fenced.start(attempt, name=f"pod-{number}", nodeName=node, restartPolicy="Never")

    for number in range(3):
        fenced.finished(f"pod-{number}")
        assert fenced.logs(f"pod-{number}").split()[-1] == "denied"


@pytest.mark.xdist_group("userspace")
@pytest.mark.parametrize("fleet", ["userspace"], indirect=True)
def test_a_pod_does_not_start_where_its_policy_cannot_hold(fleet, berth):
    berth.policy("closed", podSelector=app("web"))
    assert "userspace proxy" in berth.event("PolicyFailed")
    berth.serve("web", "node-2")

    assert "NetworkPolicy closed cannot be enforced" in berth.event("NetworkNotReady")
    assert berth.pod("web")["status"]["phase"] == "Pending"
