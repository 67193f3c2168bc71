"""Talks to one of the two servers."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import yaml
from yarl import URL

from tools.parity import CLIENT, Failure
from tools.parity.kubeconfig import Kubeconfig
from tools.parity.trees import Json, Loader, brief, canonical, select

SILENCES_BEFORE_GIVING_UP = 20


class HungUp(Failure):
    """The server took a request and closed the connection, as upstream does when a handler panics."""


class _Response(aiohttp.ClientResponse):
    def close(self) -> None:
        """Abort a watch's connection, as an orderly end of TLS may outlast the event loop and leave the socket open."""
        if self.connection and self.connection.transport:
            self.connection.transport.abort()
        super().close()


@dataclass
class Reply:
    status: int
    content_type: str
    warnings: list[str]
    body: Json
    retry_after: bool = False
    stream: aiohttp.ClientResponse | None = None  # A watch whose events are still to be read.

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def __str__(self) -> str:
        message = "" if self.ok else self.body.get("message") if isinstance(self.body, dict) else self.body
        return f"{self.status} {brief(message) if message else ''}".strip()


class Server:
    def __init__(self, role: str, kubeconfig: Path, timeout: float, patience: float) -> None:
        self.role, self.timeout, self.patience = role, timeout, patience
        self.silences = 0  # Requests that have timed out since the last answer.
        self.created: list[str] = []  # Cluster-scoped objects, deleted when the run ends.
        self.namespaces: list[str] = []  # Left unless asked: emptying them keeps upstream busy well into the next run.
        try:
            config = Kubeconfig(kubeconfig)
            self.tls, self.tls_without_identity = config.tls(with_identity=True), config.tls(with_identity=False)
        except (OSError, LookupError, TypeError, ValueError, yaml.YAMLError) as error:
            raise Failure(f"cannot use the {role}'s kubeconfig: {error!r}") from error
        self.url, self.token = config.url, config.token
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), response_class=_Response)

    async def minor(self) -> int:
        """The minor version of Kubernetes that the server answers as."""
        return int((await self.send("GET", "/version")).body["emulationMinor"])

    async def send(
        self,
        method: str,
        path: str,
        body: Json = None,
        headers: Sequence[tuple[str, str]] = (),
        token: str | None = None,
        stream: bool = False,
    ) -> Reply:
        if self.silences >= SILENCES_BEFORE_GIVING_UP:
            raise Failure(f"the {self.role} has stopped answering")
        defaults = {"User-Agent": CLIENT, "Accept": "application/json"}
        if body is not None:
            defaults["Content-Type"] = "application/json"
        if bearer := self.token if token is None else token:
            defaults["Authorization"] = f"Bearer {bearer}"
        given = {name.title() for name, _ in headers}
        try:
            async with asyncio.timeout(self.timeout):
                response = await self.http.request(
                    method,
                    URL(self.url + quote(path, safe="/?&=,:%"), encoded=True),
                    data=None if body is None else (body if isinstance(body, str) else canonical(body)).encode(),
                    headers=[*(pair for pair in defaults.items() if pair[0] not in given), *headers],
                    ssl=self.tls if token is None else self.tls_without_identity,
                    allow_redirects=False,
                )
                parameters = response.headers.get("Content-Type", "").replace(" ", "").split(";")
                content_type = ";".join(sorted(p for p in parameters if not p.startswith("charset=")))
                reply = Reply(response.status, content_type, response.headers.getall("Warning", []), None)
                reply.retry_after = "Retry-After" in response.headers
                if stream and reply.ok:
                    reply.stream = response
                else:
                    reply.body = decode(await response.read(), content_type)
        except TimeoutError:
            self.silences += 1
            raise Failure(f"the {self.role} did not answer within {self.timeout:g} s") from None
        except aiohttp.ServerDisconnectedError as error:
            raise HungUp(f"the {self.role} closed the connection without an answer") from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Failure(f"the request to the {self.role} failed: {error}") from error
        self.silences = 0
        return reply

    async def read_events(self, reply: Reply, count: int | None) -> None:
        """Read `count` events of a watch, or all until the server ends it. Periodic bookmarks are left out."""
        assert reply.stream
        events: list[Json] = []
        try:
            async with asyncio.timeout(self.timeout):
                while len(events) != count and (line := await reply.stream.content.readline()):
                    event = json.loads(line)
                    if select(event, "type") != ["BOOKMARK"] or select(event, "object.metadata.annotations"):
                        events.append(event)
        except (TimeoutError, aiohttp.ClientError, ValueError) as error:
            raise Failure(f"the {self.role}'s watch gave {len(events)} events, then {error!r}") from error
        reply.body = {"events": events}

    async def clean_up(self, *, namespaces: bool) -> None:
        for path in [*reversed(self.created), *(self.namespaces if namespaces else ())]:
            with suppress(Failure):
                await self.send("DELETE", path)
            if self.silences:
                break


def decode(data: bytes, content_type: str) -> Json:
    with suppress(ValueError, yaml.YAMLError):
        if "json" in content_type:
            return json.loads(data)
        if "yaml" in content_type:
            return yaml.load(data, Loader)
    return data.decode(errors="replace")


@asynccontextmanager
async def connected(
    reference: Path, subject: Path, *, timeout: float = 15, wait: float = 45, keep: bool = False, tidy: bool = False
) -> AsyncIterator[list[Server]]:
    """Yield both servers. Afterwards delete what was made: unless `keep`, and namespaces only if `tidy`."""
    async with AsyncExitStack() as stack:
        servers = []
        for role, kubeconfig in (("reference", reference), ("subject", subject)):
            servers.append(Server(role, kubeconfig, timeout, wait))
            stack.push_async_callback(servers[-1].http.close)
        try:
            yield servers
        finally:
            if not keep:
                await both(server.clean_up(namespaces=tidy) for server in servers)


async def both(calls: Iterable[Awaitable[Any]]) -> list[Any]:
    """Await the calls together; if one fails, raise only after the other has ended."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
