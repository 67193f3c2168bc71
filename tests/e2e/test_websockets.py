"""The WebSocket protocols that no runtime speaks, and that kubectl would hide the lack of by falling back to SPDY."""

import json
import random
import subprocess
from urllib.parse import urlencode

import aiohttp
import pytest

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
STDIN, STDOUT, STDERR, STATUS, END = (bytes([number]) for number in (0, 1, 2, 3, 255))


@pytest.fixture
async def session(ns):
    async with aiohttp.ClientSession("http://localhost", connector=aiohttp.UnixConnector(ns.api.path)) as opened:
        yield opened


def execute(session, ns, script, protocols=(V5,), **flags):
    query = urlencode({"command": ["sh", "-c", script], "stdout": True} | flags, doseq=True)
    return session.ws_connect(f"{ns.root}/pods/pod/exec?{query}", protocols=protocols)


async def channels(socket):
    heard = dict.fromkeys((STDOUT, STDERR, STATUS), b"")
    async for message in socket:
        heard[message.data[:1]] += message.data[1:]
    return heard


async def test_a_command_sees_the_end_of_its_input_and_its_exit_code_comes_back(ns, session):
    ns.start()
    ns.ready()
    async with execute(session, ns, "cat; echo no >&2; exit 7", (V4, V5), stdin=True, stderr=True) as socket:
        assert (socket.protocol, await socket.receive_bytes()) == (V5, STDOUT)
        for message in (b"", END, END + b"\x09", b"\x09lost", STDOUT + b"lost", STDIN + b"bytes, "):
            await socket.send_bytes(message)
        await socket.send_str("\0text")
        await socket.send_bytes(END + STDIN)
        heard = await channels(socket)

    assert (heard[STDOUT], heard[STDERR], socket.close_code) == (b"bytes, text", b"no\n", 1000)
    assert json.loads(heard[STATUS])["details"]["causes"] == [{"reason": "ExitCode", "message": "7"}]


async def test_a_message_may_be_larger_than_a_frame_of_the_runtimes(ns, session):
    ns.start()
    ns.ready()
    data = random.Random(0).randbytes(2**24 + 1)
    async with execute(session, ns, "cat >/tmp/in; cat /tmp/in", stdin=True) as socket:
        await socket.send_bytes(STDIN + data)
        await socket.send_bytes(END + STDIN)
        heard = await channels(socket)

    assert (heard[STDOUT] == data, json.loads(heard[STATUS])["status"]) == (True, "Success")


async def test_a_ping_is_answered_while_a_command_is_silent(ns, session):
    ns.start()
    ns.ready()
    path = f"{ns.root}/pods/pod/exec?command=cat&stdin=true&stdout=true"
    async with session.ws_connect(path, protocols=[V5], autoping=False) as socket:
        await socket.receive_bytes()
        await socket.ping(b"there?")
        answer = await socket.receive()
        await socket.send_bytes(STDIN + b"still")

        assert (answer.type, answer.data) == (aiohttp.WSMsgType.PONG, b"there?")
        assert await socket.receive_bytes() == STDOUT + b"still"


async def test_the_input_of_a_command_ends_when_its_client_goes(ns, session):
    ns.start()
    ns.ready()
    async with execute(session, ns, "echo ready; cat; echo ended >/proc/1/fd/1", stdin=True) as socket:
        assert [await socket.receive_bytes() for _ in range(2)] == [STDOUT, STDOUT + b"ready\n"]

    until(lambda: ns.logs() == "ended\n")


async def test_a_nodes_refusal_fails_the_handshake(ns, session):
    ns.output(container("true"))

    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await execute(session, ns, "true")
    assert refusal.value.status == 400


def test_kubectl_has_no_need_to_fall_back(ns):
    ns.start(container(f"echo page >/tmp/page; httpd -p 80 -h /tmp; {SLEEP}"))
    ns.ready()
    kubectl = ("kubectl", "--namespace", ns.name, "-v=6")

    result = ns.machine.attempt(*kubectl, "exec", "-i", "pod", "--", "cat", stdin="in")
    assert (result.returncode, result.stdout, "fallback" in result.stderr.lower()) == (0, "in", False)

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ns.machine.background(*kubectl, "port-forward", "pod", ":80", **streams) as forwarding:
        said = ""
        while not (line := forwarding.stdout.readline()).startswith("Forwarding from"):
            assert line, said
            said += line
        assert ns.machine.run("busybox", "wget", "-qO-", f"http://{line.split()[2]}/page") == "page\n"
    assert ("negotiated protocol: portforward.k8s.io" in said, "fallback" in said.lower()) == (True, False)


def test_output_waits_for_a_reader_that_is_slow(ns):
    ns.start()
    ns.ready()
    # The pause is the slow reader: long enough for a usual close to time out, and for kubectl to ping after that.
    script = f"kubectl --namespace {ns.name} exec pod -- head -c 1000000 /dev/zero | (sleep 17; wc -c)"

    assert ns.machine.run("sh", "-c", script) == "1000000\n"
