"""The `proxy` subresource of pods, services and nodes, in front of a real web server."""

import json

import pytest

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container, mount
from wherry.api.pods import SIMULATED

PAGE = '<a href="/next">a</a> <img src="near.png"> <a href="//elsewhere.invalid/">b</a>'
SCRIPTS = {
    "echo": r'printf "Content-Type: text/plain\r\n\r\n%s %s %s" "$REQUEST_METHOD" "$REQUEST_URI" "$(cat)"',
    "moved": r'printf "HTTP/1.1 302 Found\r\nLocation: %s\r\n\r\n" "$(echo $QUERY_STRING | sed s/SELF/$HTTP_HOST/)"',
    "half": r'printf "Content-Type: text/plain\r\nContent-Length: 8\r\n\r\nhalf"',
}


@pytest.fixture
def web(ns):
    """The pod `web`, which declares port 8080, and also listens on 9090."""
    files = {"index.html": PAGE, "page.txt": PAGE} | {name: f"#!/bin/sh\n{text}" for name, text in SCRIPTS.items()}
    ns.create("configmaps", "site", data=files)
    items = [{"key": name, "path": f"cgi-bin/{name}" if name in SCRIPTS else name} for name in files]
    second = "cd /tmp; mkdir 'a b'; echo second >index.html; echo inner >'a b/index.html'"
    script = f"{second}; httpd -p 9090 -h /tmp; httpd -p 8080 -h /site; {SLEEP}"
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    ns.start(
        container(script, ports=[{"containerPort": 8080}], volumeMounts=[mount("site")], readinessProbe=probe),
        name="web",
        labels={"app": "web"},
        volumes=[{"name": "site", "configMap": {"name": "site", "items": items, "defaultMode": 0o755}}],
    )
    return ns.ready("web")


def get(ns, path):
    return ns.api("GET", f"{ns.root}/{path}")


def redirect(ns, path):
    reply, _ = ns.api.exchange("GET", f"{ns.root}/{path}")
    return reply.status, reply.getheader("Location")


def refusal(ns, path):
    reply, text = ns.api.exchange("GET", f"{ns.root}/{path}")
    return reply.status, json.loads(text)["message"]


def test_a_pod_is_reached_on_its_first_port_or_a_chosen_one(ns, web):
    assert ns.kubectl("get", "--raw", f"{ns.root}/pods/web/proxy/page.txt") == PAGE
    assert get(ns, "pods/web:9090/proxy/") == "second\n"
    assert get(ns, "pods/http:web:9090/proxy/") == "second\n"
    assert get(ns, "pods/web:9090/proxy/a%20b/") == "inner\n"
    echo = "/cgi-bin/echo?q=%26"
    assert ns.api("POST", f"{ns.root}/pods/web/proxy{echo}", [1]) == f"POST {echo} [1]"
    assert ns.api.exchange("GET", f"{ns.root}/pods/web/proxy/missing")[0].status == 404
    assert refusal(ns, "pods/web:81/proxy/")[0] == 503
    assert refusal(ns, "pods/web:http/proxy/") == (400, "a pod's port is given by its number, not as 'http'")


def test_half_a_reply_is_not_passed_off_as_whole_nor_logged_as_a_fault_of_the_server(ns, web):
    path = f"{ns.root}/pods/web/proxy/cgi-bin/half"

    assert "unexpected EOF" in ns.machine.attempt("kubectl", "get", "--raw", path).stderr
    assert "proxy/cgi-bin/half failed" not in (ns.machine.data / "wherry.log").read_text()


def test_a_browser_stays_behind_the_proxy(ns, web):
    prefix = f"{ns.root}/pods/web:8080/proxy"

    assert redirect(ns, "pods/web:8080/proxy?a=b") == (301, f"{prefix}/?a=b")
    assert get(ns, "pods/web:8080/proxy/") == PAGE.replace('"/next"', f'"{prefix}/next"')
    for sent, seen in {
        "/next": f"{prefix}/next",
        "http://SELF/next": f"{prefix}/next",
        "near": "near",
        "http://elsewhere.invalid/": "http://elsewhere.invalid/",
    }.items():
        assert redirect(ns, f"pods/web:8080/proxy/cgi-bin/moved?{sent}") == (302, seen)


def test_a_service_is_reached_by_the_name_or_number_of_a_port(ns, web):
    ports = [{"name": "site", "port": 80, "targetPort": 8080}, {"name": "other", "port": 81, "targetPort": 9090}]
    ns.create("services", "web", spec={"selector": {"app": "web"}, "ports": ports})
    ns.create("services", "plain", spec={"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 9090}]})
    ns.create("services", "idle", spec={"selector": {"app": "none"}, "ports": [{"port": 80}]})

    assert f'href="{ns.root}/services/web:site/proxy/next"' in until(lambda: get(ns, "services/web:site/proxy/"))
    assert get(ns, "services/web:other/proxy/") == get(ns, "services/web:81/proxy/") == "second\n"
    assert until(lambda: get(ns, "services/plain/proxy/")) == "second\n"
    assert refusal(ns, "services/web:third/proxy/") == (503, 'no service port third found for service "web"')
    assert refusal(ns, "services/idle/proxy/") == (503, 'no endpoints available for service "idle"')


def test_an_external_name_is_not_followed(ns, web):
    spec = {"type": "ExternalName", "externalName": web["status"]["podIP"], "ports": [{"port": 8080}]}
    ns.create("services", "outside", spec=spec)

    assert refusal(ns, "services/outside:8080/proxy/") == (503, 'no endpoints available for service "outside"')


def test_a_simulated_pod_is_not_dialled_though_its_address_would_answer(ns, web):
    ns.api("POST", "/api/v1/nodes", {"metadata": {"name": ns.name, "labels": {SIMULATED: "true"}}})
    try:
        ns.start(name="ghost", nodeName=ns.name)
        address = web["status"]["podIP"]
        ns.patch("pods/ghost/status", {"status": {"podIP": address, "podIPs": [{"ip": address}]}})

        assert refusal(ns, "pods/ghost:8080/proxy/") == (503, "pod ghost is simulated, so nothing listens there")
    finally:
        ns.api("DELETE", f"/api/v1/nodes/{ns.name}")


def test_a_node_is_reached_at_its_kubelet(ns):
    uid = ns.start()["metadata"]["uid"]
    ns.ready()

    assert ns.kubectl("get", "--raw", "/api/v1/nodes/alpha/proxy/healthz") == "ok"
    for name in ("alpha", "alpha:10250"):
        assert uid in [pod["metadata"]["uid"] for pod in ns.api("GET", f"/api/v1/nodes/{name}/proxy/pods")["items"]]
    assert ns.api.exchange("GET", "/api/v1/nodes/alpha:9100/proxy/healthz")[0].status == 400
    assert ns.api.exchange("GET", "/api/v1/nodes/other/proxy/healthz")[0].status == 404
