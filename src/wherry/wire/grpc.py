"""gRPC calls whose messages are plain bytes, so that any codec can sit on top."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from grpclib.client import Channel
from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.protocol import H2Protocol
from grpclib.server import Server, Stream

R = TypeVar("R")
Method = Callable[[bytes], Awaitable[bytes]] | Callable[[bytes], AsyncIterator[bytes]]


class GrpcError(Exception):
    """A call failed. `code` is a name such as `NOT_FOUND`. A peer that cannot be reached is `UNAVAILABLE`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


@contextmanager
def short_path(path: Path) -> Iterator[str]:
    """Yield a name for a Unix socket that fits the kernel's 107 bytes, however deep its folder lies."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/{os.getpid()}/fd/{folder}/{path.name}" if len(bytes(path)) > 100 else str(path)
    finally:
        os.close(folder)


class _UnixChannel(Channel):
    def __init__(self, path: Path) -> None:
        super().__init__(path=str(path), codec=_Bytes())
        self._socket = path

    async def _create_connection(self) -> H2Protocol:
        with short_path(self._socket) as self._path:
            return await super()._create_connection()


class _TcpChannel(Channel):
    def close(self) -> None:
        # An orderly end of TLS waits for the peer, and would leave the socket open if the event loop ended first.
        if self._protocol and (transport := getattr(self._protocol.connection, "_transport", None)):
            transport.abort()
        super().close()


class Connection:
    """A connection to a Unix socket, or to a host and port.

    It connects when it is first used, and again after a break.
    """

    def __init__(
        self,
        address: Path | tuple[str, int],
        tls: ssl.SSLContext | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self._address = str(address) if isinstance(address, Path) else f"{address[0]}:{address[1]}"
        self._channel = (
            _UnixChannel(address) if isinstance(address, Path) else _TcpChannel(*address, ssl=tls, codec=_Bytes())
        )
        self._request = partial(self._channel.request, metadata=metadata)
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    async def open(self, timeout: float) -> None:
        """Connect now, for a caller who must know whether a request can have left.

        Raises GrpcError, also after `close`.
        """
        with self._translating():
            async with asyncio.timeout(timeout):
                if not self._is_closed:
                    await self._channel.__connect__()
            if self._is_closed:
                self._channel.close()
                raise ConnectionAbortedError("the connection was closed")

    async def send(self, method: str, request: bytes, timeout: float | None = None) -> bytes:
        async def call() -> bytes:
            async with self._request(method, Cardinality.UNARY_UNARY, bytes, bytes, timeout=timeout) as stream:
                await stream.send_message(request, end=True)
                return await stream.recv_message() or b""

        return await self._in_own_task(call())

    async def follow(self, method: str, request: bytes, handle: Callable[[bytes], object]) -> None:
        """Pass on each reply of a stream, until it ends."""

        async def call() -> None:
            async with self._request(method, Cardinality.UNARY_STREAM, bytes, bytes) as stream:
                await stream.send_message(request, end=True)
                async for reply in stream:
                    handle(reply)

        await self._in_own_task(call())

    async def _in_own_task(self, call: Coroutine[Any, Any, R]) -> R:
        """Run a call in a task of its own, since grpclib ends a failed one by cancelling its task.

        The caller's task would stay marked as cancelled, and a real cancellation at that moment would be lost.
        """
        task = asyncio.create_task(call)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        with self._translating():
            return task.result()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except GRPCError as error:
            raise GrpcError(error.status.name, error.message or error.status.name) from None
        except TimeoutError:
            raise GrpcError("DEADLINE_EXCEEDED", f"{self._address} did not answer in time") from None
        except (OSError, StreamTerminatedError, ProtocolError) as error:
            raise GrpcError("UNAVAILABLE", f"cannot reach {self._address}: {error}") from None


class _Service:
    def __init__(self, methods: Mapping[str, Method]) -> None:
        self._methods = methods

    def __mapping__(self) -> dict[str, Handler]:
        # On the wire, a single reply is a stream of one.
        return {
            name: Handler(partial(self._answer, method), Cardinality.UNARY_STREAM, bytes, bytes)
            for name, method in self._methods.items()
        }

    async def _answer(self, method: Method, stream: Stream[bytes, bytes]) -> None:
        try:
            replies = method(await stream.recv_message() or b"")
            if isinstance(replies, AsyncIterator):
                async for reply in replies:
                    await stream.send_message(reply)
            else:
                await stream.send_message(await replies)
        except GrpcError as error:
            raise GRPCError(Status[error.code], str(error)) from None


@asynccontextmanager
async def serving(path: Path, methods: Mapping[str, Method]) -> AsyncIterator[None]:
    """Answer on a Unix socket. A method is a coroutine, or an asynchronous generator for a stream of replies."""
    server = Server([_Service(methods)], codec=_Bytes())
    with short_path(path) as name:
        await server.start(path=name)
        try:
            yield
        finally:
            server.close()
