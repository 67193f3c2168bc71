"""wherry's components and upstream's stand in for each other, with kubeadm's flags, keys and identities."""

import json
import re

import pytest

from tests.e2e.components.kubeadm import ETC
from tests.e2e.namespace import container
from tests.e2e.network.cluster import WebNamespace

SERVE = "mkdir /www; hostname > /www/index.html; echo serving; trap exit TERM; httpd -f -p 80 -h /www & wait"
VERIFIED = f"--kubelet-certificate-authority={ETC}/pki/ca.crt"
HEALTH = ("https://127.0.0.1:10257/healthz", "https://127.0.0.1:10259/readyz")
HEALTH += ("http://127.0.0.1:10248/healthz", "http://127.0.0.1:10256/healthz")
FETCH = """
import ssl, sys, urllib.request
for url in sys.argv[1:]:
    urllib.request.urlopen(url, context=ssl._create_unverified_context())
"""


@pytest.mark.parametrize(("server", "others"), [("wherry", "upstream"), ("upstream", "wherry")])
def test_a_deployment_runs_behind_a_service(host, server, others):
    machine, maker = host.machine, getattr(host, others)
    host.from_manifest(host.upstream, "etcd")
    host.start_runtime()
    host.until(lambda: host.succeeds("busybox", "wget", "-qO-", "http://127.0.0.1:2381/health"))
    # This etcd is too old to report a watch's progress.
    level = ("--emulated-version=1.34", "--feature-gates=WatchList=false")
    host.from_manifest(getattr(host, server), "kube-apiserver", *level, VERIFIED)
    host.until(lambda: host.succeeds("kubectl", "get", "--raw", "/readyz"))
    host.from_manifest(maker, "kube-controller-manager", "--flex-volume-plugin-dir=/var/lib/volume-plugins")
    host.from_manifest(maker, "kube-scheduler")
    host.kubeadm("init phase bootstrap-token")
    host.start_node(maker)

    with machine.api() as api:
        ns, labels = WebNamespace(machine, api, "shop"), {"app": "web"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container(SERVE)]}}
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
        deployments = "/apis/apps/v1/namespaces/shop/deployments"
        api("POST", deployments, {"metadata": {"name": "web"}, "spec": spec})
        ns.service("web", "web", [{"port": 8080, "targetPort": 80}])
        host.until(lambda: api("GET", f"{deployments}/web")["status"]["availableReplicas"] == 2)
        pods = ns.names()
        serving = ["get", "csr", "--output=name", "--field-selector=spec.signerName=kubernetes.io/kubelet-serving"]
        machine.kubectl("certificate", "approve", *host.until(lambda: machine.kubectl(*serving).split()))
        root = host.root if others == "wherry" else "/var/lib/kubelet"
        host.until(lambda: host.succeeds("test", "-e", f"{root}/pki/kubelet-server-current.pem"))

        host.until(lambda: ns.fetch(pods[0], "web.shop.svc.cluster.local:8080", 12) == set(pods))
        assert ns.kubectl("logs", pods[1]) == "serving\n"
        assert ns.kubectl("exec", "-i", pods[1], "--", "cat", stdin="echo") == "echo"

        token = ns.kubectl("exec", pods[0], "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")
        review = api("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
        assert review["status"]["user"]["username"] == "system:serviceaccount:shop:default"
        for lease in ("kube-controller-manager", "kube-scheduler"):
            held = api("GET", f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{lease}")
            assert held["spec"]["holderIdentity"].startswith("alpha_")
        node = api("GET", "/api/v1/nodes/alpha")
        assert ("wherry" in node["status"]["nodeInfo"]["kubeletVersion"]) == (others == "wherry")
        assert node["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.34.")
        assert node["spec"]["podCIDR"] == "10.244.0.0/24"
        assert json.loads(machine.kubectl("get", "--raw", "/version"))["gitVersion"].count("wherry") == (
            server == "wherry"
        )
        machine.run("python", "-c", FETCH, *HEALTH)

        if others == "wherry":
            machine.run("sh", "-c", f"cat {ETC}/pki/front-proxy-ca.crt >>{ETC}/pki/ca.crt")
            host.until(lambda: host.log("kubelet").count("kubelet has started") == 2)
            assert ns.kubectl("logs", pods[1]) == "serving\n"

        api("DELETE", f"{deployments}/web")
        host.until(lambda: not ns.names())

    if others == "wherry":
        for name in ("kubelet", "kube-controller-manager", "kube-proxy"):
            host.stop(name)
        assert "wherry-proxy" in machine.run("nft", "list", "tables")
        machine.run(maker / "kube-proxy", "--cleanup")
        assert "wherry-proxy" not in machine.run("nft", "list", "tables")
    ours = ["kube-apiserver"] if server == "wherry" else ["kube-controller-manager", "kube-scheduler", "kube-proxy"]
    assert not re.findall(r".*(?:Traceback|is forbidden: User).*", "".join(map(host.log, ours)))
