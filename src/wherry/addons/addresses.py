"""The addresses at which the outside reaches the cluster: those of its ready nodes."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address

from wherry.api import conditions
from wherry.api.types.core import Node
from wherry.client.context import Informers
from wherry.frozen import Frozen

MOST_NODES = 16  # Each address costs every node a rule, and every watcher a longer status.
_EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"


def _addresses_of(node: Node) -> dict[str, str]:
    """Return one address of a ready node for each family."""
    found: dict[str, str] = {}
    if _EXCLUDED not in node.metadata.labels and conditions.is_true(node.status.conditions, "Ready"):
        for wanted in ("ExternalIP", "InternalIP"):
            for text in (each.address for each in node.status.addresses if each.type == wanted):
                with suppress(ValueError):  # The API does not check a node's addresses.
                    address = ip_address(text)
                    found.setdefault(f"IPv{address.version}", str(address))
    return found


class NodeAddresses:
    """Follows the ready nodes' addresses. Get it with `Informers.shared`."""

    def __init__(self, informers: Informers) -> None:
        self._by_node: dict[str, dict[str, str]] = {}
        self._names: list[str] = []  # Of those nodes, sorted.
        self._handlers: list[Callable[[], object]] = []
        informers[Node].on_change(self._changed)

    def on_change(self, handler: Callable[[], object]) -> None:
        """Call the handler when an address comes or goes. A heartbeat is no change."""
        self._handlers.append(handler)

    @property
    def names(self) -> Sequence[str]:
        """Those of the nodes that are ready, and not excluded from load balancers."""
        return self._names

    def published(self, families: Iterable[str], among: Iterable[str] | None = None) -> list[str]:
        """Return the addresses of the first `MOST_NODES` nodes by name."""
        names = self._names if among is None else sorted(self._by_node.keys() & among)
        by_family = [self._by_node[name] for name in names[:MOST_NODES]]
        return list(
            dict.fromkeys(addresses[family] for family in families for addresses in by_family if family in addresses)
        )

    def _changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node
        name = node.metadata.name
        found_now = _addresses_of(new) if new else {}
        if found_now == self._by_node.get(name, {}):
            return
        if self._by_node.pop(name, None):
            del self._names[bisect_left(self._names, name)]
        if found_now:
            self._by_node[name] = found_now
            insort(self._names, name)
        for handler in self._handlers:
            handler()


class Publishing(Frozen, kw_only=True):
    """Where routes are served, as their statuses are to say."""

    addresses: tuple[str, ...] = ()  # Of a server's machine, where that is none of the nodes.
    node_labels: tuple[str, ...] | None = None  # A node serves if it has one of these. None is every node.


class ProxyAddresses:
    """Follows the addresses at which a proxy answers."""

    def __init__(self, informers: Informers, publishing: Publishing, changed: Callable[[], object]) -> None:
        self._publishing = publishing
        self._changed = changed
        self._labelled: set[str] = set()
        self._of_nodes = informers.shared(NodeAddresses)
        self._of_nodes.on_change(changed)
        if publishing.node_labels:
            informers[Node].on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node
        serves = bool(new and any(label in new.metadata.labels for label in self._publishing.node_labels or ()))
        if serves != (node.metadata.name in self._labelled):
            self._labelled ^= {node.metadata.name}
            self._changed()

    def current(self) -> list[str]:
        among = None if self._publishing.node_labels is None else self._labelled
        return [*self._publishing.addresses, *self._of_nodes.published(["IPv4", "IPv6"], among)]
