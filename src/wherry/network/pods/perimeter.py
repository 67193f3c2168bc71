"""Keeps other machines out of the cluster's ranges, even if they route those through this one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import ip_network

from wherry.api.types.core import Node
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.frozen import Frozen
from wherry.kinds.addresses import Network, parse_ip
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.nftables import any_of
from wherry.network.firewall.rules import Rules, Slot, chain, entry
from wherry.network.firewall.table import FirewallTable
from wherry.network.node_config import NodeNetworkConfig, merged
from wherry.network.pods.routes import has_same_addresses, hop_to

PortRange = tuple[int, int]  # The first and the last.
_API_SERVERS = ("default", "kubernetes")  # Their EndpointSlice.


class Perimeter(Frozen, kw_only=True):
    """Who may open a connection to the closed ranges. It goes by the address as sent, before any Service's.

    Nobody else may send from those ranges either, since the host's firewall lets them through.
    """

    closed: Sequence[Network]
    trusted: Sequence[Network]
    local: Sequence[Network]  # A packet from one of these is forged unless it comes by the link that leads there.
    trusted_links: Sequence[str] = ("lo",)
    # Addresses in the closed ranges at which anyone reaches what a Service or a pod publishes, and these ports.
    published: Mapping[Network, Sequence[PortRange]]

    def rules(self, firewall: Firewall) -> Rules:
        return self._in_nftables() if firewall.is_nftables else self._in_iptables()

    def _open_ports(self) -> Iterator[tuple[Network, str, PortRange]]:
        for addresses, ranges in self.published.items():
            yield from ((addresses, protocol, ports) for ports in ranges for protocol in ("tcp", "udp"))

    def _in_nftables(self) -> Rules:
        closed = any_of(merged([*self.closed]))
        neighbours = nftables.for_neighbours(self.closed[0].version)
        exempt = (
            "ct state established,related return",
            neighbours,
            *(f'iifname "{link}" return' for link in self.trusted_links),
        )
        elsewhere = f"ip daddr != {closed}"
        trusted = (f"ip saddr {each} return" for each in self.trusted)
        forged = (f"ip saddr {each} fib saddr . iif oif missing drop" for each in self.local)
        published = (f"ip daddr {each} return" for each in self.published)
        ports = (
            f"ip daddr {addresses} {protocol} dport {first if first == last else f'{first}-{last}'} return"
            for addresses, protocol, (first, last) in self._open_ports()
        )
        arriving = (f"{elsewhere} ip saddr != {closed} return", *forged, *published, "jump check")
        local = (f"{elsewhere} return", "ct status dnat return", *ports, "jump check")
        return {
            **nftables.collection("set", "addresses", "type ipv4_addr; flags interval"),
            **nftables.collection("set", "ranges", "type ipv4_addr; flags interval"),
            **chain("check", *trusted, "ip saddr @addresses return", "ip saddr @ranges return", "drop"),
            **nftables.hook("arriving", "filter prerouting -150", *exempt, *arriving),
            **nftables.hook("local", "filter input -30", *exempt, *local),
        }

    def _in_iptables(self) -> Rules:
        links = [f"-i {link} -j RETURN" for link in self.trusted_links]
        forged = (f"-s {each} -m rpfilter --invert -j DROP" for each in self.local)
        published = (f"-d {each} -j RETURN" for each in self.published)
        ports = (
            f"-d {addresses} -p {protocol} --dport {first}:{last} -j RETURN"
            for addresses, protocol, (first, last) in self._open_ports()
        )
        rules: dict[Slot, str] = chain("mangle @-CHECK", *(f"-s {each} -j RETURN" for each in self.trusted), "-j DROP")
        rules |= chain("mangle @-ARRIVING", *links, *forged, *published, "-j @-CHECK")
        rules |= chain("mangle @-LOCAL", *links, "-m conntrack --ctstate DNAT -j RETURN", *ports, "-j @-CHECK")
        for each in merged([*self.closed]):
            new = "-m conntrack ! --ctstate RELATED,ESTABLISHED"
            for end in ("-s", "-d"):
                rules |= iptables.hook("mangle PREROUTING", f"{end} {each} {new} -j @-ARRIVING")
            rules |= iptables.hook("mangle INPUT", f"-d {each} {new} -j @-LOCAL")
        return rules


class NodePerimeter:
    """A node's perimeter, which also lets in the API servers, every other node and its pods."""

    def __init__(self, context: Context, config: NodeNetworkConfig, firewall: Firewall, perimeter: Perimeter) -> None:
        self._config = config
        self._firewall = firewall
        self._nodes = context.informers[Node]
        self._slices = context.informers[EndpointSlice]
        self._table: FirewallTable[Key] = firewall.table(context.tasks, "perimeter", perimeter.rules(firewall))
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, "perimeter", self._flush)

    async def start(self) -> None:
        """Write the first rules.

        The first write replaces all that the kernel has, so it waits until every node is known.
        """
        await self._nodes.synced()
        await self._slices.synced()
        self._nodes.on_change(self._node_changed)
        self._slices.on_change(self._slice_changed)
        await self._table.flush()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and not has_same_addresses(old, new):
            found = hop_to(new, self._config, "routes", ()) if new else None
            self._trust(node.key, [found[0], ip_network(found[1].node)] if found else [])

    def _slice_changed(self, old: EndpointSlice | None, new: EndpointSlice | None) -> None:
        """Trust the API servers' addresses.

        A server calls webhooks, and need not have a Node with the address from which it does.
        """
        if (part := new or old) and part.key == _API_SERVERS:
            endpoints = new.endpoints if new else ()
            texts = (text for endpoint in endpoints or () for text in endpoint.addresses)
            addresses = (each for each in map(parse_ip, texts) if each and each.version == self._config.address.version)
            self._trust(part.key, map(ip_network, addresses))

    def _trust(self, owner: Key, ranges: Iterable[Network]) -> None:
        rules: dict[Slot, str] = {}
        for each in ranges:
            if self._firewall.is_nftables:  # A set refuses an address that lies in one of its ranges.
                rules |= entry("addresses" if each.num_addresses == 1 else "ranges", str(each))
            else:
                rules |= entry("mangle @-CHECK", f"-s {each} -j RETURN", "-I")
        self._table.put(owner, rules)
        self._queue.add(None)

    async def _flush(self, _: None) -> None:
        await self._table.flush()
