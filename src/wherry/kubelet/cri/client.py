"""Calls a runtime over the Container Runtime Interface."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Self, TypeVar

from wherry.api.codecs import protobuf
from wherry.api.values import Struct
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeUnavailable
from wherry.kubelet.cri import messages as m
from wherry.metrics import SLOW, Metrics, counter, histogram
from wherry.wire.grpc import Connection, GrpcError

R = TypeVar("R", bound=Struct)

# Labels. All but the first are those that tools such as crictl know.
OWNER = "wherry.dev/node"
POD_UID, POD_NAME, POD_NAMESPACE = (f"io.kubernetes.pod.{field}" for field in ("uid", "name", "namespace"))
CONTAINER_NAME = "io.kubernetes.container.name"

CREATED, RUNNING, EXITED, UNKNOWN = range(4)  # A container's states.
READY = 0  # A sandbox's.
_TIMEOUT_SECONDS = 120
_OPERATIONS = counter("kubelet_runtime_operations_total", "Calls to the runtime.", "operation_type")
_ERRORS = counter("kubelet_runtime_operations_errors_total", "Calls to the runtime that failed.", "operation_type")
_DURATION = histogram("kubelet_runtime_operations_duration_seconds", "Time of a call.", "operation_type", bounds=SLOW)


class NotFound(RuntimeFailure):
    """The runtime has no such container, sandbox or image."""


def moment(nanoseconds: int) -> datetime | None:
    return datetime.fromtimestamp(nanoseconds / 10**9, UTC) if nanoseconds > 0 else None


@cache
def _operation(method: str) -> str:
    """Return the name by which upstream's metrics know a method, such as `run_podsandbox`."""
    return "_".join(re.findall("[A-Z][a-z]*", method.replace("PodSandbox", "Podsandbox"))).lower()


class Cri:
    def __init__(self, socket: Path, metrics: Metrics | None = None) -> None:
        self.socket = socket
        self._metrics = metrics or Metrics()
        self._connection = Connection(socket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    async def call(self, request: Struct, reply: type[R], timeout: float | None = _TIMEOUT_SECONDS) -> R:
        """Call the runtime. The request's class names the method."""
        method = type(request).__name__.removesuffix("Request")
        service = "ImageService" if "Image" in method else "RuntimeService"
        path, operation = f"/runtime.v1.{service}/{method}", _operation(method)
        self._metrics.add(_OPERATIONS, operation)
        try:
            with self._metrics.timing(_DURATION, operation):
                data = await self._connection.send(path, protobuf.encode(request), timeout)
        except GrpcError as error:
            self._metrics.add(_ERRORS, operation)
            failures = {"UNAVAILABLE": RuntimeUnavailable, "NOT_FOUND": NotFound}
            raise failures.get(error.code, RuntimeFailure)(error) from None
        return protobuf.decode(data, reply)

    async def sandboxes(self, labels: Mapping[str, str]) -> Sequence[m.PodSandbox]:
        request = m.ListPodSandboxRequest(filter=m.PodSandboxFilter(label_selector=labels))
        return (await self.call(request, m.ListPodSandboxResponse)).items

    async def containers(self, labels: Mapping[str, str]) -> Sequence[m.Container]:
        request = m.ListContainersRequest(filter=m.ContainerFilter(label_selector=labels))
        return (await self.call(request, m.ListContainersResponse)).containers

    async def images(self) -> Sequence[m.Image]:
        return (await self.call(m.ListImagesRequest(), m.ListImagesResponse)).images

    async def image(self, name: str) -> m.Image | None:
        return (await self.call(m.ImageStatusRequest(image=m.ImageSpec(image=name)), m.ImageStatusResponse)).image

    async def working_set(self, container_id: str) -> int:
        """Return the bytes of memory that a container could not give back."""
        stats = (await self.call(m.ContainerStatsRequest(container_id=container_id), m.ContainerStatsResponse)).stats
        measured = stats.memory.working_set_bytes if stats and stats.memory else None
        return measured.value if measured else 0

    async def execute(self, container_id: str, command: Sequence[str], timeout: int) -> tuple[int, bytes]:
        """Return the command's exit code and output. A timeout of 0 is none."""
        request = m.ExecSyncRequest(container_id=container_id, cmd=tuple(command), timeout=timeout)
        reply = await self.call(request, m.ExecSyncResponse, timeout + _TIMEOUT_SECONDS if timeout else None)
        return reply.exit_code, reply.stdout + reply.stderr

    async def stop_container(self, container_id: str, grace_seconds: int) -> None:
        request = m.StopContainerRequest(container_id=container_id, timeout=grace_seconds)
        with suppress(NotFound):
            await self.call(request, m.StopContainerResponse, min(grace_seconds, 10**7) + _TIMEOUT_SECONDS)

    async def stop_sandbox(self, sandbox_id: str) -> None:
        with suppress(NotFound):
            await self.call(m.StopPodSandboxRequest(pod_sandbox_id=sandbox_id), m.StopPodSandboxResponse)

    async def remove_sandbox(self, sandbox_id: str) -> None:
        """Remove a sandbox with its containers."""
        await self.stop_sandbox(sandbox_id)
        await self.call(m.RemovePodSandboxRequest(pod_sandbox_id=sandbox_id), m.RemovePodSandboxResponse)
