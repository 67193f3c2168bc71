"""`NodePool`: a server's own nodes, simulated or real, as its control plane sees them."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Protocol

from wherry.addons.addresses import Publishing
from wherry.addons.proxy.host import ProxyHost
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.kubelet.kubelet import Kubelet

if TYPE_CHECKING:
    from wherry.wire.http import Connection


class Machines(Protocol):
    """The further nodes that the local cloud provider makes.

    Each method is safe to repeat. A machine's address and range follow from its number.
    """

    def names(self) -> Collection[str]:
        """Return the machines that an earlier process has left."""

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None: ...

    async def remove(self, name: str) -> None: ...

    def is_shut_down(self, name: str) -> bool: ...


class AddOnSupport(Frozen, kw_only=True):
    """What the add-ons can have of the nodes. The defaults are those of nodes that carry no packets."""

    reserved_ports: frozenset[int] = frozenset()  # A load balancer must not take these from the machine.
    load_balancer_address: str = ""  # Without it, a load balancer has its nodes' addresses.
    proxy_host: ProxyHost | None = None  # Without it, Ingresses and Gateways only get their statuses.
    publishing: Publishing = Publishing()
    summaries: Callable[[], Awaitable[list[Json]]] | None = None  # For `metrics.k8s.io`.
    defers_metrics: bool = False  # Whether that is served only once there is a HorizontalPodAutoscaler.


class NodePool(Protocol):
    @property
    def needs_controllers(self) -> bool:
        """Whether the nodes can start only once the controllers run."""

    @property
    def kubelets(self) -> Mapping[str, Kubelet]:
        """The kubelets that run in this process, by their nodes' names."""

    async def start(self) -> None:
        """Return once every node is registered."""

    async def dial(self, node: Node) -> "Connection":
        """Connect to one of `kubelets`, for logs and streams."""

    def machines(self) -> Machines: ...

    def add_on_support(self) -> AddOnSupport: ...
