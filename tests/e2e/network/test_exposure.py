"""What is closed stays closed: to an Ingress, to a neighbouring machine, and after a flush of the firewall."""

import subprocess

import pytest

from tests.e2e.machine import until
from tests.e2e.network.cluster import INGRESS_RULE, MACHINE, NEIGHBOUR, ROUTED, NetworkCluster, expose
from tests.e2e.network.test_dual_stack import check_that_a_link_local_address_leads_nowhere
from tests.e2e.network.test_services import nodes

REFUSED = 7  # Of curl.
CONNECT = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor

def attempt(target):
    host, port = target.split(":")
    try:
        socket.create_connection((host, int(port)), 1.5, (sys.argv[1], 0)).close()
    except OSError:
        return ""
    return target

print(*ThreadPoolExecutor(20).map(attempt, sys.argv[2:]))
"""
FIRST_SENDER = """
import socket
listener = socket.socket(type=socket.SOCK_DGRAM)
listener.bind(("", 7000))
print(flush=True)
print(listener.recvfrom(9)[1][0])
"""
SEND_FROM_EACH = """
import socket, sys
for source in sys.argv[2:]:
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    sender.bind((source, 0))
    sender.sendto(b"?", (sys.argv[1], 7000))
"""


def reached(cluster, source, targets):
    command = ("ip", "netns", "exec", "neighbour", "python", "-ISc", CONNECT, source, *targets)
    return set(cluster.machine.run(*command).split())


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone", "userspace")
def test_a_neighbour_that_routes_the_clusters_ranges_reaches_only_what_is_published(cluster, ns):
    """It depends on the firewall, on the number of nodes, and on whether Services' addresses are local."""
    node = nodes(cluster)[1]
    ns.serve("web", node)
    service = ns.service("web", "web", type="NodePort")
    ingress = expose(ns)[-1]
    published = {f"{cluster.addresses[node]}:{service['ports'][0]['nodePort']}", f"{ingress}:80"}
    inner = {f"{ns.address('web')}:80", f"{service['clusterIP']}:8080", "10.96.0.10:53", "10.96.0.1:443"}
    inner |= {"10.95.0.1:6443", *([f"{cluster.addresses[node]}:10250"] if len(cluster.addresses) > 1 else [])}

    until(lambda: reached(cluster, ROUTED, inner | published) == inner | published)
    assert reached(cluster, NEIGHBOUR, inner | published) == published


@pytest.mark.clusters("nftables", "iptables-legacy-alone")
def test_a_neighbour_cannot_pass_for_a_pod_whom_the_hosts_firewall_would_trust(cluster):
    with cluster.machine.background("python", "-ISc", FIRST_SENDER, stdout=subprocess.PIPE) as listener:
        listener.stdout.readline()
        sources = ("10.244.0.9", "10.244.99.9", NEIGHBOUR)
        cluster.machine.run("ip", "netns", "exec", "neighbour", "python", "-ISc", SEND_FROM_EACH, MACHINE, *sources)
        assert listener.stdout.readline() == f"{NEIGHBOUR}\n"


def test_a_policy_stops_the_ingress_on_a_default_cluster(shared_cluster):
    cluster = NetworkCluster(*shared_cluster, {})
    with cluster.ns() as ns:
        check_that_a_policy_stops_the_ingress(cluster, ns)
        check_that_a_link_local_address_leads_nowhere(ns, "web")


@pytest.mark.clusters("nftables", "iptables-vxlan")
def test_a_policy_stops_the_ingress_until_one_rule_lets_it_in(cluster, ns):
    """It depends on the firewall. The test above has a lone node."""
    check_that_a_policy_stops_the_ingress(cluster, ns)


@pytest.mark.clusters("nftables")
def test_a_labelled_node_serves_ingresses_too_and_is_held_to_the_same_policies(cluster, ns):
    machine, label = cluster.machine, "node-restriction.kubernetes.io/ingress"
    ns.serve("web", "node-2")
    ns.service("web", "web")
    curl = [*expose(ns)[:-1], "--max-time", "1", cluster.addresses["node-2"]]
    may_read = ("kubectl", "auth", "can-i", "get", "secret/a", "--as=system:node:node-2", "--as-group=system:nodes")
    assert machine.attempt(*may_read).returncode

    machine.kubectl("label", "node/node-2", f"{label}=true")
    until(lambda: machine.attempt(*curl).stdout == "web\n")
    until(lambda: curl[-1] in ns.kubectl("get", "ingress/web", "--output=jsonpath={..ip}"))
    machine.run(*may_read)
    ns.policy("closed", podSelector={})
    until(lambda: machine.attempt(*curl).returncode)
    ns.policy("ingress", podSelector={}, ingress=[INGRESS_RULE])
    until(lambda: machine.attempt(*curl).stdout == "web\n")

    machine.kubectl("label", "node/node-2", f"{label}-")
    until(lambda: machine.attempt(*curl).returncode == REFUSED)


def check_that_a_policy_stops_the_ingress(cluster, ns):
    ns.serve("web", nodes(cluster)[1])
    ns.service("web", "web")
    curl = [*expose(ns), "--max-time", "1"]

    ns.policy("closed", podSelector={})
    until(lambda: cluster.machine.attempt(*curl).returncode, 15)  # These requests keep a connection to the pod busy.
    assert "NetworkPolicy closed" in cluster.machine.attempt("wherry", "why", "-n", ns.name, "ingress/web").stdout
    assert ns.main("web")["ready"]

    ns.policy("ingress", podSelector={}, ingress=[INGRESS_RULE])
    until(lambda: cluster.machine.attempt(*curl).stdout == "web\n")
    assert "is healthy" in cluster.machine.run("wherry", "why", "-n", ns.name, "ingress/web")


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone")
def test_policies_come_back_at_once_after_a_flush(cluster, ns):
    """Each firewall tells of a change in its own way. The userspace proxy refuses policies."""
    node = nodes(cluster)[0]
    run = cluster.machine.run if len(cluster.addresses) == 1 else lambda *command: cluster.on_node(node, *command)
    ns.policy("closed", podSelector={})
    ns.serve("web", node)
    address = ns.address("web")
    program = "iptables-legacy" if len(cluster.addresses) == 1 else "iptables-nft"
    listing, flushes = "nft list ruleset | grep -F 'jump fence-'", ["nft flush ruleset"]
    if cluster.settings["network"].get("proxy") == "iptables":
        listing = f"{program} -t mangle -S | grep -e '-A .*-INGRESS -d'"
        own_chain = f"$({program} -t mangle -S | grep -om1 'WHERRY.*-INGRESS')"
        flushes = [f"{program} -w -t mangle -F", f"{program} -w -t mangle -F {own_chain}"]

    for flush in flushes:
        run("sh", "-ec", f"{listing} | grep -F {address}; {flush}")
        until(lambda: address in run("sh", "-c", f"{listing} || true"), 3)
