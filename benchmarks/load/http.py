"""An HTTP/1.1 client that costs far less than the server that it measures."""

from __future__ import annotations

import asyncio
import base64
import ipaddress
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import urlsplit

import httptools
import msgspec
import yaml

from benchmarks.load.checks import BenchmarkError, require
from benchmarks.load.views import PodEvent

T = TypeVar("T")
Json = dict[str, Any]
MAX_RESUMES = 1_000


class Response(NamedTuple):
    status: int
    body: bytes

    def decode(self, kind: type[T], *statuses: int) -> T:
        if self.status not in statuses:
            raise BenchmarkError(f"expected status {statuses}, got {self.status}: {self.body[:400]!r}")
        return msgspec.json.decode(self.body, type=kind)


class Connection(asyncio.Protocol):
    """A keep-alive connection with one request in flight."""

    transport: asyncio.Transport
    response: asyncio.Future[Response]

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.parser = httptools.HttpResponseParser(cast(Any, self))
        self.chunks: list[bytes] = []
        self.response = self.loop.create_future()
        self.response.cancel()

    def send(self, request: bytes) -> asyncio.Future[Response]:
        require(not self.transport.is_closing(), "the server closed a keep-alive connection")
        self.response = self.loop.create_future()
        self.transport.write(request)
        return self.response

    def fail(self, problem: str) -> None:
        if not self.response.done():
            self.response.set_exception(BenchmarkError(problem))

    def close(self) -> None:
        if not self.response.cancel() and not self.response.cancelled():
            self.response.exception()  # Only the first failure of a run is reported.
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(f"connection lost: {exc or 'closed by the server'}")

    def data_received(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError as error:
            self.fail(f"bad response: {error.__context__ or error}")

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        body = b"".join(self.chunks)
        self.chunks.clear()
        if not self.response.done():
            self.response.set_result(Response(self.parser.get_status_code(), body))


class Watch(Connection):
    """Hands each event line to `consume`. The response completes when that returns true.

    A server may end a watch at any time (upstream does when its buffer fills). Like an informer,
    this one then resumes from the last event.
    """

    def __init__(self, request: Callable[[str], bytes], version: str, consume: Callable[[bytes], bool]) -> None:
        super().__init__()
        self.request = request
        self.version = version
        self.consume = consume
        self.last = self.partial = b""
        self.resumes = 0
        self.opened = self.loop.create_future()

    def on_headers_complete(self) -> None:
        status = self.parser.get_status_code()
        require(status == 200, f"watch refused with status {status}")
        if not self.opened.done():
            self.opened.set_result(None)

    def on_body(self, chunk: bytes) -> None:
        data, start = self.partial + chunk, 0
        while end := data.find(b"\n", start) + 1:
            self.last, start = data[start:end], end
            if self.consume(self.last) and not self.response.done():
                self.response.set_result(Response(200, b""))
        self.partial = data[start:]

    def on_message_complete(self) -> None:
        self.resumes += 1
        require(self.resumes <= MAX_RESUMES and not self.partial, "the server keeps ending a watch, or cut an event")
        if self.last:
            self.version = msgspec.json.decode(self.last, type=PodEvent).object.metadata.resource_version
        self.transport.write(self.request(self.version))


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None
    tls_name: str | None
    headers: str

    @classmethod
    def from_kubeconfig(cls, path: Path) -> Endpoint:
        config = yaml.safe_load(path.read_text())

        def entry(kind: str, name: str | None) -> Json:
            found = [item[kind] for item in config.get(f"{kind}s") or [] if item["name"] == name]
            require(found, f"{path} has no {kind} named {name!r}")
            return cast(Json, found[0] or {})

        def material(section: Json, key: str) -> bytes:
            if f"{key}-data" in section:
                return base64.b64decode(section[f"{key}-data"])
            return (path.parent / str(section[key])).read_bytes() if key in section else b""

        context = entry("context", config.get("current-context"))
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        url = urlsplit(cluster["server"])
        host = "127.0.0.1" if url.hostname == "localhost" else url.hostname or ""
        require(is_loopback(host), f"{cluster['server']} is not a loopback address")

        headers = f"Host: {url.netloc}\r\nUser-Agent: loadgen\r\nAccept: application/json\r\n"
        if token := user.get("token") or material(user, "tokenFile").decode().strip():
            headers += f"Authorization: Bearer {token}\r\n"
        if url.scheme != "https":
            return cls(host, url.port or 80, None, None, headers)

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := material(cluster, "certificate-authority"):
            tls.load_verify_locations(cadata=authority.decode())
        if certificate := material(user, "client-certificate"):
            with tempfile.NamedTemporaryFile() as chain:  # `ssl` loads keys only from files.
                chain.write(certificate + b"\n" + material(user, "client-key"))
                chain.flush()
                tls.load_cert_chain(chain.name)
        return cls(host, url.port or 443, tls, cluster.get("tls-server-name", url.hostname), headers)

    def request(
        self, method: str, path: str, body: Json | bytes | None = None, media: str = "application/json"
    ) -> bytes:
        head = f"{method} {path} HTTP/1.1\r\n{self.headers}"
        if body is None:
            return f"{head}\r\n".encode()
        payload = body if isinstance(body, bytes) else msgspec.json.encode(body)
        if "protobuf" in media:  # As Go's clients do.
            head = head.replace("Accept: ", f"Accept: {media}, ")
        return f"{head}Content-Type: {media}\r\nContent-Length: {len(payload)}\r\n\r\n".encode() + payload

    async def connect(self, connection: Connection) -> Connection:
        await asyncio.get_running_loop().create_connection(
            lambda: connection, self.host, self.port, ssl=self.tls, server_hostname=self.tls_name
        )
        return connection


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
