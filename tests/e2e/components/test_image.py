"""The image that holds every component."""

from tests.e2e.machine import ROOT, until
from tests.e2e.namespace import Namespace
from tools import image
from wherry.api.level import ApiLevel
from wherry.cloud.marks import UNINITIALIZED

MERGE = "application/merge-patch+json"
TOOLS = "nft --version && { iptables-nft -m conntrack --help && /usr/sbin/ip -json link; } >/dev/null"
TOOLS += " && kubelet --version"


def initialise_as_a_cloud_does(machine, api):
    """Give the node its range, and then take over the route to another node."""
    node = api("GET", "/api/v1/nodes/alpha")
    assert (node["spec"]["providerID"], "podCIDR" in node["spec"]) == ("rack://alpha", False)
    assert node["metadata"]["annotations"]["alpha.kubernetes.io/provided-node-ip"] == "192.0.2.1"
    assert UNINITIALIZED in (taint["key"] for taint in node["spec"]["taints"])
    until(lambda: api("PATCH", "/api/v1/nodes/alpha", {"spec": {"podCIDR": "10.244.7.64/26", "taints": []}}, MERGE))

    status = {"addresses": [{"type": "InternalIP", "address": "192.0.2.2"}]}
    peer = {"metadata": {"name": "beta"}, "spec": {"podCIDR": "10.244.8.0/26"}, "status": status}
    until(lambda: "10.244.7.64/26" in machine.run("ip", "route"))  # wherry has started its parts afresh.
    until(lambda: api("POST", "/api/v1/nodes", peer))
    until(lambda: "10.244.8.0/26" in machine.run("ip", "route"))
    routed = {"type": "NetworkUnavailable", "status": "False", "reason": "RouteCreated"}
    api("PATCH", "/api/v1/nodes/beta/status", {"status": {"conditions": [routed]}}, MERGE)
    until(lambda: "10.244.8.0/26" not in machine.run("ip", "route"))
    api("DELETE", "/api/v1/nodes/beta")


def test_the_proxy_and_a_scheduler_run_from_the_image_on_a_node_of_an_outside_cloud(machine, tmp_path):
    machine.run("sh", "-ec", "ip link add cloud up type bridge; ip address add 192.0.2.1/24 dev cloud")
    cloud = {"provider": "external", "assigns-ranges": True}
    node = {"provider-id": "rack://{node}"}
    machine.up(bare=True, disable=["service-proxy"], cloud=cloud, node=node, **{"node-ip": "192.0.2.1"})
    (tmp_path / "wherry.tar").write_bytes(image.image())
    machine.run("wherry", "image", "import", tmp_path / "wherry.tar")
    (tmp_path / "wherry.tar").unlink()

    with machine.api() as api:
        manifest = (ROOT / "examples/add-ons/service-proxy.yaml").read_text()
        machine.kubectl("apply", "--filename=-", stdin=manifest.replace("localhost/wherry:1", image.TAG))
        until(lambda: api("GET", "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy")["status"]["numberReady"])
        initialise_as_a_cloud_does(machine, api)

        ns = Namespace(machine, api, "second")  # Its scheduler reaches the API through that proxy.
        for role in ("system:kube-scheduler", "system:volume-scheduler"):
            binding = f"create clusterrolebinding second-{role} --clusterrole {role} --serviceaccount second:default"
            machine.kubectl(*binding.split())
        config = "{kind: KubeSchedulerConfiguration, profiles: [{schedulerName: second}]}"
        script = f"echo '{config}' > /tmp/config && exec kube-scheduler --config /tmp/config --leader-elect=false"
        probe = {"httpGet": {"scheme": "HTTPS", "port": 10259, "path": "/readyz"}, "periodSeconds": 1}
        scheduler = {"name": "main", "image": image.TAG, "command": ["sh", "-c", script], "readinessProbe": probe}
        ns.start(scheduler, name="scheduler")
        until(lambda: ns.main("scheduler")["ready"] or ns.main("scheduler")["restartCount"])
        assert ns.main("scheduler")["ready"], ns.logs("scheduler")

        tools = {"name": "main", "image": image.TAG, "command": ["sh", "-c", TOOLS]}
        firewall, version = ns.output(tools, nodeName="", schedulerName="second")
        assert (firewall.split()[0], version.split("+")[0]) == ("nftables", f"Kubernetes v{ApiLevel.of().release}")
