import asyncio

import pytest

from tests.addons.ingress.manifests import backend, ingress, ingress_class, rule
from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import names, service
from wherry.addons.ingress import Ingresses, annotations, install, uninstall

NODE = ["192.0.2.1"]
NGINX = "nginx.ingress.kubernetes.io"


async def test_the_class_is_the_default_unless_there_is_one(bare):
    await install(bare.running.client)
    assert (await bare.call("POST", "ingresses", ingress("a")))["spec"]["ingressClassName"] == "wherry"

    await uninstall(bare.running.client)
    await bare.apply(ingress_class("theirs", is_default=True))
    await bare.advance(2)
    await install(bare.running.client)
    assert (await bare.call("POST", "ingresses", ingress("b")))["spec"]["ingressClassName"] == "theirs"


async def test_a_users_class_of_our_name_stays(bare):
    await bare.apply(ingress_class("wherry"))
    await install(bare.running.client)
    await uninstall(bare.running.client)
    assert names((await bare.call("GET", "ingressclasses"))["items"]) == ["wherry"]


async def test_without_listeners_only_the_status_of_our_ingresses_is_written(bare):
    await bare.apply(ingress("classless"), ingress("theirs", ingressClassName="other"))
    Ingresses(context_for(bare.running, Ingresses.name), None)
    assert await bare.published("ingresses/classless") == []

    await install(bare.running.client)
    await bare.node("node-2", "192.0.2.2")
    assert await bare.published("ingresses/classless") == ["192.0.2.1", "192.0.2.2"]
    assert await bare.published("ingresses/theirs") == []
    assert await bare.warnings("classless") == ""

    await bare.call("PATCH", "ingresses/classless", {"spec": {"ingressClassName": "other"}})
    assert await bare.published("ingresses/classless") == []


async def test_the_addresses_can_be_given(bare):
    await install(bare.running.client)
    Ingresses(context_for(bare.running, Ingresses.name), None, lambda: ["127.0.0.1", "edge.test"])
    await bare.apply(ingress("web"))
    assert await bare.published("ingresses/web") == ["127.0.0.1", "edge.test"]


async def test_the_listeners_are_open_only_while_there_is_an_ingress_of_ours(bare, harness):
    await harness.serve("web")
    await bare.apply(ingress("theirs", ingressClassName="other"))
    assert not harness.is_open
    for _ in range(2):
        await bare.apply(ingress("web"))
        assert (await harness.get(), await bare.published("ingresses/web")) == ("web", NODE)
        await bare.call("DELETE", "ingresses/web")
        assert not harness.is_open
        with pytest.raises(ConnectionRefusedError):
            await harness.raw(b"")


async def test_a_port_in_use_is_reported_and_tried_again(bare, harness):
    harness.is_blocked = True
    await bare.apply(ingress("a"), ingress("b"))
    await bare.advance(10)
    assert "ListenFailed: cannot listen, and will try again: port 80 is in use" in await bare.warnings("b")
    assert await bare.published("ingresses/a") == []

    harness.is_blocked = False
    await bare.advance(60)
    assert [await bare.published(f"ingresses/{name}") for name in "ab"] == [NODE, NODE]


async def test_a_request_during_a_restart_waits_for_it(bare, harness):
    await harness.serve("web")
    await bare.apply(ingress("web"))
    await harness.controller.close()
    reader, writer = await asyncio.open_connection("127.0.0.1", harness.port)
    harness.stack.callback(writer.close)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    harness.start()
    assert (await reader.read()).endswith(b"\r\n\r\nweb")


async def test_ingresses_share_a_host_and_the_older_wins_a_clash(bare, harness):
    for name in ("web", "cart", "thief"):
        await harness.serve(name)
    await bare.apply(ingress("old", rule("shop.test", {"/": "web"})))
    await bare.apply(ingress("new", rule("shop.test", {"/": "thief", "/cart": "cart"})))
    assert (await harness.get("/"), await harness.get("/cart/1")) == ("web", "cart")
    assert "the path / of shop.test is set by the older Ingress default/old" in await bare.warnings("new")
    assert await bare.warnings("old") == ""

    await bare.call("DELETE", "ingresses/old")
    assert await harness.get("/") == "thief"


async def test_back_ends_that_cannot_be_served_are_named(bare, harness):
    await harness.serve("web")
    await bare.apply(service("far", type="ExternalName", externalName="example.test"), service("odd", port=81))
    bucket = {"resource": {"apiGroup": "example.com", "kind": "Bucket", "name": "files"}}
    paths = {"/far": "far", "/odd": "odd", "/gone": "gone", "/web": "web"}
    await bare.apply(ingress("web", rule("", paths), defaultBackend=bucket))
    assert [await harness.get(path) for path in (*paths, "/")] == [503, 503, 503, "web", 503]
    warnings = await bare.warnings("web")
    for words in ("far is of type ExternalName", "odd has no TCP port 80", "gone does not exist", "a resource back"):
        assert words in warnings


async def test_a_port_can_be_named(bare, harness):
    ports = {name: await harness.pod(name) for name in ("http", "admin")}
    part = endpoint_slice("web", endpoint("192.0.2.9"), ports=[{"name": k, "port": v} for k, v in ports.items()])
    await bare.apply(service("web", ports=[{"name": "http", "port": 80}, {"name": "admin", "port": 81}]), part)
    await bare.apply(ingress("web", rule("", {"/web": "web"}), defaultBackend=backend("web", name="admin")))
    assert (await harness.get("/web"), await harness.get("/")) == ("http", "admin")


async def test_an_unknown_annotation_is_reported(bare, harness):
    await harness.serve("web")
    await bare.apply(ingress("web", annotations={f"{NGINX}/proxy-body-size": "8m", "cert-manager.io/issuer": "ca"}))
    assert (await bare.warnings("web")).endswith(f"ignores them: {NGINX}/proxy-body-size")
    assert await harness.get() == "web"


async def test_paths_behind_another_controllers_guard_stay_shut(bare, harness):
    await harness.serve("web")
    guarded = ingress("admin", rule("shop.test", {"/admin": "web"}), annotations={f"{NGINX}/auth-type": "basic"})
    await bare.apply(ingress("web", rule("shop.test", {"/": "web"})), guarded)
    assert (await harness.get("/"), await harness.get("/admin/users")) == ("web", 403)
    assert f"NotServed: wherry cannot enforce {NGINX}/auth-type" in await bare.warnings("admin")
    assert await bare.published("ingresses/admin") == []

    await bare.call("PATCH", "ingresses/admin", {"metadata": {"annotations": None}})
    assert (await harness.get("/admin/users"), await bare.published("ingresses/admin")) == ("web", NODE)


def test_guards_are_told_from_other_annotations():
    guards = {
        f"{NGINX}/whitelist-source-range": "192.0.2.0/24",
        f"{NGINX}/auth-tls-verify-client": "on",
        f"{NGINX}/force-ssl-redirect": "true",
        f"{NGINX}/configuration-snippet": "deny all;",
        "traefik.ingress.kubernetes.io/router.middlewares": "login@kubernetescrd",
        "alb.ingress.kubernetes.io/inbound-cidrs": "192.0.2.0/24",
        "haproxy.org/allow-list": "192.0.2.1",
        "konghq.com/plugins": "key",
        "kubernetes.io/ingress.allow-http": "false",
    }
    others = {f"{NGINX}/ssl-redirect": "false", f"{NGINX}/rewrite-target": "/", "example.com/author": "me"}
    assert annotations.guarding(guards | others) == sorted(guards)
