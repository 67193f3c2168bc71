"""Real machines join a cluster."""

import subprocess
import time

from cryptography import x509

from tests.e2e.hosts import new_host
from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import condition, container, mount, shell
from tests.e2e.network.cluster import INGRESS_RULE, SERVE, WebNamespace, expose

TIMED_OUT = 28  # Of curl.
CERTIFICATE_SECONDS = 30  # A node renews with a fifth of this left at least, and must be able to start within it.


def expiry(host, purpose):
    pem = (host.data / "pki" / f"kubelet-{purpose}-current.pem").read_bytes()
    return x509.load_pem_x509_certificate(pem).not_valid_after_utc.timestamp()


def test_two_nodes_join_run_pods_outlive_their_certificates_and_shut_down_in_order(machine, tmp_path):
    server, near, far = (new_host(machine, *each) for each in (("server", 1, 2), ("near", 1, 3), ("far", 2, 2)))
    config = server.config(server={"signing-seconds": CERTIFICATE_SECONDS})
    server.wherry("up --detach --runtime containerd --node-name server --listen 0.0.0.0 --config", config)
    machine.environment["KUBECONFIG"] = str(tmp_path / "kubeconfig")
    (tmp_path / "kubeconfig").write_text(server.wherry("kubeconfig").replace("127.0.0.1", server.address))
    join_command = server.wherry("token create")
    near.join(join_command)
    assert "Node near has it." in server.pack_busybox()
    far.join(join_command)
    first_expiry = max(expiry(host, purpose) for host in (near, far) for purpose in ("client", "server"))
    until(lambda: "node far now has the image" in server.log())

    with machine.api() as api:
        ns = WebNamespace(machine, api, "joined")
        for name in ("server", "near", "far"):
            ns.serve(f"on-{name}", name, labels={"app": "web"})
        ns.service("web", "web")
        ns.ready("on-far")
        until(lambda: ns.fetch("on-far", "web:8080", 20) == {"on-server", "on-near", "on-far"})
        ways = [machine.run(*server.command("ip", "route", "get", ns.address(pod))) for pod in ("on-near", "on-far")]
        assert ["wh-vx-" in way for way in ways] == [False, True]
        ns.execute("on-near", "sh", "-c", "head -c 300000 /dev/zero > /www/large")
        assert ns.execute("on-far", "sh", "-c", f"wget -qO- {ns.address('on-near')}/large | wc -c") == "300000"

        machine.run(
            "sh", "-ec", f"ip route add 10.244.0.0/16 via {near.address}; ip route add 10.96.0.0/16 via {near.address}"
        )
        for target in (ns.address("on-near"), "10.96.0.10:53"):  # The router between the hosts is no node.
            assert machine.attempt("curl", "--connect-timeout", "1", target).returncode == TIMED_OUT

        guarded = WebNamespace(machine, api, "guarded")
        guarded.serve("web", "far")
        guarded.service("web", "web")
        curl = [*expose(guarded), "--max-time", "1"]
        assert guarded.kubectl("get", "ingress/web", "--output=jsonpath={..ip}") == server.address
        guarded.policy("closed", podSelector={})
        until(lambda: machine.attempt(*curl).returncode == TIMED_OUT)
        guarded.policy("ingress", podSelector={}, ingress=[INGRESS_RULE])
        until(lambda: machine.attempt(*curl).stdout == "web\n")

        machine.run(*near.command("sh", "-c", "ip link set eth0 down; ip link set eth0 up"))
        machine.run(*near.command("ip", "route", "add", "default", "via", "192.168.1.1"))
        until(lambda: ns.fetch("on-near", "web:8080", 20) == {"on-server", "on-near", "on-far"})

        for host in (near, far):
            until(lambda: all(host.log().count(f"new {kind} certificate") >= 2 for kind in ("client", "server")))  # noqa: B023
        until(lambda: time.time() > first_expiry)
        assert (far.data / "pki" / "kubelet-client-current.pem").is_symlink()
        assert ns.execute("on-far", "hostname") == "on-far"
        assert len(machine.kubectl("top", "nodes", "--no-headers").splitlines()) == 3

        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        ns.create("persistentvolumeclaims", "data", spec=claim)
        holder = container(volumeMounts=[mount("data")], lifecycle={"preStop": shell("echo bye > /data/note")})
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        ns.start(holder, nodeName="", nodeSelector={"kubernetes.io/hostname": "far"}, volumes=volumes)
        ns.ready()

        # A node whose certificate runs out while it is stopped must join again, so it stops with a fresh one.
        until(lambda: expiry(far, "client") - time.time() > CERTIFICATE_SECONDS * 0.8)
        machine.run("sh", "-c", f"kill -TERM $(cat {far.data}/wherry.pid)")
        until(lambda: not (far.data / "wherry.pid").exists())
        far.wherry("up --detach")
        assert (ns.main()["restartCount"], list(far.data.glob("volumes/*/note"))) == (0, [])

        archive = tmp_path / "saved.tar"
        server.wherry("image export", IMAGE, "--output", archive)
        assert "Only this node has it" in near.wherry("image import", archive)
        assert "Node far has it." in server.pack_busybox("spare:1")
        server.wherry("image remove spare:1")
        assert "joined/on-far" in machine.attempt(*server.command("wherry", "image", "remove", IMAGE)).stdout
        rows = [line.split() for line in server.wherry("image list").splitlines() if "docker.io" in line]
        assert [(row[0], row[-1]) for row in rows] == [(f"docker.io/library/{IMAGE}", "far,near,server")]

        holding = {"preStop": shell("until test -e /go; do sleep 0.1; done")}
        ns.start(container(SERVE, lifecycle=holding), name="slow", labels={"app": "slow"}, nodeName="near")
        ns.service("slow", "slow", [{"port": 80}])
        until(lambda: ns.fetch("on-server", "slow") == {"slow"})
        with machine.background(*near.command("wherry", "down"), stdout=subprocess.PIPE) as down:
            assert down.stdout.readline() == "Traffic is leaving the node.\n"
            assert condition(api("GET", "/api/v1/nodes/near"), "Ready")["message"] == "node is shutting down"
            until(lambda: "refused" in ns.fetch("on-server", "slow").pop())
            assert ns.fetch("on-server", ns.pod("slow")["status"]["podIP"]) == {"slow"}
            assert ns.fetch("on-server", "web:8080", 20) == {"on-server", "on-far"}
            ns.execute("slow", "touch", "/go")
            assert "Stopped joined/slow." in down.communicate()[0]

        pretence = "mkdir -p /run/systemd/system /run/bin; echo 'echo stopping' > /run/bin/systemctl"
        machine.run("sh", "-c", f"{pretence}; sed -i '1i#!/bin/sh' /run/bin/systemctl; chmod +x /run/bin/systemctl")
        machine.run(*far.command(f"PATH=/run/bin:{machine.environment['PATH']}", "wherry", "service", "stop"))
        assert [note.read_text() for note in far.data.glob("volumes/*/note")] == ["bye\n"]
        assert ns.pod()["status"]["reason"] == "Terminated"
        assert condition(api("GET", "/api/v1/nodes/far"), "Ready")["message"] == "node is shutting down"
        assert "wh" not in machine.run(*far.command("sh", "-c", "ip -brief link; nft list tables"))

    server.wherry("down")
    assert not [host.name for host in (server, near, far) if "Traceback" in host.log()]


def test_a_further_server_gets_the_keys_and_a_node_fails_over_to_it(machine, binaries, tmp_path):
    one, two, node = (new_host(machine, name, 1, number) for number, name in enumerate(("one", "two", "node"), 2))
    url = "http://192.168.1.1:2379"
    etcd = [
        binaries / "etcd",
        "--data-dir",
        tmp_path / "etcd",
        "--listen-client-urls",
        url,
        "--advertise-client-urls",
        url,
    ]
    with machine.background(*etcd, stderr=subprocess.DEVNULL):
        until(lambda: machine.attempt("curl", "--fail", f"{url}/health").returncode == 0)
        one.wherry(f"up --detach --runtime simulated --nodes 0 --listen {one.address} --store etcd://192.168.1.1:2379")
        join_command = one.wherry("token create --control-plane")
        mistyped = join_command.split()[:-1] + ["0" * 64]  # noqa: RUF005
        assert "--certificate-key is not the one" in machine.attempt(*two.command(*mistyped)).stderr
        assert not two.data.exists()
        two.join(join_command)
        node.join(one.wherry("token create"), "--runtime", "simulated")
        until(lambda: two.address in (node.data / "pki" / "servers.json").read_text())
        machine.environment["KUBECONFIG"] = str(two.data / "kubeconfig")

        machine.run("ip", "link", "set", "to-one", "down")
        machine.kubectl("create", "deployment", "web", "--image=web")
        machine.kubectl("rollout", "status", "deployment/web")

        node.wherry("down")
        assert "node NotReady" in " ".join(machine.kubectl("get", "nodes").split())
        node.wherry("up --detach")
        assert "node Ready" in " ".join(machine.kubectl("get", "nodes").split())
        for host in (node, two, one):
            host.wherry("down")
    assert not [host.name for host in (one, two, node) if "Traceback" in host.log()]
