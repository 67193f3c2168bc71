"""Both IP families, and addresses from a pool, on a machine whose IPv6 route comes from a router's advertisement."""

import json
import subprocess

from tests.e2e.machine import until
from tests.e2e.namespace import container
from tests.e2e.network.cluster import HOST, new_cluster, python
from tests.e2e.network.test_services import nodes

MACHINE, NEIGHBOUR = "2001:db8:7::1", "2001:db8:7::2"
ADVERTISE = """
import socket, struct
router = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
router.bind(("fe80::7", 0, 0, socket.if_nametoindex("eth0")))
router.sendto(struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, 9000, 0, 0), ("ff02::1", 0))
"""
PREPARE = f"""
    ip address add {MACHINE}/64 dev uplink nodad
    for address in {NEIGHBOUR} fe80::7; do ip -n neighbour address add $address/64 dev eth0 nodad; done
    ip -n neighbour route add default via {MACHINE}
    until ip -6 route show default | grep -q fe80::7; do ip netns exec neighbour python -ISc '{ADVERTISE}' || true; done
"""
FIRST_HEARD = """
import socket
listener = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
listener.bind(("::", 5354))
print(flush=True)
print(listener.recv(99).decode())
"""
SEND_BOTH_WAYS = """
import socket, sys, time
sender = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
while True:
    try:
        sender.sendto(b"link", ("ff02::1", 5354, 0, socket.if_nametoindex("eth0")))
        break
    except OSError:  # The address is still on trial.
        time.sleep(0.1)
socket.socket(type=socket.SOCK_DGRAM).sendto(b"own", (sys.argv[1], 5354))
"""


def host(address):
    return f"[{address}]" if ":" in address else address


def check_that_a_link_local_address_leads_nowhere(ns, pod, entry=()):
    """`entry` runs a command on the pod's node."""
    with ns.machine.background(*entry, "python", "-ISc", FIRST_HEARD, stdout=subprocess.PIPE) as listener:
        listener.stdout.readline()
        assert ns.execute(pod, *python(SEND_BOTH_WAYS, ns.pod(pod)["status"]["hostIP"])) == ""
        assert listener.stdout.readline() == "own\n"


def check_each_family(cluster, ns, count):
    near, far, _ = nodes(cluster)
    script = "mkdir /www; hostname > /www/index.html; httpd -f -p 80 -h /www & trap exit TERM; wait"
    mounts = [{"name": "host", "mountPath": "/host"}]
    for name, node in (("client", near), ("web", far)):
        main = container(script, volumeMounts=mounts, readinessProbe={"httpGet": {"port": 80}, "periodSeconds": 1})
        ns.start(main, name=name, labels={"app": name}, nodeName=node, volumes=[HOST])
    ports = [{"port": 8080, "targetPort": 80}]
    spec = ns.service(
        "web", "web", ports, type="LoadBalancer", ipFamilyPolicy="PreferDualStack", sessionAffinity="ClientIP"
    )
    sixth = ns.service("sixth", "web", ports, ipFamilies=["IPv6"])
    backend = {"service": {"name": "sixth", "port": {"number": 8080}}}
    ingresses = f"/apis/networking.k8s.io/v1/namespaces/{ns.name}/ingresses"
    ns.api("POST", ingresses, {"metadata": {"name": "web"}, "spec": {"defaultBackend": backend}})
    pods = [each["ip"] for each in ns.ready("web")["status"]["podIPs"]]
    own = ns.ready("client")["status"]
    assert len(pods) == len(spec["clusterIPs"]) == len(own["hostIPs"]) == count

    targets = [*map(host, pods), *(f"{host(each)}:8080" for each in spec["clusterIPs"]), "sixth:8080"]
    inside = {f"target{number}": f"'{each}'" for number, each in enumerate(targets)}
    until(lambda: ns.reaches("client", inside) == set(inside))
    assert sixth["clusterIP"] in ns.execute("client", "nslookup", "-type=aaaa", f"sixth.{ns.name}.svc.cluster.local")

    def from_outside(target):
        curl = ("curl", "--silent", "--max-time", "1", target)
        return cluster.machine.attempt("ip", "netns", "exec", "neighbour", *curl).stdout == "web\n"

    pooled = until(lambda: ns.api("GET", f"{ns.root}/services/web")["status"]["loadBalancer"]["ingress"])
    published = [f"{host(each['ip'])}:8080" for each in pooled] + [host(MACHINE)]
    published += [f"{host(each['ip'])}:{spec['ports'][0]['nodePort']}" for each in own["hostIPs"]]
    assert len(pooled) == count
    until(lambda: all(map(from_outside, published)))
    assert not from_outside(host(max(pods, key=len)))

    ns.policy("closed", podSelector={"matchLabels": {"app": "web"}})
    until(lambda: not ns.reaches("client", inside) and not from_outside(host(MACHINE)))
    peers = [{"podSelector": {"matchLabels": {"app": "client"}}}, {"ipBlock": {"cidr": "fd00:10:95::1/128"}}]
    ns.policy("open", podSelector={"matchLabels": {"app": "web"}}, ingress=[{"from": peers}])
    until(lambda: ns.reaches("client", inside) == set(inside) and from_outside(host(MACHINE)))


def test_two_nodes_carry_both_families_and_a_pooled_address_moves(containers_can_run, kubectl, tmp_path):
    network = {"cluster-cidr": "10.244.0.0/16,fd00:10:244::/48"}
    network["load-balancer-pool"] = ["192.168.8.1-192.168.8.9", "2001:db8:8::/120"]
    with new_cluster(tmp_path, kubectl, 2, PREPARE, **network) as cluster, cluster.ns() as ns:
        machine = cluster.machine
        assert "fe80::7" in machine.run("ip", "-6", "route", "show", "default")
        check_each_family(cluster, ns, 2)
        holder = machine.run("pgrep", "-f", f"keeper of namespaces of {machine.layout.name}").strip()
        check_that_a_link_local_address_leads_nowhere(ns, "client", ("nsenter", f"--target={holder}", "--net"))

        # The machine has the first node's link address for both, and must be told that they have moved.
        ns.api("DELETE", f"/apis/networking.k8s.io/v1/namespaces/{ns.name}/networkpolicies")
        service = ns.api("GET", f"{ns.root}/services/web")
        first = service["metadata"]["annotations"]["wherry.dev/announced-by"]
        machine.kubectl("label", f"node/{first}", "node.kubernetes.io/exclude-from-external-load-balancers=")
        hardware = json.loads(cluster.on_node(first, "ip", "-json", "link", "show", "eth0"))[0]["address"]
        for address in (each["ip"] for each in service["status"]["loadBalancer"]["ingress"]):
            until(lambda address=address: hardware not in machine.run("ip", "neighbour", "show", address))
            until(lambda address=address: f"{address}/" not in cluster.on_node(first, "ip", "address"))
            until(lambda address=address: machine.attempt("curl", "-sm1", f"{host(address)}:8080").stdout == "web\n")
