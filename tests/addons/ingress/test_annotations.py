import asyncio
import base64
import json
import socket
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler
from grpclib.exceptions import GRPCError
from grpclib.server import Server

from tests.addons.harness import issue, mirror
from tests.addons.ingress.manifests import ingress, rule
from tests.builders import resource
from wherry.wire.grpc import _Bytes


def annotated(name, paths, tls=(), **annotations):
    marks = {f"nginx.ingress.kubernetes.io/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return ingress(name, rule("shop.test", paths), annotations=marks, tls=list(tls))


async def test_http_is_redirected_but_for_an_authoritys_challenge(bare, harness):
    await harness.serve("web")
    await harness.serve("solver")
    trust, challenge = await issue(bare, "shop", "shop.test"), "/.well-known/acme-challenge/"
    paths = {"/": "web", f"={challenge}in-place": "solver"}
    await bare.apply(annotated("web", paths, [{"hosts": ["shop.test"], "secretName": "shop"}], ssl_redirect="true"))
    # As cert-manager writes it.
    await bare.apply(annotated("solver", {f"~{challenge}own": "solver"}, whitelist_source_range="0.0.0.0/0,::/0"))

    assert await harness.get("/a?b=c", "shop.test:80") == 308
    assert harness.headers["Location"] == "https://shop.test:18443/a?b=c"
    assert await harness.get_securely("shop.test", trust) == "web"
    assert [await harness.get(challenge + token) for token in ("own", "in-place")] == ["solver", "solver"]
    assert await bare.warnings("web") + await bare.warnings("solver") == ""


async def test_a_path_is_rewritten(bare, harness):
    await harness.serve("web", mirror)
    await harness.serve("plain")
    await bare.apply(
        annotated("api", {"~/api(/|$)(.*)": "web"}, rewrite_target="/v2/$2"),
        annotated("files", {"~/files(.*)": "web"}, rewrite_target="/static/$1"),
        annotated("fixed", {"/fixed": "web"}, rewrite_target="/100%25 sure"),
        annotated("plain", {"/": "plain", "/api/plain": "plain"}),
    )
    expected = {"/api": "/v2/", "/API/a%2Fb?c=d": "/v2/a%2Fb?c=d", "/fixed/a": "/100%25%20sure"}
    assert {path: json.loads(await harness.get(path))["target"] for path in expected} == expected
    assert [await harness.get(path) for path in ("/apis", "/api/plain", "/files../secret")] == ["plain", "plain", 400]


async def test_an_ingress_that_the_proxy_refuses_keeps_its_paths_shut_or_its_last_good_version(bare, harness):
    await harness.serve("web")
    # Python knows this way to name a character, and PCRE does not.
    bad = {"/admin": "web", r"~/\u00e9(.*)": "web"}
    await bare.apply(annotated("web", {"/": "web"}), annotated("new", bad, use_regex="true"))
    assert [await harness.get(path) for path in ("/", "/admin")] == ["web", 503]
    assert "ProxyRefused" in await bare.warnings("new")

    await bare.apply(annotated("new", {"/admin": "web"}, denylist_source_range="127.0.0.0/8"))
    await bare.apply(annotated("new", bad, use_regex="true"))
    assert [await harness.get(path) for path in ("/", "/admin")] == ["web", 403]
    assert await bare.warnings("web") == ""


async def test_source_ranges_a_body_limit_and_a_time_out(bare, harness):
    await harness.serve("web")
    await harness.serve("silent", lambda _: asyncio.Event().wait())
    await bare.apply(
        annotated("near", {"/near": "web"}, whitelist_source_range="192.0.2.1, 127.0.0.0/8"),
        annotated("far", {"/far": "web"}, allowlist_source_range="192.0.2.0/24,2001:db8::/32"),
        annotated("denied", {"/denied": "web"}, denylist_source_range="127.0.0.0/8"),
        annotated("garbled", {"/garbled": "web"}, whitelist_source_range="office"),
        annotated("small", {"/small": "web"}, proxy_body_size="1k"),
        annotated("slow", {"/slow": "silent"}, proxy_read_timeout="1"),
    )
    expected = {"/near": "web", "/far": 403, "/denied": 403, "/garbled": 403, "/slow": 504}
    assert {path: await harness.get(path) for path in expected} == expected
    assert [await harness.get("/small", method="POST", data="x" * size) for size in (1024, 1025)] == ["web", 413]
    assert "'office' is not an address or a range" in await bare.warnings("garbled")


async def test_a_body_of_no_stated_length_is_counted(bare, harness):
    limit, received = 100 * 1024, asyncio.Queue()

    async def count(request):
        reply = web.StreamResponse()
        if request.path == "/early":
            await reply.prepare(request)
            await reply.write(b"go on")
        if request.path == "/socket":
            await (reply := web.WebSocketResponse()).prepare(request)
            await reply.send_bytes(await reply.receive_bytes())
            return reply
        whole = None
        with suppress(ConnectionError):
            whole = len(await request.read())
        received.put_nowait(whole)
        return reply

    async def chunks(size, ready=None):
        yield b"x"
        if ready:
            await ready.wait()
        yield b"x" * (size - 1)

    await harness.serve("web", count)
    await bare.apply(annotated("web", {"/": "web"}, proxy_body_size="100k"))
    for size, answer, seen in ((limit, "", limit), (limit + 1, 413, None)):
        assert (await harness.get(method="POST", data=chunks(size)), await received.get()) == (answer, seen)

    async with Channel(harness.address, harness.port) as channel:  # Only for its connection in HTTP/2.
        for method, body, status in (("GET", b"", "200"), ("GET", b"x", "411"), ("POST", bytes(limit + 1), "413")):
            protocol = await channel.__connect__()
            stream = protocol.processor.connection.create_stream()
            headers = [(":method", method), (":scheme", "http"), (":path", "/"), (":authority", "shop.test")]
            await stream.send_request(headers, not body, _processor=protocol.processor)
            if body:
                await stream.send_data(body, end_stream=True)
            assert dict(await stream.recv_headers())[":status"] == status
    assert [await received.get(), await received.get()] == [0, None]

    # A reply that has begun can only break off.
    host, ready = {"Host": "shop.test"}, asyncio.Event()
    async with harness.http.post(f"{harness.url}/early", headers=host, data=chunks(limit + 1, ready)) as response:
        assert await response.content.readexactly(5) == b"go on"
        ready.set()
        with pytest.raises(aiohttp.ClientError):
            await response.read()
    assert await received.get() is None

    async with harness.http.ws_connect(f"{harness.url}/socket", headers=host) as tunnel:
        await tunnel.send_bytes(bytes(2 * limit))
        assert len(await tunnel.receive_bytes()) == 2 * limit


async def test_basic_authentication_follows_its_secret(bare, harness):
    async def as_user(user, password):
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        return await harness.get(headers={"Authorization": f"Basic {token}"})

    await harness.serve("web")
    await bare.apply(annotated("web", {"/": "web"}, auth_type="basic", auth_secret="users", auth_realm="Staff only"))
    assert await harness.get() == 403

    # By `htpasswd -nb` and by `htpasswd -nbB`, in a file that was saved on Windows.
    users = "\ufeffann:$apr1$hQhaE.YT$SUjrAS08qXLIa.OGLMJzr1\r\n"
    users += "# The night shift.\r\nbob:$2y$04$mrFXP.fiOgjYjLypBbWT8.Pccs1/XKlYJNB7l8Bija5vBu7F5Py/e\r\n"
    await bare.apply(resource("v1", "Secret", "users", stringData={"auth": users}))
    assert await harness.get() == 401
    assert harness.headers["WWW-Authenticate"] == 'Basic realm="Staff only"'
    right = [("ann", "a rather long pass phrase"), ("bob", "secret")] * 2
    wrong = [("ann", "secret"), ("ann", ""), ("bob", "a rather long pass phrase"), ("eve", "secret")]
    assert [await as_user(*each) for each in right + wrong] == ["web"] * 4 + [401] * 4


async def test_grpc_passes_in_plain_text_and_in_tls(bare, harness):
    class Shouting:
        async def shout(self, stream):
            await stream.send_message((await stream.recv_message()).upper())

        def __mapping__(self):
            return {"/a.B/Shout": Handler(self.shout, Cardinality.UNARY_UNARY, bytes, bytes)}

    listener, server = socket.create_server(("127.0.0.1", 0)), Server([Shouting()], codec=_Bytes())
    await server.start(sock=listener)
    harness.stack.callback(server.close)
    await harness.enlist("web", listener.getsockname()[1])
    trust = await issue(bare, "shop", harness.address)
    trust.set_alpn_protocols(["h2"])
    marks = {
        "nginx.ingress.kubernetes.io/backend-protocol": "GRPC",
        "nginx.ingress.kubernetes.io/proxy-body-size": "1k",
    }
    await bare.apply(ingress("web", annotations=marks, tls=[{"secretName": "shop"}]))

    for port, security in ((harness.port, None), (harness.secure_port, trust)):
        async with Channel(harness.address, port, codec=_Bytes(), ssl=security) as channel:
            shout = UnaryUnaryMethod(channel, "/a.B/Shout", bytes, bytes)
            assert await shout(b"hello") == b"HELLO"
            with pytest.raises(GRPCError, match="413"):
                await shout(bytes(1024))
