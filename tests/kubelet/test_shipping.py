"""The log shipper, on files that the test writes as a runtime would."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.layout import Layout
from wherry.kubelet.settings import LogShipping
from wherry.kubelet.shipping.shipper import Shipper
from wherry.kubelet.shipping.sinks import open_sink
from wherry.kubelet.shipping.tails import BLOCK, LogSource, Tails
from wherry.tasks import Tasks

TIME = "2030-01-02T03:04:05.000000006Z"


def write(file, *lines):
    with file.open("a") as opened:
        opened.writelines(f"{TIME} {line}\n" for line in lines)


@pytest.fixture
def live(tmp_path):
    folder = tmp_path / "logs/shop_web_123/main"
    folder.mkdir(parents=True)
    return folder / "0.log"


@asynccontextmanager
async def shipping(folder, **settings):
    tasks = Tasks(RealClock())
    async with open_sink(LogShipping(**settings)) as sink, asyncio.timeout(30):
        Shipper(tasks, sink, "ship", Layout(folder), None)
        try:
            yield tasks
        finally:
            await tasks.stop()


async def test_it_resumes_after_a_rotation_that_it_did_not_see(tmp_path, live):
    async def ship():
        async with shipping(tmp_path, file=str(tmp_path / "out")) as tasks:
            await tasks.settle()
        return [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]

    write(live, "stdout P o", "stderr F aside", "stdout F ne")
    labels = {"source": "container", "node": "ship", "namespace": "shop", "pod": "web", "uid": "123"}
    assert (await ship())[1] == {"time": TIME, **labels, "container": "main", "stream": "stdout", "message": "one"}

    write(live, "stdout F two")
    live.rename(f"{live}.9")
    write(live.with_name("0.log.10"), "stdout F three")
    write(live, "stdout F four")
    write(live.with_name("1.log"), "stdout P five")
    assert [each["message"] for each in await ship()] == ["aside", "one", "two", "three", "four", "five"]


@pytest.mark.waits
async def test_a_receiver_that_was_down_gets_every_line_once(tmp_path, live, caplog):
    statuses, bodies, lines, done = [503, 401], [], [], asyncio.Event()

    async def receive(request):
        assert (request.content_type, request.headers["X-Key"]) == ("application/json", "sesame")
        bodies.append(await request.content.read())
        if statuses:
            return web.Response(status=statuses.pop())
        (logs,) = json.loads(bodies[-1])["resourceLogs"]
        lines.extend(logs["scopeLogs"][0]["logRecords"])
        if len(lines) == 3000:
            done.set()
        return web.json_response({})

    write(live, *(f"stdout F {number:200}" for number in range(3000)))
    async with (
        RawTestServer(receive) as server,
        shipping(tmp_path, otlp=str(server.make_url("/v1/logs")), headers={"X-Key": "sesame"}),
    ):
        await done.wait()
    assert [int(each["body"]["stringValue"]) for each in lines] == list(range(3000))
    assert lines[0]["timeUnixNano"] == "1893553445000000006"
    assert bodies[0] == bodies[1] == bodies[2]  # It read no further while it waited.
    (first,) = json.loads(bodies[0])["resourceLogs"]
    assert len(first["scopeLogs"][0]["logRecords"]) < BLOCK / 200
    assert {"key": "k8s.pod.name", "value": {"stringValue": "web"}} in first["resource"]["attributes"]
    assert caplog.text.count("cannot be shipped") == 1


async def test_a_batch_that_is_refused_for_good_holds_up_no_other(tmp_path, live, caplog):
    bodies = asyncio.Queue()

    async def refuse(request):
        bodies.put_nowait(await request.text())
        return web.Response(status=400)

    async with RawTestServer(refuse) as server, shipping(tmp_path, otlp=str(server.make_url("/"))):
        for word in ("first", "second"):
            write(live, f"stdout F {word}")
            assert word in await bodies.get()
    assert "are dropped" in caplog.text


def test_a_tail_copes_with_half_a_line_a_rewrite_and_a_deletion(tmp_path):
    def read():
        return b"".join(block for _, block in tails.read())

    file, tails = tmp_path / "log", Tails(tmp_path / "record")
    file.write_text("one\ntw")
    tails.follow([(file, LogSource(file, {}))])
    assert (read(), read()) == (b"one\n", b"")
    file.write_text("another\nlast")
    assert read() == b"another\n"
    file.unlink()
    assert (read(), read()) == (b"last", b"")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either file or otlp"),
        ({"file": "/a", "otlp": "http://localhost"}, "either file or otlp"),
        ({"file": "a"}, "absolute path"),
        ({"otlp": "localhost:4318"}, "must be a URL"),
        ({"otlp": "http://localhost", "headers": {"A": "b\r\nC: d"}}, "one line"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(SetupError, match=words):
        Settings().overlaid({"node": {"ship-logs": settings}}, "config.yaml")


async def test_a_file_that_cannot_be_written_is_refused_at_the_start(tmp_path):
    with pytest.raises(RuntimeFailure, match="No such file"):
        await open_sink(LogShipping(file=str(tmp_path / "missing/out"))).__aenter__()
