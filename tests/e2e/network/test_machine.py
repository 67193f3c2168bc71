"""A cluster's network among whatever else its machine has, or lacks."""

import json
import sys

import pytest

from tests.e2e.machine import until
from tests.e2e.network.cluster import WebNamespace


@pytest.mark.parametrize("back_end", ["nftables", "iptables"])
def test_a_part_that_the_kernel_refuses_blocks_no_other(machine, back_end):
    refused, rules = json.loads(machine.run(sys.executable, "-m", "tests.e2e.network.refusals", back_end))

    assert refused == [99999]
    assert [port for port in range(1001, 1006) if f"dport {port}" in rules] == [1001, 1003, 1004, 1005]
    assert "WHERRY_" not in rules


def test_the_benchmark_runs(machine):
    assert "ratio" in machine.run(sys.executable, "-m", "benchmarks.proxy", "--sizes", "2", "5", "--changes", "4")


def test_a_range_that_the_machine_uses_is_refused_before_anything_changes(machine):
    machine.run("sh", "-c", "ip link add lan up type bridge && ip address add 10.96.7.1/24 dev lan")
    before = machine.traces()

    result = machine.attempt("wherry", "up", "--detach", "--runtime", "containerd")

    assert "10.96.0.0/16 overlaps the machine's route to 10.96.7.0/24 on lan. Set server.service-cidr" in result.stderr
    machine.run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
    with pytest.raises(AssertionError, match="this machine has IPv6 turned off"):
        machine.up(network={"cluster-cidr": "fd00:10:244::/48"})
    assert machine.traces() == before


def test_a_cluster_changes_its_shape_and_its_back_end_and_leaves_others_rules_alone(machine):
    theirs = (
        "add table inet theirs; add chain inet theirs through { type filter hook forward priority 0; policy drop; }"
    )
    machine.run("nft", theirs + "; add rule inet theirs through accept")
    machine.run("iptables", "-t", "nat", "-A", "POSTROUTING", "-o", "theirs", "-j", "MASQUERADE")
    before = machine.traces()
    machine.up(**{"node-name": "node-1"})
    machine.load_busybox()
    with machine.api() as api:
        ns = WebNamespace(machine, api, "moving")
        ns.serve("web", "node-1")
        ns.service("front", "web")
        until(lambda: ns.fetch("web", "front:8080") == {"web"})
        assert "wherry" in machine.run("nft", "list", "tables")
        for settings in ({"network": {"proxy": "iptables"}}, {"nodes": 2}, {"nodes": 1}):
            machine.stop_wherry("TERM")
            machine.up(**settings)
            until(lambda: ns.fetch("web", "front:8080") == {"web"})
            until(lambda: "wherry" not in machine.run("nft", "list", "tables"))
    machine.stop_wherry("TERM")
    machine.up(nodes=0)
    assert machine.traces()["links"] == before["links"]
    machine.run("wherry", "down")

    until(lambda: machine.traces() == before, 10)
    assert (
        "drops forwarded traffic in the nftables chain inet theirs through" in (machine.data / "wherry.log").read_text()
    )


def test_with_no_firewall_at_all_services_are_served_from_userspace(machine):
    machine.run(
        "sh", "-c", "for name in nft iptables-nft iptables-legacy; do mount --bind /bin/false $(which $name); done"
    )
    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        ns = WebNamespace(machine, api, "plain")
        ns.serve("web", "alpha")
        ns.service("front", "web")
        until(lambda: ns.fetch("web", "front:8080") == {"web"})
        ns.kubectl("create", "ingress", "web", "--rule", "/*=front:8080")
        until(lambda: machine.attempt("curl", "--silent", "127.0.0.1").stdout == "web\n")

    log = (machine.data / "wherry.log").read_text()
    assert "uses userspace" in log
    assert "neither nftables nor iptables" in log
    machine.run("wherry", "down")


def test_a_node_follows_its_machine_to_a_new_address(machine):
    def move(network):
        addressing = f"ip address flush dev lan; ip address add {network}.2/24 dev lan"
        machine.run("sh", "-ec", f"{addressing}; ip route add default via {network}.1")

    machine.run("ip", "link", "add", "lan", "up", "type", "bridge")
    move("192.168.1")
    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        ns = WebNamespace(machine, api, "roaming")
        ns.serve("web", "alpha")
        port = ns.service("front", "web", type="NodePort")["ports"][0]["nodePort"]
        ns.ready("web")

        move("192.168.2")

        until(lambda: ns.pod("web")["status"]["hostIP"] == "192.168.2.2")
        until(lambda: ns.fetch("web", f"192.168.2.2:{port}") == ns.fetch("web", "front:8080") == {"web"})
        assert ns.main("web")["restartCount"] == 0
    machine.run("wherry", "down")


def test_a_node_takes_the_address_that_its_server_listens_on(machine):
    addressing = "ip address add 192.168.1.2/24 dev lan; ip address add 192.168.2.2/24 dev lan"
    machine.run("ip", "link", "add", "lan", "up", "type", "bridge")
    machine.run("sh", "-ec", f"{addressing}; ip route add default via 192.168.1.1")
    machine.up(listen="192.168.2.2")
    path = "jsonpath={..addresses[?(@.type=='InternalIP')].address}"
    assert machine.run("wherry", "kubectl", "get", "nodes", "--output", path) == "192.168.2.2"
    machine.run("wherry", "down")
