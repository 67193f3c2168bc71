"""Requests go on being answered while pods are replaced, and while wherry is."""

import json
import subprocess

import pytest

from tests.e2e.machine import until
from tests.e2e.namespace import container, shell
from tests.e2e.network.cluster import SERVE, expose

pytestmark = pytest.mark.clusters("nftables")


def keep_asking(ns, name, target, node):
    asking = f"trap exit TERM; for _ in $(seq 9000); do wget -qO- {target} || echo FAILED; usleep 20000; done"
    ns.start(container(asking), name=name, nodeName=node)


def test_a_rolling_update_drops_no_request(cluster, ns):
    main = container(SERVE, ports=[{"name": "web", "containerPort": 80}], lifecycle={"preStop": shell("sleep 2")})
    main["readinessProbe"] = {"httpGet": {"port": 80}, "periodSeconds": 1}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [main]}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    ns.api("POST", f"/apis/apps/v1/namespaces/{ns.name}/deployments", {"metadata": {"name": "web"}, "spec": spec})
    ns.service("web", "web")
    ns.kubectl("rollout", "status", "deployment/web")
    old = set(ns.names())
    keep_asking(ns, "client", "web:8080", "node-2")
    until(lambda: old <= set(ns.logs("client").split()))

    ns.kubectl("rollout", "restart", "deployment/web")
    ns.kubectl("rollout", "status", "deployment/web")
    until(lambda: old.isdisjoint(ns.names()))

    answers = set(ns.logs("client").split())
    assert "FAILED" not in answers
    assert len(answers - old) == 3


def test_traffic_flows_on_while_wherry_restarts_and_lookups_wait_for_it(cluster, ns):
    machine = cluster.machine
    ns.serve("web", "node-1")
    address = ns.service("web", "web")["clusterIP"]
    through_ingress = expose(ns)
    keep_asking(ns, "client", f"{address}:8080", "node-3")
    until(lambda: ns.logs("client"))
    layout, lookup = machine.layouts()[2], ["busybox", "nslookup", "-type=a", "-timeout=60", "-retry=1"]
    log = next(layout.logs.glob(f"{ns.name}_client_*/main/0.log"))
    holder = machine.run("pgrep", "-f", f"keeper of namespaces of {layout.name}").strip()
    lookup = ["nsenter", f"--target={holder}", "--net", *lookup, f"web.{ns.name}.svc.cluster.local", "10.96.0.10"]

    machine.stop_wherry("KILL")
    until(lambda: machine.attempt("pgrep", "-f", "wherry.localnodes.main").returncode)
    assert machine.run(*through_ingress) == "web\n"
    with machine.background(*lookup, stdout=subprocess.PIPE) as question:
        answered = log.read_text().count("\n")
        until(lambda: log.read_text().count("\n") > answered + 20)
        assert question.poll() is None
        machine.up(**cluster.settings)

        assert machine.run(*through_ingress) == "web\n"
        assert address in question.communicate(timeout=10)[0]
    assert set(ns.logs("client").split()) == {"web"}
    assert json.loads(ns.kubectl("get", "pod/web", "-ojson"))["status"]["containerStatuses"][0]["restartCount"] == 0
