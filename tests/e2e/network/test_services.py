"""Real packets, from pods and from outside, to pods and Services."""

import json
from pathlib import Path

import pytest

from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import container, mount
from tests.e2e.network.cluster import CONCEALED, MACHINE, NEIGHBOUR, TRUSTED, UDP_ASK, python


def nodes(cluster):
    """Return three names. A smaller cluster repeats its last."""
    names = list(cluster.addresses)
    return [*names, names[-1], names[-1]][:3]


def in_kernel(cluster):
    return cluster.settings["network"].get("proxy") != "userspace"


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone")
def test_pods_reach_each_other_as_themselves_and_the_outside_as_the_machine(cluster, ns):
    """It depends on the firewall, the transport and the host's own rules, and not on the proxy."""
    for name, node in zip("abc", nodes(cluster), strict=True):
        ns.serve(name, node)
    at = {name: ns.address(name) for name in "abc"}

    for client, server in ("ab", "bc", "ca"):
        assert ns.fetch(client, f"{at[server]}/cgi-bin/who") == {f"{server} {at[client]}"}
    assert ns.fetch("b", f"{NEIGHBOUR}/cgi-bin/who") == {f"alpha {MACHINE}"}
    assert ns.fetch("b", f"{TRUSTED}/cgi-bin/who") == {f"alpha {at['b']}"}
    assert ns.reaches("b", {"open": NEIGHBOUR, "concealed": CONCEALED}) == {"open"}
    assert cluster.machine.run("curl", "--silent", at["c"]) == "c\n"

    is_tunnelled = cluster.settings["network"].get("transport") == "vxlan"
    assert ns.execute("a", "cat", "/sys/class/net/eth0/mtu") == ("1450" if is_tunnelled else "1500")
    ns.execute("b", "sh", "-c", "head -c 300000 /dev/zero > /www/large")
    assert ns.execute("a", "sh", "-c", f"wget -qO- {at['b']}/large | wc -c") == "300000"
    if len(cluster.addresses) > 1:
        assert ("wh-vx-" in cluster.on_node("node-1", "ip", "route", "get", at["b"])) == is_tunnelled


@pytest.mark.clusters("nftables", "iptables-vxlan", "userspace")
def test_a_service_is_found_by_name_spreads_its_load_and_refuses_when_empty(cluster, ns):
    """It depends on the proxy's back end, and needs several nodes."""
    first, second, third = nodes(cluster)
    ns.serve("client", first)
    for name, node in (("a", first), ("b", second), ("c", third)):
        ns.serve(name, node, labels={"app": "web"})
    ports = [{"name": "one", "port": 8080, "targetPort": "web"}, {"name": "two", "port": 81}]
    address = ns.service("web", "web", ports)["clusterIP"]
    ns.service("sticky", "web", sessionAffinity="ClientIP")
    ns.service("near", "web", internalTrafficPolicy="Local")
    ns.service("own", "client")
    ns.service("nobody", "nobody")
    client = ns.address("client")

    until(lambda: ns.fetch("client", "web:8080", 20) == {"a", "b", "c"})
    assert ns.fetch("client", f"web.{ns.name}.svc.cluster.local:81") <= {"a", "b", "c"}
    assert len(until(lambda: ns.fetch("client", "sticky:8080", 20) & {"a", "b", "c"})) == 1
    assert ns.fetch("client", "own:8080") == {"client"}
    assert "Connection refused" in ns.fetch("client", "nobody:8080").pop()
    assert "Connection refused" in ns.fetch("client", "web:9").pop()
    assert cluster.machine.run("curl", "--silent", f"{address}:8080").strip() in "abc"
    if first != second:
        assert ns.fetch("client", "near:8080", 10) == {"a"}
    if in_kernel(cluster):
        assert {answer.split()[1] for answer in ns.fetch("client", "web:81/cgi-bin/who", 10)} == {client}

    ns.patch("pods/a", {"metadata": {"labels": {"app": "other"}}})
    until(lambda: ns.fetch("client", "web:8080", 20) == {"b", "c"})
    ns.api("DELETE", f"{ns.root}/services/web")
    until(lambda: "Connection refused" in ns.fetch("client", f"{address}:8080").pop())


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone", "userspace")
def test_the_outside_comes_in_by_node_ports_host_ports_and_load_balancers(cluster, ns):
    """It depends on the proxy's back end, and a lone node also serves loopback."""
    near, far, _ = nodes(cluster)
    ns.serve("web", near, ports=[{"containerPort": 81, "hostPort": 8181}])
    anywhere = ns.service("anywhere", "web", type="NodePort")["ports"][0]["nodePort"]
    local = ns.service("local", "web", type="LoadBalancer", externalTrafficPolicy="Local")
    ports = [{"port": 9090, "targetPort": 80}]
    ns.service("guarded", "web", ports, type="LoadBalancer", loadBalancerSourceRanges=[f"{TRUSTED}/32"])
    here, there = cluster.addresses[near], cluster.addresses[far]

    until(lambda: cluster.from_outside(f"{there}:{anywhere}") == "web")
    until(lambda: cluster.from_outside(f"{here}:8080") == "web")
    until(lambda: cluster.from_outside(f"{there}:9090", TRUSTED) == "web")
    assert cluster.from_outside(f"{there}:9090", NEIGHBOUR) == ""
    assert cluster.from_outside(f"{here}:8181") == "web"
    assert ns.fetch("web", f"{here}:8181") == {"web"}
    assert json.loads(cluster.from_outside(f"{here}:{local['healthCheckNodePort']}"))["localEndpoints"] == 1
    if in_kernel(cluster):
        assert cluster.from_outside(f"{here}:8080/cgi-bin/who") == f"web {NEIGHBOUR}"
    if near == far:
        assert cluster.machine.run("curl", "--silent", f"127.0.0.1:{anywhere}", "127.0.0.1:8181") == "web\nweb\n"
    else:
        assert cluster.from_outside(f"{there}:{local['ports'][0]['nodePort']}") == ""
        assert json.loads(cluster.from_outside(f"{there}:{local['healthCheckNodePort']}"))["localEndpoints"] == 0
        until(lambda: cluster.from_outside(f"{there}:8080") == "web")  # It is steered to the node with the endpoint.
        assert cluster.on_node(far, "curl", "--silent", f"{there}:{local['ports'][0]['nodePort']}") == "web\n"


@pytest.mark.clusters("nftables", "iptables-legacy-alone", "userspace")
def test_a_udp_flow_follows_its_service_to_a_new_pod(cluster, ns):
    """It depends on the proxy's back end."""
    first, second, third = nodes(cluster)
    ns.serve("client", first)
    ns.echo("old", second)
    ns.echo("new", third)
    address = ns.service("echo", "nobody", [{"port": 53, "targetPort": 5353, "protocol": "UDP"}])["clusterIP"]
    for name in ("client", "old", "new"):
        ns.ready(name)

    def ask():
        return ns.execute("client", *python(UDP_ASK, address, 53))

    assert "Error" in ask()
    for app in ("old", "new"):
        ns.patch("services/echo", {"spec": {"selector": {"app": app}}})
        until(lambda: ask() == app, 15)  # noqa: B023


@pytest.mark.clusters("nftables", "iptables-legacy-alone")
def test_a_pod_reaches_the_api_by_name_with_its_token(cluster, ns, kubectl):
    """It depends on whether the node shares the server's network namespace."""
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    flags = (
        f"--server https://kubernetes.default --certificate-authority {account}/ca.crt --token $(cat {account}/token)"
    )
    lent = {"kubectl": kubectl, **{name: Path("/", name) for name in ("lib", "lib64") if Path("/", name).exists()}}
    main = container(f"/kubectl {flags} auth whoami", volumeMounts=[mount(name, readOnly=True) for name in lent])
    volumes = [{"name": name, "hostPath": {"path": str(path)}} for name, path in lent.items()]

    lines = ns.output(main, volumes=volumes, nodeName=nodes(cluster)[2])

    assert any(f"system:serviceaccount:{ns.name}:default" in line for line in lines)


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone")
def test_rules_come_back_after_a_flush(cluster, ns):
    """Each firewall tells of a change in its own way. The userspace proxy has no rules."""
    node = nodes(cluster)[0]
    run = cluster.machine.run if len(cluster.addresses) == 1 else lambda *command: cluster.on_node(node, *command)
    ns.serve("web", node)
    ns.service("front", "web")
    ns.ready("web")
    until(lambda: ns.fetch("web", "front:8080") == {"web"})

    run("sh", "-c", "nft flush ruleset && iptables-legacy -t nat -F")

    until(lambda: ns.fetch("web", "front:8080") == {"web"})
    until(lambda: ns.fetch("web", f"{NEIGHBOUR}/cgi-bin/who") == {f"alpha {MACHINE}"})


@pytest.mark.clusters("nftables", "iptables-legacy-alone")
def test_every_node_has_the_image_its_own_name_and_its_measurements(cluster, ns):
    """It depends on whether nodes have namespaces of their own."""
    for node in cluster.addresses:
        assert ns.output(container("hostname"), name=node, nodeName=node, hostNetwork=True) == [
            node if len(cluster.addresses) > 1 else "alpha"
        ]
    assert IMAGE in cluster.machine.run("wherry", "image", "list")
    assert [line.split()[0] for line in cluster.machine.kubectl("top", "nodes", "--no-headers").splitlines()] == list(
        cluster.addresses
    )


@pytest.mark.clusters("nftables", "iptables-vxlan", "iptables-legacy-alone", "userspace")
def test_the_log_names_the_back_end(cluster):
    log = (cluster.machine.data / "wherry.log").read_text()
    assert f"uses {cluster.settings['network'].get('proxy', 'nftables')}" in log
    assert ("iptables-legacy drops by default" in log) == ("uses iptables-legacy" in log)
