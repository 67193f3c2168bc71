import asyncio
import json
import re
import socket
from contextlib import closing, suppress

import pytest
from aiohttp import web

from tests.addons.harness import mirror
from tests.addons.ingress.manifests import ingress, rule
from tests.alone import until
from tests.scrapes import Page

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
LEAVING = {"ready": False, "conditions": {"serving": True, "terminating": True}}


@pytest.fixture(autouse=True)
async def routed(bare, harness):
    await bare.apply(ingress("web", rule("shop.test", {"/": "web"})))


def replying(reply):
    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)

    return converse


async def test_the_host_chooses_whatever_its_case_and_port(harness):
    await harness.serve("web")
    hosts = "SHOP.test.:8080", "other.test", "shop.test@other.test"
    assert [await harness.get(host=host) for host in hosts] == ["web", 404, 400]


async def test_replies_are_counted_by_service(bare, harness):
    await harness.serve("web")
    await harness.get()

    async with asyncio.timeout(20):  # The proxy counts a reply after it has sent it.
        while not Page("".join(await bare.running.tasks.metrics.scrape())).value(
            "wherry_ingress_responses_total", backend_service="web", code="2xx"
        ):
            await asyncio.sleep(0.01)


async def test_a_request_arrives_as_sent_but_for_the_fields_that_only_a_proxy_may_set(harness):
    await harness.serve("web", mirror)
    reply = await harness.raw(
        b"POST /a%2Fb//c?d=%20/../ HTTP/1.1\r\nHost: shop.test:8080\r\nConnection: close, X-Forwarded-For\r\n"
        b"Proxy: http://elsewhere\r\nX-Kept: 1\r\nX-Forwarded-For: 203.0.113.1\r\nX_Forwarded_Proto: https\r\n"
        b"Forwarded: for=203.0.113.1\r\nX-Real-IP: 203.0.113.1\r\nContent-Length: 2\r\n\r\nhi"
    )
    head, _, body = reply.decode().partition("\r\n\r\n")
    assert "x-file: café" in head
    assert json.loads(body) == {
        "target": "/a%2Fb//c?d=%20/../",
        "body": "hi",
        "headers": {
            "host": "shop.test:8080",
            "x-kept": "1",
            "x-forwarded-for": "127.0.0.1",
            "x-forwarded-host": "shop.test:8080",
            "x-forwarded-port": "8080",
            "x-forwarded-proto": "http",
            "x-real-ip": "127.0.0.1",
            "content-length": "2",
        },
    }


async def test_a_doubtful_request_is_refused(harness):
    await harness.serve("web")
    for start in (
        b"GET /a/../b HTTP/1.1",
        b"GET /a#/b HTTP/1.1",
        b"GET /a%00 HTTP/1.1",
        b"OPTIONS * HTTP/1.1",
    ):
        assert (await harness.raw(start + b"\r\nHost: shop.test\r\nConnection: close\r\n\r\n")).split()[1] == b"400"
    two_lengths = b"POST / HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"
    assert (await harness.raw(two_lengths))[:12] in (b"HTTP/1.1 400", b"")  # A newer HAProxy only hangs up.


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
    await harness.replaced()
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
    await harness.replaced()
    async with harness.http.ws_connect(harness.url, headers={"Host": "shop.test"}) as socket:
        await socket.send_str("hello")
        assert await socket.receive_str() == "HELLO from 127.0.0.1"


async def test_no_tunnel_is_opened_for_http2(harness):
    await harness.serve("web", mirror)
    reply = await harness.raw(
        b"GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: Upgrade, close\r\nUpgrade: h2c\r\n\r\n"
    )
    assert "upgrade" not in json.loads(reply.partition(b"\r\n\r\n")[2])["headers"]


async def test_ready_endpoints_take_turns_and_a_leaving_one_is_the_last_resort(harness):
    await harness.enlist("web", 1, ready=False)
    await harness.bare.settle()
    pid = harness.pid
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
    assert harness.pid == pid  # A change of endpoints needs no new process.


async def test_an_endpoint_that_has_stopped_costs_no_request(harness):
    stopped = harness.stack.enter_context(socket.socket())
    stopped.bind(("127.0.0.1", 0))
    await harness.enlist("web", stopped.getsockname()[1])
    await harness.serve("web", mirror)
    for body in ("small", "small", "x" * 100_000, "x" * 100_000):
        assert json.loads(await harness.get(method="POST", data=body))["body"] == body


async def test_a_post_that_a_new_connection_swallowed_is_not_repeated(harness):
    await harness.enlist("web", await harness.raw_pod(replying(b"")))
    await harness.serve("web")
    assert [await harness.get() for _ in range(2)] == ["web", "web"]
    assert {await harness.get(method="POST") for _ in range(2)} == {"web", 502}


async def test_a_connection_that_outlasts_a_change_gets_the_new_rules(bare, harness):
    await harness.serve("web")
    await harness.serve("new", mirror)
    await harness.replaced()
    reader, writer = await asyncio.open_connection(harness.address, harness.port, local_addr=("127.0.0.9", 0))
    harness.stack.callback(writer.close)
    request = b"GET / HTTP/1.1\r\nHost: shop.test\r\n\r\n"
    writer.write(request)
    await reader.readuntil(b"\r\n\r\nweb")

    await bare.apply(ingress("web", rule("shop.test", {"/": "new"})))
    body = b"web"
    while body == b"web":  # The old process has yet to see its signal.
        writer.write(request)
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        body = await reader.readexactly(int(length))
    assert json.loads(body)["headers"]["x-forwarded-for"] == "127.0.0.9"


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
        data = b""
        with suppress(ConnectionResetError):
            if (data := connection.recv(4096)).endswith(b"body"):
                connection.send(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % self.number)
        if not data:
            asyncio.get_running_loop().remove_reader(connection)

    def stop(self):
        for own in self.sockets:
            asyncio.get_running_loop().remove_reader(own)
            own.close()


async def test_changes_of_endpoint_and_route_under_steady_requests_drop_none(bare, harness):
    async def ask():
        # Unlike aiohttp, it does not send a request again when a connection that it has kept turns out to be closed.
        while is_rolling:
            reader, writer = await asyncio.open_connection(harness.address, harness.port)
            with closing(writer):
                head = b""
                while is_rolling and b"connection: close" not in head:
                    writer.write(b"PUT / HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 4\r\n\r\nbody")
                    head = await reader.readuntil(b"\r\n\r\n")
                    assert head.startswith(b"HTTP/1.1 200")
                    answers.add((await reader.readexactly(1)).decode())

    answers, is_rolling, pod = set(), True, AbruptPod(0)
    await harness.enlist("web", pod.port)
    await harness.replaced()
    clients = [asyncio.create_task(ask()) for _ in range(4)]
    for number in range(1, 7):
        await until(lambda running=str(pod.number): running in answers or any(each.done() for each in clients))
        old, pod = pod, AbruptPod(number)
        await harness.enlist("web", pod.port)
        old.stop()  # Before the cluster has heard of it, as a pod without a preStop pause does.
        await bare.call("DELETE", f"endpointslices/web-{old.port}")
        await bare.apply(ingress("other", rule(f"{number}.test", {"/": "web"})))
        await harness.replaced()  # A request that is in flight there could not be retried on the next pod.
    is_rolling = False
    await asyncio.gather(*clients)
    pod.stop()
    assert answers - {"6"} == set("012345")
