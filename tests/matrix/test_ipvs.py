"""NetworkPolicies and concealed ranges under upstream's kube-proxy in IPVS mode, which forwards by a way of its own."""

import subprocess

import pytest

from tests.e2e.machine import new_machine, until
from tests.e2e.namespace import SLEEP, Namespace, container

HIDDEN = "192.168.9.2"
_ADD_HIDDEN = f"""
    modprobe --all ip_vs ip_vs_rr
    ip netns add hidden && ip link add uplink type veth peer name eth0 netns hidden
    ip address add 192.168.9.1/24 dev uplink && ip link set uplink up
    ip -n hidden address add {HIDDEN}/24 dev eth0 && ip -n hidden link set eth0 up
"""
SERVICES = {"web": "10.96.1.1", "db": "10.96.1.2", "hidden": "10.96.1.3"}
_TRIALS = " ".join(
    f"(timeout 3 nc {address} 80 -e true 2>/dev/null && echo {name}) &" for name, address in SERVICES.items()
)


def add_services(ns):
    for name, address in SERVICES.items():
        selector = {} if name == "hidden" else {"app": name}
        ns.create("services", name, spec={"clusterIP": address, "selector": selector, "ports": [{"port": 80}]})
    ns.create("endpoints", "hidden", subsets=[{"addresses": [{"ip": HIDDEN}], "ports": [{"port": 80}]}])


def add_policy(ns, app, direction, rules):
    spec = {"podSelector": {"matchLabels": {"app": app}}, "policyTypes": [direction], direction.lower(): rules}
    path = f"/apis/networking.k8s.io/v1/namespaces/{ns.name}/networkpolicies"
    ns.api("POST", path, {"metadata": {"name": app}, "spec": spec})


def assert_reaches(ns, pod, wanted):
    def reached():
        return set(ns.kubectl("exec", pod, "--", "sh", "-c", f"{_TRIALS} wait").split())

    until(lambda: (found := reached()) == wanted or {}[str(found)], 40)


@pytest.mark.parametrize("firewall", ["nftables", "iptables"])
def test_a_service_is_no_way_round_a_policy(kubectl, tmp_path, firewall):
    proxy = ("kube-proxy", "--proxy-mode=ipvs", "--cluster-cidr=10.244.0.0/16", "--conntrack-max-per-core=0")
    with new_machine(tmp_path, kubectl) as machine:
        machine.run("sh", "-ec", _ADD_HIDDEN)
        machine.up(disable=["service-proxy", "ingress"], network={"proxy": firewall, "conceal": [f"{HIDDEN}/32"]})
        machine.load_busybox()
        with (
            machine.background(*proxy, "--kubeconfig", machine.data / "kubeconfig", stderr=subprocess.DEVNULL),
            machine.background("ip", "netns", "exec", "hidden", "busybox", "httpd", "-f"),
            machine.api() as api,
        ):
            ns = Namespace(machine, api, "work")
            add_services(ns)
            for name in ("web", "db", "client"):
                ns.start(container(f"httpd; {SLEEP}"), name=name, labels={"app": name})
            ns.ready("web")
            ns.ready("client")
            until(lambda: f"{HIDDEN}:80" in machine.run("ipvsadm", "--list", "--numeric"))
            assert_reaches(ns, "client", {"web", "db"})

            add_policy(ns, "db", "Ingress", [{"from": [{"podSelector": {"matchLabels": {"app": "web"}}}]}])
            assert_reaches(ns, "client", {"web"})
            assert_reaches(ns, "web", {"web", "db"})

            # iptables has no hook between IPVS and the node's own sockets, so there the Service's address counts too.
            addresses = [{"ipBlock": {"cidr": "10.96.0.0/16"}}] if firewall == "iptables" else []
            add_policy(ns, "web", "Egress", [{"to": [{"podSelector": {"matchLabels": {"app": "db"}}}, *addresses]}])
            assert_reaches(ns, "web", {"db"})
