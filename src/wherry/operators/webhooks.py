"""Leads the cluster's calls of admission and conversion webhooks to the operator that serves them."""

import asyncio
import http.client
import io
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlsplit

from wherry.api import selectors
from wherry.api.errors import ApiError
from wherry.api.types.core import Pod, Service
from wherry.operators import procfs
from wherry.operators.certificates import webhook_trust
from wherry.operators.process import OperatorProcess, Run
from wherry.operators.waits import pause
from wherry.server.api import ApiServer
from wherry.server.egress.outbound import ServiceReference, WebhookAddress
from wherry.tasks import Signal

_USUAL_PORT = 9443  # controller-runtime's.
_STARTING_SECONDS = 5  # Operators that make their own certificate poll for it, at first after a second or two.
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0", "host.docker.internal", socket.gethostname())


class _Reply(asyncio.Protocol):
    """Gathers an HTTP response, which ends with its connection."""

    def __init__(self, ended: Signal) -> None:
        self._data, self.ended = bytearray(), ended
        self._error: Exception | None = None

    def data_received(self, data: bytes) -> None:
        self._data += data

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = exc
        self.ended.set()

    def makefile(self, *_: object) -> io.BytesIO:
        return io.BytesIO(self._data)

    def body(self) -> bytes:
        """Return the body of a success. Raises OSError or HTTPException."""
        if self._error and not self._data:
            raise self._error
        source: Any = self
        with closing(http.client.HTTPResponse(source)) as response:
            response.begin()
            body = response.read()
        if response.status // 100 != 2:
            raise http.client.HTTPException(f"status {response.status}: {body[:200].decode(errors='replace')}")
        return body


class Webhooks:
    def __init__(self, server: ApiServer, processes: Sequence[OperatorProcess], wake: Callable[[], None]) -> None:
        self._server, self._processes, self._wake = server, processes, wake
        self._hurried: dict[OperatorProcess, Run] = {}
        self._waiting_for_rest: list[Signal] = []
        self._listeners: dict[OperatorProcess, tuple[Run, dict[int, str]]] = {}
        self._calls: list[Run] = []  # Those that wait for a reply.

    async def call(self, address: WebhookAddress, review: bytes, seconds: float) -> bytes | None:
        """Post a review if an operator serves this webhook, and return the reply. Raises a 503."""
        found = self._find(address, may_be_stale=True) or self._find(address, may_be_stale=False)
        if not found and await self._let_finish_starting(address):
            found = self._find(address, may_be_stale=False)
        if not found:
            return None
        run, host, port = found
        if service := address.service:
            name, path = f"{service.name}.{service.namespace}.svc", service.path or "/"
        else:
            name, path = urlsplit(address.url or "")[1:3]
        target = f"/{quote(path.lstrip('/'), '/%:@$&+,;=')}?timeout={seconds:g}s"
        head = f"POST {target} HTTP/1.1\r\nHost: {name}\r\nConnection: close\r\nContent-Length: {len(review)}\r\n"
        request = f"{head}Content-Type: application/json\r\nAccept: application/json\r\n\r\n".encode() + review
        try:
            return await self._post(run, (host, port), address.ca_bundle, request, seconds)
        except TimeoutError:
            raise ApiError(503, f'Post "https://{name}{target}": context deadline exceeded') from None
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(503, f'Post "https://{name}{target}": {error}') from None

    async def _let_finish_starting(self, address: WebhookAddress) -> bool:
        """Give each operator, once, the seconds that it may sleep before it listens. Return whether any got them."""
        service = address.service
        if not service or self._server.outbound.routed(service.namespace, service.name):
            return False
        runs = {each: each.run for each, _ in self._behind(service) if each.run and each.run != self._hurried.get(each)}
        if not runs:
            return False
        self._hurried |= runs
        for run in runs.values():
            run.turns.allowance = _STARTING_SECONDS
        self._waiting_for_rest.append(rested := Signal(self._server.tasks))
        self._wake()
        await rested.wait()
        for run in runs.values():
            run.turns.allowance = 0
        return True

    async def _post(self, run: Run, place: tuple[str, int], bundle: bytes, request: bytes, seconds: float) -> bytes:
        reply = _Reply(Signal(self._server.tasks))
        connection = run.link.add(socket.create_connection(place, 1), webhook_trust(bundle), reply)
        connection.write(request)
        self._calls.append(run)
        run.turns.allowance = max(run.turns.allowance, seconds)  # Whoever would advance the clock may be the caller.
        try:
            async with asyncio.timeout(seconds):
                await reply.ended.wait()
        finally:
            connection.abort()
            self._calls.remove(run)
            if run not in self._calls:
                run.turns.allowance = 0
        return reply.body()

    async def linger(self) -> bool:
        """Hear that the operators are idle, and return whether a call is still open."""
        if self._waiting_for_rest:
            self._waiting_for_rest.pop().set()
            return True
        if not self._calls:
            return False
        await pause(0.01, self._calls[0].link)
        return True

    def _find(self, address: WebhookAddress, *, may_be_stale: bool) -> tuple[Run, str, int] | None:
        for process, asked in self._candidates(address):
            if run := process.run:
                if not may_be_stale or self._listeners.get(process, (None,))[0] is not run:
                    run.child.find_descendants()
                    self._listeners[process] = run, procfs.listeners(run.child.pids)
                port = run.child.ports.get(asked, asked)
                if host := self._listeners[process][1].get(port):
                    return run, host, port
        return None

    def _candidates(self, address: WebhookAddress) -> Iterator[tuple[OperatorProcess, int]]:
        """Yield the operators that a webhook could mean, each with the port that it would have asked for."""
        if not (service := address.service):
            url = urlsplit(address.url or "")
            if url.hostname in _THIS_MACHINE:
                yield from ((process, url.port or 443) for process in self._processes)
        elif routed := self._server.outbound.routed(service.namespace, service.name):
            yield from ((process, routed.port) for process in self._processes)
        else:
            yield from self._behind(service)

    def _behind(self, reference: ServiceReference) -> Iterator[tuple[OperatorProcess, int]]:
        registry, number = self._server.registry, reference.port or 443
        service = registry.peek(Service, reference.name, reference.namespace)
        if service and not service.spec.selector:  # Its endpoints are someone else's to set.
            return
        selector = selectors.of_labels(service.spec.selector) if service else None
        pods = registry.peek_all(Pod, reference.namespace)
        pods = [pod for pod in pods if selector and selector.matches(pod.metadata.labels)]
        targets = [port.target_port or number for port in service.spec.ports if port.port == number] if service else []
        named = [port for pod in pods for container in pod.spec.containers for port in container.ports]
        ports = [target for target in targets if isinstance(target, int)]
        ports += [port.container_port for port in named if port.name in targets]
        accounts = {f"system:serviceaccount:{reference.namespace}:{pod.spec.service_account_name}" for pod in pods}
        likeliest = sorted(
            self._processes, key=lambda each: (each.user not in accounts, each.namespace != reference.namespace)
        )
        for process in likeliest:
            yield from ((process, port) for port in (*ports, *([] if service else [number]), _USUAL_PORT))
