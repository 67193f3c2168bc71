import os
import signal
import socket

from tests.addons.ingress.manifests import backend, ingress, ingress_class, rule
from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import names, service
from wherry.addons.addresses import Publishing
from wherry.addons.ingress import Ingresses, install, uninstall
from wherry.host import processes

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


async def test_without_a_proxy_only_the_status_of_our_ingresses_is_written(bare):
    await bare.apply(ingress("classless"), ingress("theirs", ingressClassName="other"))
    Ingresses(context_for(bare.running, Ingresses.name), None, Publishing())
    assert await bare.published("ingresses/classless") == []

    await install(bare.running.client)
    await bare.node("node-2", "192.0.2.2")
    assert await bare.published("ingresses/classless") == ["192.0.2.1", "192.0.2.2"]
    assert await bare.published("ingresses/theirs") == []
    assert await bare.warnings("classless") == ""

    await bare.call("PATCH", "ingresses/classless", {"spec": {"ingressClassName": "other"}})
    assert await bare.published("ingresses/classless") == []


async def test_the_status_lists_only_the_machines_that_have_a_proxy(bare):
    await install(bare.running.client)
    Ingresses(
        context_for(bare.running, Ingresses.name), None, Publishing(addresses=("edge.test",), node_labels=("edge",))
    )
    await bare.apply(ingress("web"))
    assert await bare.published("ingresses/web") == ["edge.test"]
    await bare.node("node-2", "192.0.2.2", labels={"edge": ""})
    assert await bare.published("ingresses/web") == ["edge.test", "192.0.2.2"]


async def test_the_listeners_are_open_only_while_there_is_an_ingress_of_ours(bare, harness):
    await harness.serve("web")
    await bare.apply(ingress("theirs", ingressClassName="other"))
    assert not harness.is_open
    for _ in range(2):
        await bare.apply(ingress("web"))
        assert (await harness.get(), await bare.published("ingresses/web")) == ("web", NODE)
        await bare.call("DELETE", "ingresses/web")
        await processes.exit_of(harness.pid)
        assert not harness.is_open


async def test_a_port_in_use_is_reported_and_tried_again(bare, harness):
    with socket.create_server((harness.address, harness.port)):
        await bare.apply(ingress("a"), ingress("b"))
        await bare.advance(10)
        assert "will try again: port 18080: Address already in use" in await bare.warnings("b")
        assert await bare.published("ingresses/a") == []

    await bare.advance(60)
    assert [await bare.published(f"ingresses/{name}") for name in "ab"] == [NODE, NODE]


async def test_the_proxy_outlasts_wherry_and_is_started_again_if_it_dies(bare, harness):
    await harness.serve("web")
    await bare.apply(ingress("web", rule("", {"/": "web"})))
    await harness.controllers.aclose()
    assert await harness.get() == "web"

    earlier = harness.pid
    await bare.apply(ingress("web", rule("", {"/new": "web"})))
    harness.start()
    await bare.settle()
    await processes.exit_of(earlier)
    assert (await harness.get("/"), await harness.get("/new")) == (404, "web")

    os.kill(killed := harness.pid, signal.SIGKILL)
    await processes.exit_of(killed)
    async with harness.http.get(f"{harness.url}/new") as reply:  # It waits at the socket.
        assert await reply.text() == "web"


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


async def test_an_annotation_that_is_ignored_is_reported(bare, harness):
    await harness.serve("web")
    marks = {f"{NGINX}/affinity": "cookie", f"{NGINX}/proxy-body-size": "big", "cert-manager.io/issuer": "ca"}
    await bare.apply(ingress("web", annotations=marks))
    assert set((await bare.warnings("web")).splitlines()) == {
        f"UnknownAnnotations: wherry does not know these, and ignores them: {NGINX}/affinity",
        f"BadAnnotation: wherry ignores {NGINX}/proxy-body-size (it must be a size such as 8m)",
    }
    assert await harness.get() == "web"


async def test_paths_behind_another_controllers_guard_stay_shut(bare, harness):
    await harness.serve("web")
    guarded = ingress("admin", rule("shop.test", {"/admin": "web"}), annotations={f"{NGINX}/auth-url": "http://login"})
    await bare.apply(ingress("web", rule("shop.test", {"/": "web"})), guarded)
    assert (await harness.get("/"), await harness.get("/admin/users")) == ("web", 403)
    assert f"NotServed: wherry cannot enforce {NGINX}/auth-url" in await bare.warnings("admin")
    assert await bare.published("ingresses/admin") == []

    await bare.call("PATCH", "ingresses/admin", {"metadata": {"annotations": None}})
    assert (await harness.get("/admin/users"), await bare.published("ingresses/admin")) == ("web", NODE)
