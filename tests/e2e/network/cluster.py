"""A cluster of real nodes on a machine that has a neighbour, and pods that say who they are."""

import json
import sys
from contextlib import contextmanager

from tests.e2e.machine import IMAGE, new_machine, until
from tests.e2e.namespace import Namespace, container

MACHINE, NEIGHBOUR, CONCEALED, TRUSTED = "192.168.7.1", "192.168.7.2", "192.168.7.3", "192.168.7.4"
ROUTED = "192.168.7.5"  # The neighbour's address to which the cluster's ranges are open.
INGRESS_RULE = {"from": [{"ipBlock": {"cidr": "10.95.0.1/32"}}]}
_ADD_NEIGHBOUR = f"""
    ip netns add neighbour && ip link add uplink type veth peer name eth0 netns neighbour
    ip address add {MACHINE}/24 dev uplink && ip link set uplink up
    for address in {NEIGHBOUR} {CONCEALED} {TRUSTED} {ROUTED}; do ip -n neighbour address add $address/24 dev eth0; done
    ip -n neighbour link set eth0 up && ip -n neighbour route add default via {MACHINE}
"""
# At /cgi-bin/who, its name and the address that the request came from.
_WHO = r"""
    mkdir -p $ROOT/cgi-bin && cd $ROOT && hostname > index.html
    printf '#!/bin/sh\necho; echo $(hostname) $REMOTE_ADDR\n' > cgi-bin/who && chmod +x cgi-bin/who
    for port in 80 81; do busybox httpd -f -p 0.0.0.0:$port & done
"""
SERVE = f"ROOT=/www; {_WHO.replace('busybox ', '')} trap exit TERM; wait"
UDP_ECHO = """
import socket, sys
listener = socket.socket(type=socket.SOCK_DGRAM)
listener.bind(("", 5353))
while True:
    listener.sendto(socket.gethostname().encode(), listener.recvfrom(99)[1])
"""
UDP_ASK = """
import socket, sys
client = socket.socket(type=socket.SOCK_DGRAM)
client.bind(("", 40000))
client.settimeout(1)
client.sendto(b"?", (sys.argv[1], int(sys.argv[2])))
print(client.recv(99).decode())
"""
HOST = {"name": "host", "hostPath": {"path": "/"}}


def python(script, *arguments):
    """The machine's own, for a pod that mounts HOST."""
    return ["chroot", "/host", sys.executable, "-ISc", script, *map(str, arguments)]


def expose(ns):
    """Returns a curl command for Service `web`, through an Ingress."""
    backend = {"service": {"name": "web", "port": {"number": 8080}}}
    rule = {"host": f"{ns.name}.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    path = f"/apis/networking.k8s.io/v1/namespaces/{ns.name}/ingresses"
    ns.api("POST", path, {"metadata": {"name": "web"}, "spec": {"rules": [rule]}})
    address = until(lambda: ns.api("GET", f"{path}/web")["status"]["loadBalancer"]["ingress"][0]["ip"])
    command = ["curl", "--silent", "--fail", "--connect-timeout", "5", "--header", f"Host: {ns.name}.test", address]
    until(lambda: ns.machine.attempt(*command).returncode == 0)
    return command


class WebNamespace(Namespace):
    def serve(self, name, node, *, labels=None, ports=(), **spec):
        ports = [{"name": "web", "containerPort": 80}, *ports]
        main = container(SERVE, ports=ports, volumeMounts=[{"name": "host", "mountPath": "/host"}])
        main["readinessProbe"] = {"httpGet": {"port": 80}, "periodSeconds": 1}
        self.start(main, name=name, labels=labels or {"app": name}, nodeName=node, volumes=[HOST], **spec)

    def echo(self, name, node):
        main = {"name": "main", "image": IMAGE, "command": python(UDP_ECHO)}
        main["volumeMounts"] = [{"name": "host", "mountPath": "/host"}]
        self.start(
            main, name=name, labels={"app": name}, nodeName=node, volumes=[HOST], terminationGracePeriodSeconds=0
        )

    def address(self, name):
        return self.ready(name)["status"]["podIP"]

    def service(self, name, app, ports=({"port": 8080, "targetPort": "web"},), **spec):
        return self.create("services", name, spec={"selector": {"app": app}, "ports": ports, **spec})["spec"]

    def policy(self, name, **spec):
        path = f"/apis/networking.k8s.io/v1/namespaces/{self.name}/networkpolicies"
        return self.api("POST", path, {"metadata": {"name": name}, "spec": spec})

    def execute(self, pod, *command):
        """What it printed, errors too."""
        result = self.machine.attempt("kubectl", "--namespace", self.name, "exec", pod, "--", *command)
        return (result.stdout + result.stderr).strip()

    def fetch(self, pod, target, times=1):
        """The different answers to so many requests."""
        loop = 'for _ in $(seq $1); do timeout 1 wget -qO- "http://$0" 2>&1 || true; done'
        return set(self.execute(pod, "sh", "-c", loop, target, str(times)).splitlines()) - {"Terminated"}

    def reaches(self, pod, targets):
        """Of the targets, by name, those that answer."""
        tries = (
            f"(timeout 1.5 wget -qO- http://{at} >/dev/null 2>&1 && echo {name}) &" for name, at in targets.items()
        )
        return set(self.execute(pod, "sh", "-c", f"exec 2>/dev/null; {' '.join(tries)} wait").split())


class NetworkCluster:
    def __init__(self, machine, api, settings):
        self.machine, self.api, self.settings = machine, api, settings
        nodes = api("GET", "/api/v1/nodes")["items"]
        self.addresses = {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in nodes}

    def from_outside(self, target, source=NEIGHBOUR, *flags):
        command = ("curl", "--silent", "--max-time", "1", "--interface", source, *flags, f"http://{target}")
        return self.machine.attempt("ip", "netns", "exec", "neighbour", *command).stdout.strip()

    def on_node(self, node, *command):
        layout = self.machine.layouts()[int(node[-1]) - 1]
        holder = self.machine.run("pgrep", "-f", f"keeper of namespaces of {layout.name}").strip()
        return self.machine.run("nsenter", f"--target={holder}", "--net", *command)

    @contextmanager
    def ns(self):
        with WebNamespace.for_a_test(self.machine, self.api) as made:
            yield made
        self.api("DELETE", f"{made.root}/services")
        self.api("DELETE", made.root)


@contextmanager
def new_cluster(folder, kubectl, nodes, prepare="", **network):
    settings = {"nodes": nodes, "node-name": "node-1", "network": network} | (
        {"node-ip": MACHINE} if nodes == 1 else {}
    )
    with new_machine(folder, kubectl) as machine:
        machine.run("sh", "-ec", _ADD_NEIGHBOUR + prepare)
        script = f"ROOT={json.dumps(str(folder / 'www'))}; {_WHO} wait"
        with machine.background("ip", "netns", "exec", "neighbour", "sh", "-c", script):
            until(lambda: machine.attempt("curl", "--silent", NEIGHBOUR).stdout)
            before = machine.traces()
            machine.up(**settings)
            machine.pack_busybox()
            with machine.api() as api:
                yield NetworkCluster(machine, api, settings)
            machine.run("wherry", "down")
            until(lambda: machine.traces() == before or {}[str((before, machine.traces()))], 10)
            assert "Traceback" not in (machine.data / "wherry.log").read_text()
