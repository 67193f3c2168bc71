import asyncio
import json
import ssl
from contextlib import closing

import pytest

from tests.addons.gateway.manifests import definitions, gateway, listener, prefix, rewriting, route, setting, to
from tests.addons.harness import issue, mirror
from tests.addons.ingress.manifests import ingress, rule
from wherry.pki import tls
from wherry.pki.keyring import Keyring


@pytest.fixture(autouse=True)
async def defined(bare, harness):
    await bare.apply(*definitions())


async def test_gateways_and_ingresses_share_a_port(bare, harness):
    for name in ("a", "b", "canary", "old"):
        await harness.serve(name)
    canary = [{"headers": [{"name": "Track", "value": "canary"}]}, {"queryParams": [{"name": "v", "value": "a b"}]}]
    await bare.apply(
        gateway("edge", listener(hostname="*.shop.test"), listener("own", hostname="own.shop.test")),
        gateway("other", listener(hostname="b.test")),
        route(
            "a",
            to("a"),
            to("canary", matches=canary),
            to(matches=[{"method": "DELETE"}]),
            parent={"name": "edge", "sectionName": "http"},
        ),
        route("b", to("a", "b", {"name": "old", "weight": 0}), parent="other"),
        ingress("old", rule("old.shop.test", {"/": "old"})),
    )
    hosts = {"x.y.shop.test": "a", "old.shop.test": "old", "own.shop.test": 404, "shop.test": 404}
    assert {host: await harness.get(host=host) for host in hosts} == hosts
    assert await harness.get(host="a.shop.test", headers={"track": "canary"}) == "canary"
    assert await harness.get("/?v=a+b", "a.shop.test") == "canary"
    assert await harness.get("/?v=a+b", "a.shop.test", "DELETE") == 500
    assert {await harness.get(host="b.test") for _ in range(40)} == {"a", "b"}


async def test_filters_keep_users_text_as_text(bare, harness):
    text = r"""a" 'b' #c $HOME ${PATH} %[src] \n \x41 } if { é"""
    await harness.serve("web", mirror)
    redirect = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}
    by_header = prefix("/matched") | {"headers": [{"name": "x-key", "value": text}]}
    by_regex = {"path": {"type": "RegularExpression", "value": r"/v\d+ ['#}]"}}
    await bare.apply(
        gateway("edge"),
        route(
            "web",
            to(
                "web",
                matches=[by_header, by_regex],
                filters=[setting("x-said", text), setting("x-b", text, "Response")],
            ),
            to("web", matches=[prefix("/a/b")], filters=[rewriting(replacePrefixMatch="/")]),
            to("web", matches=[prefix("/full")], filters=[rewriting(replaceFullPath="/\\1 %[src]'$x")]),
            to("web", matches=[prefix("/framed")], filters=[setting("Content-Length", "0")]),
            to(matches=[prefix("/moved")], filters=[redirect]),
        ),
    )
    for path, headers in (("/matched", {"x-key": text}), ("/v12%20%23", {})):
        assert json.loads(await harness.get(path, headers=headers))["headers"]["x-said"] == text
        assert harness.headers["x-b"] == text
    targets = {"/a/b": "/", "/%61/b/c?d": "/c?d", "/full/x": "/%5C1%20%%5Bsrc%5D'$x"}
    assert {path: json.loads(await harness.get(path))["target"] for path in targets} == targets
    assert [await harness.get(path) for path in ("/matched", "/framed", "/moved?a")] == [404, 500, 301]
    assert harness.headers["Location"] == "https://shop.test/moved?a"


async def test_one_port_passes_tls_through_ends_it_and_serves_https(bare, harness):
    async def greet(_, writer):
        writer.write(b"hello")

    async def greeting(name, trust):
        reader, writer = await asyncio.open_connection(
            harness.address, harness.secure_port, ssl=trust, server_hostname=name
        )
        with closing(writer):
            return await reader.readexactly(5)

    authority = Keyring().authority()
    own = authority.for_server("db", ["db.test"])
    server = await asyncio.start_server(greet, "127.0.0.1", 0, ssl=tls.for_server(own.certificate, own.key))
    harness.stack.callback(server.close)
    await harness.enlist("db", server.sockets[0].getsockname()[1])
    await harness.enlist("queue", await harness.raw_pod(greet))
    await harness.serve("web", mirror)
    shop, queue = await issue(bare, "shop", "shop.test"), await issue(bare, "queue", "queue.test")
    await bare.apply(
        gateway(
            "edge",
            listener("https", 18443, "HTTPS", "shop", hostname="shop.test"),
            listener("ended", 18443, "TLS", "queue", hostname="queue.test"),
            listener("passed", 18443, "TLS", tls={"mode": "Passthrough"}),
        ),
        route("web", to("web")),
        route("db", to("db"), kind="TLSRoute", hostnames=["db.test"]),
        route("queue", to("queue"), kind="TLSRoute", parent={"name": "edge", "sectionName": "ended"}),
    )
    seen = json.loads(await harness.get_securely("shop.test", shop))["headers"]
    assert (seen["x-forwarded-for"], seen["x-forwarded-proto"]) == ("127.0.0.1", "https")
    assert await greeting("db.test", tls.trusting(authority.certificate)) == b"hello"
    assert await greeting("queue.test", queue) == b"hello"
    with pytest.raises((ssl.SSLError, ConnectionError)):
        await greeting("unknown.test", tls.unverified())
