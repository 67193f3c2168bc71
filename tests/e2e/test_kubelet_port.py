"""The kubelet's own port answers only those whom the cluster knows, and only as far as their rights go."""

import json
import subprocess

import pytest

from tests.builders import definition, resource
from tests.e2e.machine import new_machine, until
from tests.e2e.namespace import SLEEP, Namespace, container
from wherry.kubelet.server import ROUTES

# Runs on the machine. It reads a list of calls, and writes the status and the body of each reply.
CALLER = """
import http.client, json, os, pathlib, ssl, sys
from wherry.pki.kubeconfig import Kubeconfig

config = Kubeconfig.read(pathlib.Path(os.environ["KUBECONFIG"]))
trust = config.tls()
if sys.argv[1] != "certificate":
    authority = trust.get_ca_certs(binary_form=True)[0]
    trust = ssl.create_default_context(cadata=authority)
headers = {"Authorization": f"Bearer {sys.argv[1]}"} if sys.argv[1] not in ("", "certificate") else {}
for method, path in json.load(sys.stdin):
    connection = http.client.HTTPSConnection("10.244.0.1", 10260, context=trust)
    connection.request(method, path, headers=headers)
    reply = connection.getresponse()
    print(json.dumps([reply.status, reply.read().decode()]))
"""
WORDS = {"stats": ["summary"], "metrics": ["resource"]}
PATHS = ["/".join(("", route, *WORDS.get(route, ["shop", "pod", "main"])[:count])) for route, count in ROUTES]
EVERY_CALL = [(method, path) for path in (*PATHS, "/", "/unknown") for method in ("GET", "POST")]


@pytest.fixture(scope="module")
def shop(containers_can_run, kubectl, tmp_path_factory):
    with new_machine(tmp_path_factory.mktemp("port"), kubectl) as machine:
        machine.up(node={"port": 10260})
        machine.load_busybox()
        with machine.api() as api:
            ns = Namespace(machine, api, "shop")
            ns.start(container(f"echo hello; {SLEEP}"))
            until(lambda: ns.logs() == "hello\n")
            yield ns


def call(shop, credential, calls):
    output = shop.machine.run("python", "-c", CALLER, credential, stdin=json.dumps(calls))
    return dict(zip(calls, map(json.loads, output.splitlines()), strict=True))


def account(shop, name, *resources):
    """Its token. It may `get` the resources."""
    shop.create("serviceaccounts", name)
    if resources:
        root, metadata = "/apis/rbac.authorization.k8s.io/v1", {"name": name}
        rule = {"verbs": ["get"], "apiGroups": [""], "resources": resources, "resourceNames": ["alpha"]}
        shop.api("POST", f"{root}/clusterroles", {"metadata": metadata, "rules": [rule]})
        shop.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=shop:{name}")
    return shop.kubectl("create", "token", name).strip()


def port_of(machine):
    path = "jsonpath={.status.daemonEndpoints.kubeletEndpoint.Port}"
    return machine.kubectl("get", "node", "alpha", "--output", path)


def test_every_route_refuses_anonymous_callers_and_accounts_without_rights(shop):
    for credential, code in (("", 401), ("not-a-token", 401), (account(shop, "nobody"), 403)):
        assert {status for status, _ in call(shop, credential, EVERY_CALL).values()} == {code}


@pytest.mark.parametrize(
    ("subresource", "routes"),
    [
        ("stats", {"stats"}),
        ("metrics", {"metrics"}),
        ("pods", {"pods", "runningpods"}),
        ("healthz", {"healthz"}),
        ("proxy", {"flagz", "images", "pods", "runningpods", "healthz", "containerLogs", "", "unknown"}),
    ],
)
def test_a_right_to_read_opens_only_its_own_routes(shop, subresource, routes):
    replies = call(shop, account(shop, subresource, f"nodes/{subresource}"), EVERY_CALL)
    passed = {(method, path.split("/")[1]): status for (method, path), (status, _) in replies.items() if status != 403}
    assert passed == {("GET", route): 404 if route in ("", "unknown") else 200 for route in routes}


def test_an_administrators_certificate_opens_all(shop):
    replies = call(shop, "certificate", EVERY_CALL)
    assert {status for status, _ in replies.values()} == {200, 400, 404}
    assert replies["GET", "/containerLogs/shop/pod/main"] == [200, "hello\n"]
    assert 'pod="pod"' in replies["GET", "/metrics/resource"][1]
    assert port_of(shop.machine) == "10260"


def test_the_usual_port_is_closed_by_default(ns):
    assert ":10250" not in ns.machine.run("ss", "--listening", "--tcp", "--numeric")


def test_prometheus_operator_gets_its_ports_and_services_and_outsiders_do_not(machine):
    def endpoints(name):
        return machine.attempt("kubectl", "get", "endpoints", name, "--namespace=kube-system", "--no-headers").stdout

    def curl(url, *flags):
        return machine.attempt("curl", "--silent", "--insecure", *flags, url)

    monitors = definition(group="monitoring.coreos.com", names={"plural": "servicemonitors", "kind": "ServiceMonitor"})
    monitors["metadata"]["name"] = "servicemonitors.monitoring.coreos.com"
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:monitoring"}
    account = {"kind": "ServiceAccount", "namespace": "default", "name": "default"}
    binding = resource(f"{role['apiGroup']}/v1", "ClusterRoleBinding", "scraper", roleRef=role, subjects=[account])
    (folder := machine.folder / "manifests").mkdir()
    (folder / "monitoring.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [binding, monitors]})
    )

    machine.up(manifests=str(folder))

    scheduler = f"https://{until(lambda: endpoints('kube-scheduler')).split()[1]}/metrics"
    kubelet = "https://10.244.0.1:10250/metrics/cadvisor"
    token = ("--oauth2-bearer", machine.kubectl("create", "token", "default").strip())
    until(lambda: "scheduler_pending_pods" in curl(scheduler, *token).stdout)
    assert "machine_cpu_cores" in curl(kubelet, *token).stdout
    assert ("Forbidden" in curl(scheduler).stdout, "Unauthorized" in curl(kubelet).stdout) == (True, True)
    assert curl(kubelet, *token, "--interface", "127.0.0.1").returncode != 0
    until(lambda: json.loads(machine.run("wherry", "status", "--output=json"))["unhealthy"] == [])


def test_the_usual_port_opens_with_the_api_and_yields_to_another_program(machine):
    def restart(**settings):
        machine.stop_wherry("TERM")
        machine.up(**settings)

    machine.up(listen="0.0.0.0")
    until(lambda: port_of(machine) == "10250")

    machine.stop_wherry("TERM")
    squat = "import socket, signal; held = socket.create_server(('', 10250)); print(flush=True); signal.pause()"
    with machine.background("python", "-c", squat, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        machine.up()
        assert port_of(machine) == "0"
        assert "without a port of its own" in (machine.data / "wherry.log").read_text()
        with pytest.raises(AssertionError, match=r"Set node\.port to another port"):
            restart(node={"port": 10250})
