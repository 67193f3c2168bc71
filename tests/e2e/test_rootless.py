"""An ordinary user runs real containers."""

import json
from contextlib import contextmanager

import pytest

from tests.addons.gateway import manifests as gateway
from tests.e2e.machine import until
from tests.e2e.namespace import Namespace, container, mount
from tests.e2e.user import AS_ALICE, FIRST_SUBORDINATE, UID, User

HOST = "192.0.2.2"
_REAL = ("--detach", "--runtime", "containerd")
# The link leads nowhere. It gives the machine an address and a default route, as most have.
_NETWORK = f"""
link add lan type bridge
link set lan up
address add {HOST}/24 dev lan
route add default via 192.0.2.1
"""
_SERVE = "mkdir -p -m 700 /data/own; [ -e /data/own/index.html ] || echo $RANDOM$RANDOM >/data/own/index.html"
_WEB = f"{_SERVE}; httpd -p 8080 -h /data/own; echo serving; trap exit TERM; sleep 1000 & wait"
_ASK = """
import sys, urllib.request
try:
    print(urllib.request.urlopen(sys.argv[1], timeout=1).read().decode(), end="")
except OSError as error:
    print(error)
"""


@pytest.fixture
def alice(machine):
    machine.run("ip", "-batch", "-", stdin=_NETWORK)
    return User(machine)


def ask(user, url):
    return user.run("python", "-I", "-S", "-c", _ASK, url)


def inside(ns, pod, script):
    result = ns.machine.attempt("kubectl", "--namespace", ns.name, "exec", pod, "--", "sh", "-c", script)
    return result.stdout + result.stderr


def start_web(ns, node, **fields):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    ns.create("persistentvolumeclaims", "data", spec=claim)
    ns.start(
        container(
            _WEB,
            volumeMounts=[mount("data"), mount("scratch")],
            readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1},
            **fields,
        ),
        name="web",
        labels={"app": "web"},
        nodeName="",
        nodeSelector={"kubernetes.io/hostname": node},
        securityContext={"runAsUser": 1000, "fsGroup": 2000},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "scratch"}],
    )
    port = {"port": 81, "targetPort": 8080, "nodePort": 30080}
    ns.create("services", "web", spec={"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [port]})


@contextmanager
def server_on(machine, address):
    (machine.folder / "site").mkdir(exist_ok=True)
    (machine.folder / "site/index.html").write_text("of the host\n")
    with machine.background("busybox", "httpd", "-f", "-p", address, "-h", machine.folder / "site"):
        until(lambda: ask(machine, f"http://{address}") == "of the host\n")
        yield


def test_a_pod_has_a_service_a_name_a_policy_a_volume_and_published_ports(alice):
    started = alice.attempt("wherry", "up", "--detach")
    assert "with 1 node." in started.stdout, started.stderr
    assert "pods run without their limits" in started.stderr  # No user manager knows this user.
    alice.pack_busybox()
    with alice.api() as api, server_on(alice, "127.0.0.1:7001"), server_on(alice, f"{HOST}:7002"):
        ns = Namespace(alice, api, "shop")
        limits = {"limits": {"memory": "64Mi"}}
        start_web(ns, "alpha", resources=limits, ports=[{"containerPort": 8080, "hostPort": 7070}])
        ns.start(name="client")
        ns.start(name="stranger", securityContext={"runAsUser": 70_000})
        backend = {"service": {"name": "web", "port": {"number": 81}}}
        networking = "/apis/networking.k8s.io/v1/namespaces/shop"
        api("POST", f"{networking}/ingresses", {"metadata": {"name": "web"}, "spec": {"defaultBackend": backend}})
        edge = gateway.gateway("edge", gateway.listener(port=7090))
        for objects in (gateway.definitions(), [edge, gateway.route("web", gateway.to({"name": "web", "port": 81}))]):
            for each in objects:
                each["metadata"].pop("namespace", None)
            listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
            until(
                lambda listed=listed: (
                    ns.machine.attempt("kubectl", "-n", "shop", "apply", "-f-", stdin=listed).returncode == 0
                )
            )
        ns.ready("web")
        ns.ready("client")

        [file] = alice.data.glob("volumes/*/own/index.html")
        page = file.read_text()
        assert file.stat().st_uid == FIRST_SUBORDINATE + 999
        assert inside(ns, "web", "touch /scratch/new; stat -c %u:%g /scratch/new") == "1000:2000\n"
        assert ns.logs("web") == "serving\n"
        assert "without its limits" in ns.event("SettingIgnored")
        assert ns.finished("stranger")["status"]["reason"] == "IDNotMapped"
        until(lambda: inside(ns, "client", "wget -qO- web:81") == page)

        # The outside answers. The host's loopback does not, at any address that slirp4netns could take for it.
        places = f"{HOST}:7002 {HOST}:7001 10.94.0.2:7001 10.94.0.3:7001 10.94.0.100:7001"
        replies = inside(ns, "client", f"for at in {places}; do (timeout 1 wget -qO- $at && echo $at) & done; wait")
        assert [line for line in replies.splitlines() if line.endswith(("7001", "7002"))] == [f"{HOST}:7002"]
        alice.run("sh", "-c", "kill $(pgrep -x slirp4netns)")
        until(lambda: inside(ns, "client", f"timeout 1 wget -qO- {HOST}:7002") == "of the host\n")
        # What wherry itself is told to call there does.
        hook = {"name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:7001"}, "sideEffects": "None"}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}
        hooks = {"metadata": {"name": "a"}, "webhooks": [{**hook, "rules": [rule], "admissionReviewVersions": ["v1"]}]}
        api("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", hooks)
        with pytest.raises(LookupError, match="SSL"):  # It got as far as the handshake.
            ns.create("secrets", "a")

        # A node port, a host port, a Gateway's, and two that only root could have: a load balancer's and an Ingress's.
        for port in (30080, 7070, 7090, 8081, 8080):
            until(lambda port=port: ask(alice, f"http://{HOST}:{port}") == page)
        assert api("GET", f"{ns.root}/services/web")["status"]["loadBalancer"]["ingress"][0]["ip"] == HOST
        assert "only root may bind" in ns.event("PortMoved")
        assert "0.0.0.0:8081/TCP for Service shop/web, in place of 81" in alice.run("wherry", "status")

        # A policy goes by the client's own address, though every connection comes to the pod from wherry's.
        def allow(method, path, *blocks):
            rule = {"from": [{"ipBlock": block} for block in blocks], "ports": [{"port": 8080}]}
            policy = {"metadata": {"name": "some"}, "spec": {"podSelector": {}, "ingress": [rule]}}
            api(method, f"{networking}/networkpolicies{path}", policy)

        allow("POST", "", {"cidr": "0.0.0.0/0", "except": [f"{HOST}/32"]})
        for port in (30080, 7070, 8081):
            until(lambda port=port: ask(alice, f"http://{HOST}:{port}") != page)
        assert ask(alice, "http://127.0.0.1:30080") == ask(alice, f"http://{HOST}:8080") == page
        allow("PUT", "/some", {"cidr": "10.95.0.1/32"}, {"cidr": "192.0.2.0/24"})
        for port in (30080, 7070, 8081):
            until(lambda port=port: ask(alice, f"http://{HOST}:{port}") == page)
        api("DELETE", f"{networking}/networkpolicies/some")

        closed = {"metadata": {"name": "closed"}, "spec": {"podSelector": {"matchLabels": {"app": "web"}}}}
        api("POST", f"{networking}/networkpolicies", closed)
        until(lambda: "timed out" in ask(alice, "http://127.0.0.1:30080"))
        assert page not in inside(ns, "client", "timeout 1 wget -qO- web:81")

        api("DELETE", f"{ns.root}/services/web")
        until(lambda: "refused" in ask(alice, "http://127.0.0.1:30080"))


def test_two_nodes_outlive_wherry_come_back_from_a_backup_and_leave_nothing(alice):
    untouched = alice.root.traces()
    alice.up(nodes=2)
    alice.pack_busybox()
    with alice.api() as api:
        ns = Namespace(alice, api, "shop")
        start_web(ns, "node-2")
        ns.start(name="client", nodeName="node-1")
        first = ns.ready("web")["status"]["containerStatuses"]
        ns.ready("client")
    [file] = alice.data.glob("volumes/*/own/index.html")
    page = file.read_text()

    refused = alice.root.attempt("wherry", "down", "--data-dir", alice.data)
    assert f"runs without root, for the user {UID}" in refused.stderr
    assert "It lacks" not in alice.run("wherry", "backup", "create", alice.folder / "backup.zip")
    alice.stop_wherry("KILL")
    assert "with containers still running" in alice.attempt("wherry", "status").stdout
    alice.run("wherry", "up", "--detach")
    alice.run("wherry", "restart")
    until(lambda: inside(ns, "client", "wget -qO- web:81") == page)
    until(lambda: ask(alice, "http://127.0.0.1:30080") == page)
    assert json.loads(ns.kubectl("get", "pod/web", "--output=json"))["status"]["containerStatuses"] == first

    alice.run("wherry", "reset", "--yes", "--now")
    until(lambda: alice.root.traces() == untouched)
    alice.run("wherry", "reset", "--yes", "--volumes")
    assert not file.exists()
    alice.run("wherry", "backup", "restore", alice.folder / "backup.zip", "--yes")
    assert (file.read_text(), file.stat().st_uid) == (page, FIRST_SUBORDINATE + 999)
    until(lambda: alice.root.traces() == untouched)


def test_a_user_who_cannot_run_containers_is_told_how_to_and_keeps_a_usable_directory(alice):
    assert "Containers can run" in alice.run("wherry", "doctor")
    hide = 'for each in slirp4netns newuidmap; do mount --bind /dev/null $(command -v $each); done; exec "$@"'
    lacking = alice.root.attempt("unshare", "--mount", "sh", "-c", hide, "sh", *AS_ALICE, "wherry", "up", *_REAL)
    assert "sudo apt-get install slirp4netns uidmap`" in lacking.stderr
    alice.replace("/etc/subuid", "bob:100000:65536\n")
    remedy = f"sudo usermod --add-subuids {FIRST_SUBORDINATE + 65536}-{FIRST_SUBORDINATE + 131071} alice"
    assert remedy in alice.attempt("wherry", "doctor").stdout
    refused = alice.attempt("wherry", "up", *_REAL)
    assert (refused.returncode, remedy in refused.stderr, refused.stderr.count("\n")) == (1, True, 1)

    assert "1 simulated node" in alice.run("wherry", "up", "--detach")
    alice.replace("/etc/subuid", f"alice:{FIRST_SUBORDINATE}:65536\n")
    alice.run("wherry", "restart")
    assert "simulated" in alice.run("wherry", "status")


def test_a_user_does_not_open_nodes_that_root_made(alice):
    alice.run("mkdir", "-p", alice.data / "node/containerd")
    (alice.data / "wherry.json").write_text(json.dumps({"format": 2, "settings": {"runtime": "containerd"}}))
    assert "root made the cluster" in alice.attempt("wherry", "down").stderr
