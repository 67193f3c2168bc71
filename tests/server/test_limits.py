"""Each stated limit is met with a clear refusal, by a server whose memory is capped, and that serves on."""

import asyncio
import json
import resource
import subprocess
import sys

import aiohttp
import pytest

from tests import forking
from tests.securing import MAPS, cluster_with, manifest, status
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.http import bodies
from wherry.store import watcher
from wherry.wire import http

MOST_MEMORY = 700 * 2**20
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
THINGS = "/apis/example.com/v1/things"
JSON, YAML, PATCH = "application/json", "application/yaml", "application/json-patch+json"
PROTOBUF = "application/vnd.kubernetes.protobuf"


def definition(plural, **properties):
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    names, version = {"kind": plural.title()[:-1], "plural": plural}, {"name": "v1", "served": True, "storage": True}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [{**version, "schema": schema}]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.example.com", spec=spec)


def ruled(rule, **bounds):
    return {"type": "array", "items": {"type": "integer"}, "x-kubernetes-validations": [{"rule": rule}], **bounds}


def thing(**fields):
    return json.dumps(manifest("example.com/v1", "Thing", "thing", **fields))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    properties = {
        "numbers": ruled("self.all(a, self.all(b, a + b >= 0))", maxItems=900),
        "word": {"type": "string", "pattern": "^(a+)+$"},
    }
    objects = [definition("things", **properties), manifest("v1", "ConfigMap", "target", data={"a": "b" * 1000})]
    (folder / "objects.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    flags = ["--runtime", "simulated", "--port", "0", "--data-dir", folder / "data", "--apply", folder / "objects.json"]
    with forking.Popen([sys.executable, "-m", "wherry", "up", *flags], stdout=subprocess.PIPE) as server:
        try:
            assert b"ready" in server.stdout.readline()
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
            yield Kubeconfig.read(folder / "data" / "kubeconfig")
        finally:
            server.terminate()
    assert server.returncode == 0


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))
DOUBLING = [{"op": "copy", "from": "/data", "path": f"/data/{number}"} for number in range(60)]
CASES = {
    "body": (MAPS, JSON, " " * (3 * 2**20 + 1), 413, "limit is 3145728"),
    "object": (THINGS, JSON, thing(word="a" * (3 * 2**19)), 413, "limit is 1572864"),
    "JSON nesting": (MAPS, JSON, "[" * 1_000_000, 400, "nested at most 128"),
    "YAML nesting": (MAPS, YAML, "[" * 1_000_000, 400, "nested at most 128"),
    "YAML aliases": (MAPS, YAML, LAUGHS, 400, "alias"),
    "protobuf length": (MAPS, PROTOBUF, b"k8s\0\x12\xff\xff\xff\xff\xff\xff\xff\x7f", 400, "protobuf"),
    "patch length": (
        f"{MAPS}/target",
        PATCH,
        json.dumps([{"op": "test", "path": "/kind", "value": "x"}] * 10_001),
        413,
        "10000",
    ),
    "patch growth": (f"{MAPS}/target", PATCH, json.dumps(DOUBLING), 422, "cop"),
    "CEL estimate": (
        DEFINITIONS,
        JSON,
        json.dumps(definition("slows", all=ruled("self.all(a, self.all(b, a == b))"))),
        422,
        "cost",
    ),
    "CEL cost": (THINGS, JSON, thing(numbers=list(range(900))), 422, "cost"),
    "regular expression": (THINGS, JSON, thing(word="a" * 100_000 + "!"), 422, "match"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process")
@pytest.mark.parametrize("case", CASES)
async def test_what_is_past_a_limit_is_refused_by_name(capped, case):
    path, media, body, code, words = CASES[case]
    async with aiohttp.ClientSession(capped.server, connector=aiohttp.TCPConnector(ssl=capped.tls())) as session:

        async def chunks():
            yield body if isinstance(body, bytes) else body.encode()

        method = "PATCH" if media == PATCH else "POST"
        async with session.request(method, path, data=chunks(), headers={"Content-Type": media}) as answer:
            assert (answer.status, words in (message := (await answer.json())["message"])) == (code, True), message
        assert await status(session, "GET", MAPS) == 200


async def connect(api):
    host, port = api.config.server.removeprefix("https://").split(":")
    return await asyncio.open_connection(host, port, ssl=api.config.tls())


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"GET /version HTTP/1.1\r\nHost: x\r\nX: " + b"x" * 2**18, b" 400 "),
        (b"GET /version HTTP/1.1\r\nHost: x\r\n", b""),
        (f"POST {MAPS} HTTP/1.1\r\nHost: x\r\nContent-Type: {JSON}\r\nContent-Length: 9\r\n\r\n{{".encode(), b" 408 "),
    ],
    ids=["a long header", "headers that never end", "a body that never ends"],
)
@pytest.mark.waits
async def test_a_slow_or_endless_sender_is_dropped(monkeypatch, sent, answer):
    monkeypatch.setattr(http.DEFAULT_LIMITS, "first_request_seconds", 1)
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.2)
    async with cluster_with() as api:
        reader, writer = await connect(api)
        writer.write(sent)
        assert await status(api.http, "GET", MAPS) == 200
        line = await reader.readline()
        writer.transport.abort()
    assert answer in line if answer else not line


async def test_a_watcher_that_never_reads_is_ended_and_holds_up_no_writer(monkeypatch):
    monkeypatch.setattr(watcher, "MOST_BUFFERED", 20)
    async with cluster_with() as api, api.http.get(f"{MAPS}?watch=1") as deaf:
        await api.call("POST", MAPS, manifest("v1", "ConfigMap", "large", data={"a": "b" * 500_000}))
        for number in range(100):
            await api.call(
                "PATCH",
                f"{MAPS}/large",
                {"data": {"n": str(number)}},
                headers={"Content-Type": "application/merge-patch+json"},
            )

        seen = [json.loads(line)["object"]["data"].get("n") for line in (await deaf.read()).splitlines()]
    numbers = [int(each) for each in seen if each]
    assert numbers == list(range(len(numbers)))
    assert len(numbers) < 100
