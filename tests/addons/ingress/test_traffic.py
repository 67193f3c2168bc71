import asyncio
import json
import socket
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from tests.addons.ingress.manifests import ingress, rule
from tests.alone import until
from wherry.addons.ingress import proxy

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
LEAVING = {"ready": False, "conditions": {"serving": True, "terminating": True}}


@pytest.fixture(autouse=True)
async def routed(bare, harness):
    await bare.apply(ingress("web", rule("shop.test", {"/": "web"})))


async def mirror(request):
    seen = {"target": request.raw_path, "headers": dict(request.headers), "body": await request.text()}
    return web.json_response(seen, headers={"Keep-Alive": "timeout=5", "X-File": "café"})


def replying(reply):
    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)

    return converse


async def test_the_host_chooses_whatever_its_case_and_port(harness):
    await harness.serve("web")
    hosts = "SHOP.test.:8080", "other.test", "shop.test@other.test"
    assert [await harness.get(host=host) for host in hosts] == ["web", 404, 400]


async def test_a_request_arrives_as_sent_but_for_the_fields_of_the_hop(harness):
    await harness.serve("web", mirror)
    reply = await harness.raw(
        b"POST /a%2Fb//c?d=%20/../ HTTP/1.1\r\nHost: shop.test:8080\r\nConnection: close, X-Hop, X-Forwarded-For\r\n"
        b"X-Hop: 1\r\nX-Kept: 1\r\nTE: trailers\r\nX-Forwarded-For: 203.0.113.1\r\nX_Forwarded_Proto: https\r\n"
        b"Forwarded: for=203.0.113.1\r\nX-Real-IP: 203.0.113.1\r\nContent-Length: 2\r\n\r\nhi"
    )
    head, _, body = reply.decode().partition("\r\n\r\n")
    assert "X-File: café" in head
    assert "Keep-Alive" not in head
    assert json.loads(body) == {
        "target": "/a%2Fb//c?d=%20/../",
        "body": "hi",
        "headers": {
            "Host": "shop.test:8080",
            "X-Kept": "1",
            "X-Forwarded-For": "127.0.0.1",
            "X-Forwarded-Host": "shop.test:8080",
            "X-Forwarded-Port": "8080",
            "X-Forwarded-Proto": "http",
            "X-Real-IP": "127.0.0.1",
            "Content-Length": "2",
        },
    }


@pytest.mark.parametrize(
    "start",
    [
        b"GET /a/../b HTTP/1.1",
        b"GET /a#/b HTTP/1.1",
        b"OPTIONS * HTTP/1.1",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
    ],
)
async def test_a_doubtful_request_is_refused(harness, start):
    await harness.serve("web")
    assert (await harness.raw(start + b"\r\nHost: shop.test\r\nConnection: close\r\n\r\n")).split()[1] == b"400"


async def test_bodies_stream_both_ways_at_once(harness):
    async def echo(request):
        response = web.StreamResponse()
        await response.prepare(request)
        async for data in request.content.iter_any():
            await response.write(data)
        return response

    async def speak():
        yield b"one"
        await heard.wait()
        yield b"two"

    heard = asyncio.Event()
    await harness.serve("web", echo)
    async with harness.http.post(harness.url, headers={"Host": "shop.test"}, data=speak()) as response:
        assert await response.content.readexactly(3) == b"one"
        heard.set()
        assert await response.content.read() == b"two"
    for size in (10, 900_000):
        assert await harness.get(method="PUT", data="x" * size, expect100=True) == "x" * size


async def test_a_websocket_passes(harness):
    async def shout(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(f"{message.data.upper()} from {request.headers['X-Forwarded-For']}")
        return socket

    await harness.serve("web", shout)
    async with harness.http.ws_connect(harness.url, headers={"Host": "shop.test"}) as socket:
        await socket.send_str("hello")
        assert await socket.receive_str() == "HELLO from 127.0.0.1"


async def test_no_tunnel_is_opened_for_http2(harness):
    await harness.serve("web", mirror)
    reply = await harness.raw(
        b"GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: Upgrade, close\r\nUpgrade: h2c\r\n\r\n"
    )
    assert "Upgrade" not in json.loads(reply.partition(b"\r\n\r\n")[2])["headers"]


async def test_ready_endpoints_take_turns_and_a_leaving_one_is_the_last_resort(harness):
    ports = {name: await harness.pod(name) for name in ("a", "b", "leaving")}
    await harness.enlist("web", ports["a"])
    await harness.enlist("web", ports["b"])
    await harness.enlist("web", ports["leaving"], **LEAVING)
    assert sorted([await harness.get() for _ in range(4)]) == ["a", "a", "b", "b"]

    await harness.enlist("web", ports["a"], ready=False)
    await harness.enlist("web", ports["b"], ready=False)
    assert await harness.get() == "leaving"

    await harness.enlist("web", ports["leaving"], ready=False)
    assert await harness.get() == 503


async def test_an_endpoint_that_has_stopped_costs_no_request(harness):
    stopped = harness.stack.enter_context(socket.socket())
    stopped.bind(("127.0.0.1", 0))
    await harness.enlist("web", stopped.getsockname()[1])
    assert await harness.get() == 502

    await harness.serve("web", mirror)
    for body in ("small", "small", "x" * 100_000, "x" * 100_000):
        assert json.loads(await harness.get(method="POST", data=body))["body"] == body


@pytest.mark.parametrize(("method", "second", "received"), [("PUT", "ok", [2, 1]), ("POST", 502, [2])])
async def test_a_connection_is_used_again_and_its_closing_repeats_only_what_is_safe(harness, method, second, received):
    async def once(reader, writer):
        with suppress(EOFError):
            heads.append([await reader.readuntil(b"body")])
            writer.write(OK)
            heads[-1].append(await reader.readuntil(b"body"))

    heads = []
    await harness.enlist("web", await harness.raw_pod(once))
    assert [await harness.get(method=method, data="body") for _ in range(2)] == ["ok", second]
    assert [len(each) for each in heads] == received


async def test_a_post_that_a_new_connection_swallowed_is_not_repeated(harness):
    await harness.enlist("web", await harness.raw_pod(replying(b"")))
    await harness.serve("web")
    assert [await harness.get() for _ in range(2)] == ["web", "web"]
    assert {await harness.get(method="POST") for _ in range(2)} == {"web", 502}


async def test_what_an_endpoint_says_unasked_reaches_no_client(harness):
    async def converse(reader, writer):
        await replying(OK + OK.replace(b"ok", b"no"))(reader, writer)
        await reader.read()

    await harness.enlist("web", await harness.raw_pod(converse))
    assert [await harness.get() for _ in range(3)] == ["ok"] * 3


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", "to the end"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, "ok"),
        (b"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nok\r\n0\r\nSum: 1\r\n\r\n", "ok"),
        (b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", ""),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok", 502),
        (b"HTTP/1.1 200 OK\r\nA: b\nC: d\r\n\r\n", 502),
        (b"HTTP/1.1 101 Switching Protocols\r\n\r\n", 502),
        (b"SSH-2.0\r\n", 502),
    ],
)
async def test_replies_of_every_shape(harness, reply, outcome):
    await harness.enlist("web", await harness.raw_pod(replying(reply)))
    assert await harness.get() == outcome


async def test_half_a_reply_does_not_pass_for_a_whole_one(harness):
    half = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
    await harness.enlist("web", await harness.raw_pod(replying(half)))
    with pytest.raises(aiohttp.ClientPayloadError):
        await harness.get()


async def test_a_client_that_leaves_ends_the_request_behind_it(harness):
    async def converse(reader, _):
        received.append(await reader.readuntil(b"half\r\n"))
        received.append(await reader.read())

    received = []
    await harness.enlist("web", await harness.raw_pod(converse))
    _, writer = await asyncio.open_connection("127.0.0.1", harness.port)
    writer.write(b"POST / HTTP/1.1\r\nHost: shop.test\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
    await until(lambda: received)
    writer.close()
    await until(lambda: len(received) == 2)
    assert received[1] == b""


async def test_a_client_that_says_nothing_is_dismissed(harness, monkeypatch):
    monkeypatch.setattr(proxy.LIMITS, "first_request_seconds", 0.1)
    assert await harness.raw(b"GET / HT") == b""


async def test_connections_past_the_limit_are_turned_away(harness, monkeypatch):
    await harness.serve("web")
    monkeypatch.setattr(proxy.LIMITS, "most_connections", 1)
    assert await harness.get() == "web"
    assert await harness.raw(b"") == b""
    assert await harness.get() == "web"


class AbruptPod:
    """Answers with its number, until it stops with whatever it has not yet read."""

    def __init__(self, number):
        self.number, self.sockets = number, []
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.watch(listener, lambda _: self.watch(listener.accept()[0], self.answer))

    def watch(self, own, handler):
        self.sockets.append(own)
        asyncio.get_running_loop().add_reader(own, handler, own)

    def answer(self, connection):
        if connection.recv(4096).endswith(b"body"):
            connection.send(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % self.number)

    def stop(self):
        for own in self.sockets:
            asyncio.get_running_loop().remove_reader(own)
            own.close()


async def test_a_rolling_update_under_steady_requests_drops_none(bare, harness):
    async def ask():
        while is_rolling:
            answers.add(await harness.get(method="PUT", data="body"))

    answers, is_rolling, pod = set(), True, AbruptPod(0)
    await harness.enlist("web", pod.port)
    clients = [asyncio.create_task(ask()) for _ in range(4)]
    for number in range(1, 7):
        await until(lambda running=str(pod.number): running in answers)
        old, pod = pod, AbruptPod(number)
        await harness.enlist("web", pod.port)
        old.stop()  # Before the cluster has heard of it, as a pod without a preStop pause does.
        await bare.call("DELETE", f"endpointslices/web-{old.port}")
    is_rolling = False
    await asyncio.gather(*clients)
    pod.stop()
    assert answers - {"6"} == set("012345")
