"""Which connections NetworkPolicies let through, on one node and across nodes."""

import pytest

from tests.e2e.machine import until
from tests.e2e.namespace import container
from tests.e2e.network.cluster import NEIGHBOUR, TRUSTED
from tests.e2e.network.test_services import nodes

DNS = {
    "to": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}],
    "ports": [{"port": 53, "protocol": "UDP"}],
}


def app(name):
    return {"matchLabels": {"app": name}}


@pytest.mark.clusters("nftables", "iptables-vxlan")
def test_a_table_of_allowed_and_denied_connections(cluster, ns):
    """It depends on the firewall's dialect, which both variants of iptables share."""
    first, second, third = nodes(cluster)
    with cluster.ns() as other:
        homes = {"db": ns, "api": ns, "web": ns, "guest": other}
        for name, node in zip(homes, (first, first, second, third), strict=True):
            homes[name].serve(name, node)
        ns.service("db", "db")
        targets = {f"{name}:{port}": f"{homes[name].address(name)}:{port}" for name in homes for port in (80, 81)}
        targets |= {"service": f"db.{ns.name}:8080", "neighbour": NEIGHBOUR, "trusted": TRUSTED}

        def table():
            foreign = {name: {at: to for at, to in targets.items() if not at.startswith(name)} for name in homes}
            foreign["db"].pop("service")
            return {name: " ".join(sorted(homes[name].reaches(name, foreign[name]))) for name in homes}

        until(lambda: len(table()["guest"].split()) == 9)
        guests = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": other.name}}}
        from_api = {"from": [{"podSelector": app("api")}], "ports": [{"port": "web"}]}
        ns.policy("db", podSelector=app("db"), ingress=[from_api], policyTypes=["Ingress", "Egress"])
        ns.policy("api", podSelector=app("api"), ingress=[{"from": [guests], "ports": [{"port": 81, "endPort": 90}]}])
        ns.policy("api-too", podSelector=app("api"), ingress=[{"from": [{"podSelector": app("web")}]}])
        block = {"to": [{"ipBlock": {"cidr": "192.168.7.0/24", "except": [f"{NEIGHBOUR}/32"]}}]}
        ns.policy(
            "web", podSelector=app("web"), policyTypes=["Egress"], egress=[DNS, block, {"ports": [{"port": "web"}]}]
        )
        expected = {
            "db": "",
            "api": "db:80 guest:80 guest:81 neighbour service trusted web:80 web:81",
            "web": "api:80 guest:80 trusted",
            "guest": "api:81 neighbour trusted web:80 web:81",
        }
        until(lambda: (found := table()) == expected or {}[str(found)], 30)
        assert "Address: 10.96." in ns.execute("web", "nslookup", "-type=a", f"db.{ns.name}.svc.cluster.local")
        ns.ready("db")  # The node's probes still come through.

        ns.patch("pods/web", {"metadata": {"labels": {"app": "api"}}})
        until(lambda: "db:80" in ns.reaches("web", {"db:80": targets["db:80"]}))


@pytest.mark.clusters("nftables", "iptables-legacy-alone")
def test_a_new_pod_is_isolated_from_its_first_packet(cluster, ns):
    """It depends on the firewall's dialect."""
    ns.policy("closed", podSelector={}, policyTypes=["Egress"])
    attempt = container(f"timeout 1 wget -qO- {NEIGHBOUR} 2>/dev/null || echo denied")
    for number, node in enumerate(nodes(cluster)):
        ns.start(attempt, name=f"pod-{number}", nodeName=node, restartPolicy="Never")

    for number in range(3):
        ns.finished(f"pod-{number}")
        assert ns.logs(f"pod-{number}").split()[-1] == "denied"


@pytest.mark.clusters("userspace")
def test_a_pod_does_not_start_where_its_policy_cannot_hold(cluster, ns):
    ns.policy("closed", podSelector=app("web"))
    assert "userspace proxy" in ns.event("PolicyFailed")
    ns.serve("web", "node-2")

    assert "NetworkPolicy closed cannot be enforced" in ns.event("NetworkNotReady")
    assert ns.pod("web")["status"]["phase"] == "Pending"
