"""Calls a driver, so that whatever it does or fails to do becomes one kind of error, which names it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from wherry.api.codecs.protobuf_fields import Fields, Value, pack
from wherry.api.types.core import Pod
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.wire.grpc import Connection, GrpcError

R = TypeVar("R")
_LONGEST_MESSAGE = 800
_SLOW_SECONDS = 10


class DriverError(OSError):
    """A call to a driver failed. `code` is the name of gRPC's status."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message[:_LONGEST_MESSAGE])
        self.code = code


class Endpoint(Frozen):
    """One gRPC service of a driver. Its methods raise DriverError."""

    title: str  # As in `the CSI driver example.com`.
    socket: Path
    service: str
    timeout_seconds: float

    async def ask(self, method: str, request: Mapping[int, Value], read: Callable[[Fields], R]) -> R:
        """Call a method, and return what `read` makes of the reply. It raises ValueError for one that is no use."""
        with self._blamed(method), Connection(self.socket) as connection:
            reply = await connection.send(f"/{self.service}/{method}", pack(request), self.timeout_seconds)
            return read(Fields(reply))

    async def call(self, method: str, request: Mapping[int, Value]) -> None:
        await self.ask(method, request, lambda _: None)

    async def follow(self, method: str, handle: Callable[[Fields], object]) -> None:
        """Pass on each reply of a stream, until it ends."""
        with self._blamed(method), Connection(self.socket) as connection:
            await connection.follow(f"/{self.service}/{method}", b"", lambda reply: handle(Fields(reply)))

    @contextmanager
    def _blamed(self, method: str) -> Iterator[None]:
        try:
            yield
        except GrpcError as error:
            # Either side may be the first to see the deadline pass.
            cause = "it did not answer in time" if error.code == "DEADLINE_EXCEEDED" else error
            raise DriverError(f"{method} of {self.title} failed: {cause}", error.code) from None
        # grpclib raises the last two for a frame that is cut short, or compressed.
        except (ValueError, AssertionError, NotImplementedError) as error:
            raise DriverError(f"{method} of {self.title} gave a reply that cannot be used: {error}") from None


@contextmanager
def warning_if_slow(kubelet: RuntimeHelper, clock: Clock, pod: Pod, reason: str, awaited: str) -> Iterator[None]:
    """Tell the pod's events what it waits for, if that takes long. A driver that hangs fails only minutes later."""
    message = f"Still waiting for {awaited}"
    timer = clock.call_later(_SLOW_SECONDS, lambda: kubelet.events.warn(pod, reason, message))
    try:
        yield
    finally:
        timer.cancel()
