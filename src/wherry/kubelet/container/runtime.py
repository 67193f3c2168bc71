"""What the kubelet asks of a runtime, real or simulated. Upstream's counterpart is `container.Runtime`."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    ContainerImage,
    LifecycleHandler,
    NodeCondition,
    NodeFeatures,
    NodeRuntimeHandler,
    NodeSystemInfo,
    Pod,
    Probe,
)
from wherry.api.values import Json
from wherry.client.events import EventRecorder
from wherry.frozen import Frozen, field
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import AnyContainer, Attempt, ContainerInstance, Observed, PodFailure, field_path
from wherry.kubelet.container.terminal import StreamOptions, Terminal

Command = Callable[[Terminal], object]  # Sets an exec or an attach going, which ends with the terminal's `exit`.
PortDialer = Callable[[int], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]  # Raises OSError.
progress = logging.getLogger("wherry.progress")  # Commands show its lines on the terminal.


class RuntimeFailure(Exception):
    """The runtime could not do what it was asked. The text is fit for an event."""


class RuntimeUnavailable(RuntimeFailure):
    """The runtime cannot be reached, which says nothing about its containers."""


class MachineInfo(Frozen, kw_only=True):
    """What a runtime knows about its node."""

    ips: tuple[str, ...]  # One for each IP family, the primary one first.
    capacity: Mapping[str, Quantity]
    info: NodeSystemInfo
    withheld: Mapping[str, Quantity] = field(default_factory=dict)  # Capacity that no pod can have.
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[NodeCondition, ...] = ()  # Those of the standard four that are left out are healthy.
    images: tuple[ContainerImage, ...] = ()
    volumes_in_use: tuple[str, ...] = ()
    runtime_handlers: tuple[NodeRuntimeHandler, ...] = ()
    features: NodeFeatures | None = None
    is_copied: bool = False  # Whether it stands for another cluster's node, whose labels stay as they are.

    @property
    def ip(self) -> str:
        return self.ips[0]


class LogQuery(Frozen, kw_only=True):
    follow: bool = False
    since: datetime | None = None
    tail_lines: int | None = None


class LogEntry(Frozen):
    time: str  # RFC 3339, in UTC, with nine digits after the point.
    text: bytes  # A part of a long line has no newline.


class RuntimeHelper(Protocol):
    """What a runtime may ask of its kubelet."""

    events: EventRecorder

    @property
    def allocatable(self) -> Mapping[str, Quantity]: ...
    @property
    def pod_cidrs(self) -> tuple[str, ...]: ...
    def active_pods(self) -> list[Pod]: ...
    def pod_changed(self, uid: str) -> None: ...
    def machine_changed(self) -> None: ...
    async def volume_reported(self, unique_name: str, *, is_attached: bool = False) -> None: ...
    def end(self, uid: str, failure: PodFailure) -> None: ...
    def set_static_pods(self, pods: Iterable[Pod]) -> None: ...


def note_creation(kubelet: RuntimeHelper, pod: Pod, container: AnyContainer) -> None:
    kubelet.events.note(pod, "Created", f"Created container: {container.name}", field_path(pod, container.name))


class PodNetwork(Protocol):
    async def admit(self, pod: Pod, ips: Sequence[str]) -> None:
        """Return once a pod's containers may use these addresses. Raises OSError."""

    def adopt(self, pod: Pod, ips: Sequence[str]) -> None:
        """Take over a pod that an earlier kubelet started.

        Its policies hold until `release`, even if the API forgets it.
        """

    def release(self, uid: str) -> None: ...


class ImageStore(Protocol):
    """A node's images, as `wherry image` sees them."""

    async def listed(self) -> Sequence[object]: ...
    async def load(self, archive: AsyncIterable[bytes]) -> None: ...
    async def remove(self, name: str) -> bool: ...


class RuntimePod(ABC):
    """One pod's share of a runtime. Every call is safe to repeat, and may raise `SyncError` or `RuntimeFailure`."""

    @abstractmethod
    async def observe(self) -> Observed: ...

    @abstractmethod
    async def prepare(self, pod: Pod) -> datetime | None:
        """Bring the volumes up to date, and say when that will be needed again if nothing changes."""

    @abstractmethod
    async def start_sandbox(self, pod: Pod, attempt: int) -> None: ...

    @abstractmethod
    async def fetch_image(self, pod: Pod, container: AnyContainer) -> None: ...

    @abstractmethod
    async def start(self, pod: Pod, container: AnyContainer, attempt: Attempt) -> ContainerInstance: ...

    @abstractmethod
    async def resize(self, pod: Pod, container: AnyContainer, instance: ContainerInstance) -> None: ...

    @abstractmethod
    async def stop(self, instance: ContainerInstance, grace_seconds: int) -> None: ...

    @abstractmethod
    async def discard(self, instance: ContainerInstance) -> None:
        """Remove a container instance that has exited, with its log."""

    @abstractmethod
    async def stop_sandbox(self) -> None: ...

    @abstractmethod
    async def release(self) -> None:
        """Give back volumes, devices and cgroups. Logs stay."""

    @abstractmethod
    async def remove(self) -> None:
        """Remove all that is left of the pod."""

    @abstractmethod
    def logs(self, instance: ContainerInstance, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]: ...

    @abstractmethod
    async def execute(self, instance: ContainerInstance, command: Sequence[str], timeout: int) -> tuple[int, bytes]:
        """Run a command, and return its exit code and output. A timeout of 0 is none."""

    @abstractmethod
    async def stream(self, instance: ContainerInstance, stream: StreamOptions) -> str | Command:
        """Return the URL at which the runtime serves an exec or an attach, or else what the kubelet is to serve."""

    @abstractmethod
    async def port_forward(self, ports: Sequence[int]) -> str | PortDialer:
        """Return the URL at which the runtime serves a port forward, or else how the kubelet is to connect."""

    def runs(self, container: AnyContainer) -> bool:
        """Tell whether a container does anything, or only counts as running."""
        return True

    def answers(self, instance: ContainerInstance, action: Probe | LifecycleHandler) -> bool:
        """Tell whether a probe or a hook can be run. One that cannot counts as passed."""
        return True

    def locate(self, host: str, port: int) -> tuple[str, int]:
        """Return where a probe or a hook finds an address. Raises OSError."""
        return host, port


class Runtime(ABC):
    is_simulated: bool

    @abstractmethod
    async def attach(self, kubelet: RuntimeHelper) -> Sequence[Pod]:
        """Begin to serve the kubelet. Returns the pods that an earlier one left, with what it takes to stop them."""

    @abstractmethod
    def machine(self) -> MachineInfo: ...

    @abstractmethod
    def pod(self, pod: Pod, sources: Sources) -> RuntimePod: ...

    def leaves_alone(self, pod: Pod) -> bool:
        """Return whether a pod only takes up its room for now, with no worker and with the status that it has."""
        return False

    def keeps_running(self, pod: Pod) -> bool:
        """Take over a pod that an earlier kubelet left, if it needs no worker until it or a source changes."""
        return False

    async def has_sources(self, pod: Pod, sources: Sources) -> bool:
        """Return whether a pod that it `keeps_running` still has the objects that it needs."""
        return True

    def refusal(self, pod: Pod) -> PodFailure | None:
        """Return why the pod must not start here, if it must not. What is merely ignored gets a warning event."""
        return None

    async def stop_pods(self, report: Callable[[str], object]) -> None:
        """Stop every container gracefully, while the kubelet is paused. `report` gets lines of progress."""
        raise RuntimeFailure("this node is simulated: nothing runs on it, so there is nothing to stop")

    def images(self) -> ImageStore:
        raise RuntimeFailure("this node is simulated: it keeps no images")

    async def metrics(self) -> Sequence[str]:
        """Return the runtime's lines of the kubelet's `/metrics`."""
        return ()

    async def cadvisor(self) -> Sequence[str]:
        """Return the lines of `/metrics/cadvisor`."""
        return ()

    async def summary(self) -> Json:
        """Return the use of resources, in the form of the kubelet's `/stats/summary`."""
        raise RuntimeFailure("this node is simulated: nothing runs on it, so there is nothing to measure")
