"""Carries out the action of a probe or a hook, as upstream's lifecycle handlers and probers do."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from wherry.api.level import NEWEST, ApiLevel
from wherry.api.types.core import GRPCAction, HTTPGetAction, LifecycleHandler, Probe
from wherry.frozen import Frozen
from wherry.kubelet.container.environment import expand
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeUnavailable
from wherry.kubelet.container.state import AnyContainer
from wherry.tasks import Tasks

if TYPE_CHECKING:
    from aiohttp import ClientSession
    from yarl import URL

_LONGEST_OUTPUT = 10 * 1024
_MOST_REDIRECTS = 10
_SERVING = b"\x08\x01"  # A HealthCheckResponse whose status is SERVING.


class HandlerRunner(Frozen):
    """Runs probes and hooks against one running container."""

    execute: Callable[[Sequence[str], int], Awaitable[tuple[int, bytes]]]  # As in `RuntimePod`.
    tasks: Tasks
    container: AnyContainer
    ip: str
    warn: Callable[[str, str], object]  # Of a reason and a message.
    started_at: datetime | None = None
    level: ApiLevel = NEWEST  # For the User-Agent. A teardown has no cluster to take it from.
    locate: Callable[[str, int], tuple[str, int]] | None = None  # As in `RuntimePod`.

    async def probe(self, probe: Probe) -> str | None:
        """Run a probe, and return what is wrong, if anything is."""
        seconds = probe.timeout_seconds or 1
        if probe.exec:
            variables = {variable.name: variable.value for variable in self.container.env}
            return await self._execute([expand(word, variables) for word in probe.exec.command], seconds)
        try:
            async with asyncio.timeout(seconds):
                if probe.http_get:
                    status = await self._get(probe.http_get, f"kube-probe/{self.level.version}")
                    return None if 200 <= status < 400 else f"HTTP probe failed with statuscode: {status}"
                if tcp := probe.tcp_socket:
                    _, writer = await asyncio.open_connection(*self._address(tcp.host, tcp.port))
                    writer.close()
                return await self._check_health(probe.grpc) if probe.grpc else None
        except TimeoutError:
            return f"no answer within {seconds}s"
        except (OSError, ValueError) as error:
            return str(error)

    async def hook(self, hook: LifecycleHandler) -> str | None:
        """Run a hook, and return what went wrong, if anything did. Any HTTP reply will do."""
        if hook.exec:
            return await self._execute(list(hook.exec.command), 0)
        if hook.sleep:
            await self.tasks.sleep(hook.sleep.seconds)
            return None
        if not hook.http_get:
            return "a hook must have exec, httpGet or sleep"
        try:
            await self._get(hook.http_get, f"kube-lifecycle/{self.level.version}")
        except (OSError, ValueError) as error:
            return str(error)
        return None

    async def _execute(self, command: list[str], seconds: int) -> str | None:
        try:
            code, output = await self.execute(command, seconds)
        except RuntimeUnavailable:
            raise
        except RuntimeFailure as failure:
            return str(failure)
        if not code:
            return None
        return output[:_LONGEST_OUTPUT].decode(errors="replace") or f"exit code {code}"

    def _port(self, port: int | str) -> int:
        named = {each.name: each.container_port for each in self.container.ports}
        if isinstance(port, str) and port not in named:
            raise ValueError(f"the container has no port named {port}")
        return named[port] if isinstance(port, str) else port

    def _address(self, host: str, port: int | str) -> tuple[str, int]:
        address = host or self.ip, self._port(port)
        return self.locate(*address) if self.locate else address

    async def _get(self, action: HTTPGetAction, user_agent: str) -> int:
        import aiohttp
        from yarl import URL

        host, port = self._address(action.host, action.port)
        origin = URL.build(scheme=action.scheme.lower() or "http", host=host)
        url = URL(f"{origin.with_port(port)}/{action.path.removeprefix('/')}")
        own = {header.name.lower() for header in action.http_headers}
        headers = [pair for pair in (("User-Agent", user_agent), ("Accept", "*/*")) if pair[0].lower() not in own]
        headers += [(header.name, header.value) for header in action.http_headers if header.value]
        connector = aiohttp.TCPConnector(ssl=False, force_close=True)
        try:
            async with aiohttp.ClientSession(
                connector=connector, headers=headers, skip_auto_headers=("Accept", "Accept-Encoding")
            ) as session:
                return await _follow_redirects(session, url, self.warn)
        except aiohttp.ClientError as error:
            raise OSError(f"GET {url}: {error}") from None

    async def _check_health(self, action: GRPCAction) -> str | None:
        from wherry.api.codecs.protobuf import tagged
        from wherry.wire.grpc import Connection, GrpcError

        request = tagged(1, (action.service or "").encode())
        with Connection(self._address("", action.port)) as connection:
            try:
                reply = await connection.send("/grpc.health.v1.Health/Check", request)
            except GrpcError as error:
                return str(error)
        return None if reply == _SERVING else "the service says that it is not serving"


async def _follow_redirects(session: "ClientSession", url: "URL", warn: Callable[[str, str], object]) -> int:
    """Follow redirects only on the same host, since a container must not be able to send the node elsewhere."""
    for _ in range(_MOST_REDIRECTS):
        async with session.get(url, allow_redirects=False) as reply:
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                return reply.status
            onward = url.join(type(url)(reply.headers["Location"]))
            if onward.host != url.host:
                body = (await reply.content.read(_LONGEST_OUTPUT)).decode(errors="replace")
                warn("ProbeWarning", f"Probe terminated redirects, Response body: {body}")
                return reply.status
            url = onward
    raise OSError(f"GET {url}: more than {_MOST_REDIRECTS} redirects")
