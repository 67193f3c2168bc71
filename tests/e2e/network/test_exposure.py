"""What is closed stays closed: to an Ingress, to a neighbouring machine, and after a flush of the firewall."""

import pytest

from tests.e2e.machine import until
from tests.e2e.network.fleet import INGRESS_RULE, NEIGHBOUR, ROUTED, Fleet, expose
from tests.e2e.network.test_services import in_kernel, nodes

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


def reached(fleet, source, targets):
    command = ("ip", "netns", "exec", "neighbour", "python", "-ISc", CONNECT, source, *targets)
    return set(fleet.machine.run(*command).split())


def test_a_neighbour_that_routes_the_clusters_ranges_reaches_only_what_is_published(fleet, berth):
    node = nodes(fleet)[1]
    berth.serve("web", node)
    service = berth.service("web", "web", type="NodePort")
    ingress = expose(berth)[-1]
    published = {f"{fleet.addresses[node]}:{service['ports'][0]['nodePort']}", f"{ingress}:80"}
    inner = {f"{berth.address('web')}:80", f"{service['clusterIP']}:8080", "10.96.0.10:53", "10.96.0.1:443"}
    inner |= {"10.95.0.1:6443", *([f"{fleet.addresses[node]}:10250"] if len(fleet.addresses) > 1 else [])}

    until(lambda: reached(fleet, ROUTED, inner | published) == inner | published)
    assert reached(fleet, NEIGHBOUR, inner | published) == published


def test_a_policy_stops_the_ingress_on_a_default_cluster(shared_cluster):
    fleet = Fleet(*shared_cluster, {})
    with fleet.berth() as berth:
        check_that_a_policy_stops_the_ingress(fleet, berth)


def test_a_policy_stops_the_ingress_until_one_rule_lets_it_in(fleet, berth):
    if not in_kernel(fleet):
        pytest.skip("the userspace proxy refuses policies")
    check_that_a_policy_stops_the_ingress(fleet, berth)


def check_that_a_policy_stops_the_ingress(fleet, berth):
    berth.serve("web", nodes(fleet)[1])
    berth.service("web", "web")
    curl = [*expose(berth), "--max-time", "1"]

    berth.policy("closed", podSelector={})
    until(lambda: fleet.machine.attempt(*curl).returncode, 15)  # These requests keep a connection to the pod busy.
    assert "NetworkPolicy closed" in fleet.machine.attempt("wherry", "why", "-n", berth.name, "ingress/web").stdout
    assert berth.main("web")["ready"]

    berth.policy("ingress", podSelector={}, ingress=[INGRESS_RULE])
    until(lambda: fleet.machine.attempt(*curl).stdout == "web\n")
    assert "is healthy" in fleet.machine.run("wherry", "why", "-n", berth.name, "ingress/web")


def test_policies_come_back_at_once_after_a_flush(fleet, berth):
    if not in_kernel(fleet):
        pytest.skip("the userspace proxy refuses policies")
    node = nodes(fleet)[0]
    run = fleet.machine.run if len(fleet.addresses) == 1 else lambda *command: fleet.on_node(node, *command)
    berth.policy("closed", podSelector={})
    berth.serve("web", node)
    address = berth.address("web")
    program = "iptables-legacy" if len(fleet.addresses) == 1 else "iptables-nft"
    listing, flushes = "nft list ruleset | grep -F 'jump fence-'", ["nft flush ruleset"]
    if fleet.settings["network"].get("proxy") == "iptables":
        listing = f"{program} -t mangle -S | grep -e '-A .*-INGRESS -d'"
        own_chain = f"$({program} -t mangle -S | grep -om1 'WHERRY.*-INGRESS')"
        flushes = [f"{program} -w -t mangle -F", f"{program} -w -t mangle -F {own_chain}"]

    for flush in flushes:
        run("sh", "-ec", f"{listing} | grep -F {address}; {flush}")
        until(lambda: address in run("sh", "-c", f"{listing} || true"), 3)
