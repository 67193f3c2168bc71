"""The `proxy` subresource of pods, services and nodes, in front of a real web server."""

import json

import pytest

from tests.e2e.machine import until
from tests.e2e.space import SLEEP, container, mount
from wherry.api.pods import SIMULATED

PAGE = '<a href="/next">a</a> <img src="near.png"> <a href="//elsewhere.invalid/">b</a>'
SCRIPTS = {
    "echo": r'printf "Content-Type: text/plain\r\n\r\n%s %s %s" "$REQUEST_METHOD" "$REQUEST_URI" "$(cat)"',
    "moved": r'printf "HTTP/1.1 302 Found\r\nLocation: %s\r\n\r\n" "$(echo $QUERY_STRING | sed s/SELF/$HTTP_HOST/)"',
    "half": r'printf "Content-Type: text/plain\r\nContent-Length: 8\r\n\r\nhalf"',
}


@pytest.fixture
def web(space):
    """The pod `web`, which declares port 8080, and also listens on 9090."""
    files = {"index.html": PAGE, "page.txt": PAGE} | {name: f"#!/bin/sh\n{text}" for name, text in SCRIPTS.items()}
    space.create("configmaps", "site", data=files)
    items = [{"key": name, "path": f"cgi-bin/{name}" if name in SCRIPTS else name} for name in files]
    second = "cd /tmp; mkdir 'a b'; echo second >index.html; echo inner >'a b/index.html'"
    script = f"{second}; httpd -p 9090 -h /tmp; httpd -p 8080 -h /site; {SLEEP}"
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    space.start(
        container(script, ports=[{"containerPort": 8080}], volumeMounts=[mount("site")], readinessProbe=probe),
        name="web",
        labels={"app": "web"},
        volumes=[{"name": "site", "configMap": {"name": "site", "items": items, "defaultMode": 0o755}}],
    )
    return space.ready("web")


def get(space, path):
    return space.api("GET", f"{space.root}/{path}")


def redirect(space, path):
    reply, _ = space.api.exchange("GET", f"{space.root}/{path}")
    return reply.status, reply.getheader("Location")


def refusal(space, path):
    reply, text = space.api.exchange("GET", f"{space.root}/{path}")
    return reply.status, json.loads(text)["message"]


def test_a_pod_is_reached_on_its_first_port_or_a_chosen_one(space, web):
    assert space.kubectl("get", "--raw", f"{space.root}/pods/web/proxy/page.txt") == PAGE
    assert get(space, "pods/web:9090/proxy/") == "second\n"
    assert get(space, "pods/http:web:9090/proxy/") == "second\n"
    assert get(space, "pods/web:9090/proxy/a%20b/") == "inner\n"
    echo = "/cgi-bin/echo?q=%26"
    assert space.api("POST", f"{space.root}/pods/web/proxy{echo}", [1]) == f"POST {echo} [1]"
    assert space.api.exchange("GET", f"{space.root}/pods/web/proxy/missing")[0].status == 404
    assert refusal(space, "pods/web:81/proxy/")[0] == 503
    assert refusal(space, "pods/web:http/proxy/") == (400, "a pod's port is given by its number, not as 'http'")


def test_half_a_reply_is_not_passed_off_as_whole_nor_logged_as_a_fault_of_the_server(space, web):
    path = f"{space.root}/pods/web/proxy/cgi-bin/half"

    assert "unexpected EOF" in space.machine.attempt("kubectl", "get", "--raw", path).stderr
    assert "proxy/cgi-bin/half failed" not in (space.machine.data / "wherry.log").read_text()


def test_a_browser_stays_behind_the_proxy(space, web):
    prefix = f"{space.root}/pods/web:8080/proxy"

    assert redirect(space, "pods/web:8080/proxy?a=b") == (301, f"{prefix}/?a=b")
    assert get(space, "pods/web:8080/proxy/") == PAGE.replace('"/next"', f'"{prefix}/next"')
    for sent, seen in {
        "/next": f"{prefix}/next",
        "http://SELF/next": f"{prefix}/next",
        "near": "near",
        "http://elsewhere.invalid/": "http://elsewhere.invalid/",
    }.items():
        assert redirect(space, f"pods/web:8080/proxy/cgi-bin/moved?{sent}") == (302, seen)


def test_a_service_is_reached_by_the_name_or_number_of_a_port(space, web):
    ports = [{"name": "site", "port": 80, "targetPort": 8080}, {"name": "other", "port": 81, "targetPort": 9090}]
    space.create("services", "web", spec={"selector": {"app": "web"}, "ports": ports})
    space.create("services", "plain", spec={"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 9090}]})
    space.create("services", "idle", spec={"selector": {"app": "none"}, "ports": [{"port": 80}]})

    assert f'href="{space.root}/services/web:site/proxy/next"' in until(lambda: get(space, "services/web:site/proxy/"))
    assert get(space, "services/web:other/proxy/") == get(space, "services/web:81/proxy/") == "second\n"
    assert until(lambda: get(space, "services/plain/proxy/")) == "second\n"
    assert refusal(space, "services/web:third/proxy/") == (503, 'no service port third found for service "web"')
    assert refusal(space, "services/idle/proxy/") == (503, 'no endpoints available for service "idle"')


def test_an_external_name_is_not_followed(space, web):
    spec = {"type": "ExternalName", "externalName": web["status"]["podIP"], "ports": [{"port": 8080}]}
    space.create("services", "outside", spec=spec)

    assert refusal(space, "services/outside:8080/proxy/") == (503, 'no endpoints available for service "outside"')


def test_a_simulated_pod_is_not_dialled_though_its_address_would_answer(space, web):
    space.api("POST", "/api/v1/nodes", {"metadata": {"name": space.name, "labels": {SIMULATED: "true"}}})
    try:
        space.start(name="ghost", nodeName=space.name)
        address = web["status"]["podIP"]
        space.patch("pods/ghost/status", {"status": {"podIP": address, "podIPs": [{"ip": address}]}})

        assert refusal(space, "pods/ghost:8080/proxy/") == (503, "pod ghost is simulated, so nothing listens there")
    finally:
        space.api("DELETE", f"/api/v1/nodes/{space.name}")


def test_a_node_is_reached_at_its_agent(space):
    uid = space.start()["metadata"]["uid"]
    space.ready()

    assert space.kubectl("get", "--raw", "/api/v1/nodes/ship/proxy/healthz") == "ok"
    for name in ("ship", "ship:10250"):
        assert uid in [pod["metadata"]["uid"] for pod in space.api("GET", f"/api/v1/nodes/{name}/proxy/pods")["items"]]
    assert space.api.exchange("GET", "/api/v1/nodes/ship:9100/proxy/healthz")[0].status == 400
    assert space.api.exchange("GET", "/api/v1/nodes/other/proxy/healthz")[0].status == 404
