"""Real packets, from pods and from outside, to pods and Services."""

import json
from pathlib import Path

import pytest

from tests.e2e.machine import IMAGE, until
from tests.e2e.network.fleet import CONCEALED, MACHINE, NEIGHBOUR, TRUSTED, UDP_ASK, python
from tests.e2e.space import container, mount


def nodes(fleet):
    """Three names, which are all the same if there is one node."""
    return (list(fleet.addresses) * 3)[:3]


def in_kernel(fleet):
    return fleet.settings["network"].get("proxy") != "userspace"


def test_pods_reach_each_other_as_themselves_and_the_outside_as_the_machine(fleet, berth):
    for name, node in zip("abc", nodes(fleet), strict=True):
        berth.serve(name, node)
    at = {name: berth.address(name) for name in "abc"}

    for client, server in ("ab", "bc", "ca"):
        assert berth.fetch(client, f"{at[server]}/cgi-bin/who") == {f"{server} {at[client]}"}
    assert berth.fetch("b", f"{NEIGHBOUR}/cgi-bin/who") == {f"ship {MACHINE}"}
    assert berth.fetch("b", f"{TRUSTED}/cgi-bin/who") == {f"ship {at['b']}"}
    assert berth.reaches("b", {"open": NEIGHBOUR, "concealed": CONCEALED}) == {"open"}
    assert fleet.machine.run("curl", "--silent", at["c"]) == "c\n"

    is_tunnelled = fleet.settings["network"].get("transport") == "vxlan"
    assert berth.execute("a", "cat", "/sys/class/net/eth0/mtu") == ("1450" if is_tunnelled else "1500")
    berth.execute("b", "sh", "-c", "head -c 300000 /dev/zero > /www/large")
    assert berth.execute("a", "sh", "-c", f"wget -qO- {at['b']}/large | wc -c") == "300000"
    if len(fleet.addresses) > 1:
        assert ("wh-vx-" in fleet.on_node("node-1", "ip", "route", "get", at["b"])) == is_tunnelled


def test_a_service_is_found_by_name_spreads_its_load_and_refuses_when_empty(fleet, berth):
    first, second, third = nodes(fleet)
    berth.serve("client", first)
    for name, node in (("a", first), ("b", second), ("c", third)):
        berth.serve(name, node, labels={"app": "web"})
    ports = [{"name": "one", "port": 8080, "targetPort": "web"}, {"name": "two", "port": 81}]
    address = berth.service("web", "web", ports)["clusterIP"]
    berth.service("sticky", "web", sessionAffinity="ClientIP")
    berth.service("near", "web", internalTrafficPolicy="Local")
    berth.service("own", "client")
    berth.service("nobody", "nobody")
    client = berth.address("client")

    until(lambda: berth.fetch("client", "web:8080", 20) == {"a", "b", "c"})
    assert berth.fetch("client", f"web.{berth.name}.svc.cluster.local:81") <= {"a", "b", "c"}
    assert len(until(lambda: berth.fetch("client", "sticky:8080", 20) & {"a", "b", "c"})) == 1
    assert berth.fetch("client", "own:8080") == {"client"}
    assert "Connection refused" in berth.fetch("client", "nobody:8080").pop()
    assert "Connection refused" in berth.fetch("client", "web:9").pop()
    assert fleet.machine.run("curl", "--silent", f"{address}:8080").strip() in "abc"
    if first != second:
        assert berth.fetch("client", "near:8080", 10) == {"a"}
    if in_kernel(fleet):
        assert {answer.split()[1] for answer in berth.fetch("client", "web:81/cgi-bin/who", 10)} == {client}

    berth.patch("pods/a", {"metadata": {"labels": {"app": "other"}}})
    until(lambda: berth.fetch("client", "web:8080", 20) == {"b", "c"})
    berth.api("DELETE", f"{berth.root}/services/web")
    until(lambda: "Connection refused" in berth.fetch("client", f"{address}:8080").pop())


def test_the_outside_comes_in_by_node_ports_host_ports_and_load_balancers(fleet, berth):
    near, far, _ = nodes(fleet)
    berth.serve("web", near, ports=[{"containerPort": 81, "hostPort": 8181}])
    anywhere = berth.service("anywhere", "web", type="NodePort")["ports"][0]["nodePort"]
    local = berth.service("local", "web", type="LoadBalancer", externalTrafficPolicy="Local")
    ports = [{"port": 9090, "targetPort": 80}]
    berth.service("guarded", "web", ports, type="LoadBalancer", loadBalancerSourceRanges=[f"{TRUSTED}/32"])
    here, there = fleet.addresses[near], fleet.addresses[far]

    until(lambda: fleet.from_outside(f"{there}:{anywhere}") == "web")
    until(lambda: fleet.from_outside(f"{here}:8080") == "web")
    until(lambda: fleet.from_outside(f"{there}:9090", TRUSTED) == "web")
    assert fleet.from_outside(f"{there}:9090", NEIGHBOUR) == ""
    assert fleet.from_outside(f"{here}:8181") == "web"
    assert berth.fetch("web", f"{here}:8181") == {"web"}
    assert json.loads(fleet.from_outside(f"{here}:{local['healthCheckNodePort']}"))["localEndpoints"] == 1
    if in_kernel(fleet):
        assert fleet.from_outside(f"{here}:8080/cgi-bin/who") == f"web {NEIGHBOUR}"
    if near == far:
        assert fleet.machine.run("curl", "--silent", f"127.0.0.1:{anywhere}", "127.0.0.1:8181") == "web\nweb\n"
    else:
        assert fleet.from_outside(f"{there}:{local['ports'][0]['nodePort']}") == ""
        assert json.loads(fleet.from_outside(f"{there}:{local['healthCheckNodePort']}"))["localEndpoints"] == 0
        assert fleet.on_node(far, "curl", "--silent", f"{there}:{local['ports'][0]['nodePort']}") == "web\n"


def test_a_udp_flow_follows_its_service_to_a_new_pod(fleet, berth):
    first, second, third = nodes(fleet)
    berth.serve("client", first)
    berth.echo("old", second)
    berth.echo("new", third)
    address = berth.service("echo", "nobody", [{"port": 53, "targetPort": 5353, "protocol": "UDP"}])["clusterIP"]
    for name in ("client", "old", "new"):
        berth.ready(name)

    def ask():
        return berth.execute("client", *python(UDP_ASK, address, 53))

    assert "Error" in ask()
    for app in ("old", "new"):
        berth.patch("services/echo", {"spec": {"selector": {"app": app}}})
        until(lambda: ask() == app, 15)  # noqa: B023


def test_a_pod_reaches_the_api_by_name_with_its_token(fleet, berth, kubectl):
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    flags = (
        f"--server https://kubernetes.default --certificate-authority {account}/ca.crt --token $(cat {account}/token)"
    )
    lent = {"kubectl": kubectl, **{name: Path("/", name) for name in ("lib", "lib64") if Path("/", name).exists()}}
    main = container(f"/kubectl {flags} auth whoami", volumeMounts=[mount(name, readOnly=True) for name in lent])
    volumes = [{"name": name, "hostPath": {"path": str(path)}} for name, path in lent.items()]

    lines = berth.output(main, volumes=volumes, nodeName=nodes(fleet)[2])

    assert any(f"system:serviceaccount:{berth.name}:default" in line for line in lines)


def test_rules_come_back_after_a_flush(fleet, berth):
    if not in_kernel(fleet):
        pytest.skip("the userspace proxy has no rules")
    node = nodes(fleet)[0]
    run = fleet.machine.run if len(fleet.addresses) == 1 else lambda *command: fleet.on_node(node, *command)
    berth.serve("web", node)
    berth.service("front", "web")
    berth.ready("web")
    until(lambda: berth.fetch("web", "front:8080") == {"web"})

    run("sh", "-c", "nft flush ruleset && iptables-legacy -t nat -F")

    until(lambda: berth.fetch("web", "front:8080") == {"web"})
    until(lambda: berth.fetch("web", f"{NEIGHBOUR}/cgi-bin/who") == {f"ship {MACHINE}"})


def test_every_node_has_the_image_its_own_name_and_its_measurements(fleet, berth):
    for node in fleet.addresses:
        assert berth.output(container("hostname"), name=node, nodeName=node, hostNetwork=True) == [
            node if len(fleet.addresses) > 1 else "ship"
        ]
    assert IMAGE in fleet.machine.run("wherry", "image", "list")
    assert [line.split()[0] for line in fleet.machine.kubectl("top", "nodes", "--no-headers").splitlines()] == list(
        fleet.addresses
    )
    log = (fleet.machine.data / "wherry.log").read_text()
    assert f"uses {fleet.settings['network'].get('proxy', 'nftables')}" in log
    assert ("the host's firewall drops forwarded traffic" in log) == ("uses iptables-legacy" in log)
