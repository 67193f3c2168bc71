"""Works out what the policies allow one pod, in addresses and port numbers. Pure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Literal, NamedTuple

from wherry.api import selectors
from wherry.api.types.core import Pod
from wherry.api.types.networking import IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort
from wherry.kinds.addresses import Address, Network, parse_cidr
from wherry.network.node_config import merged

Direction = Literal["Ingress", "Egress"]
DIRECTIONS: tuple[Direction, ...] = ("Ingress", "Egress")
_PROTOCOLS = {"TCP": "tcp", "UDP": "udp", "SCTP": "sctp"}


class Ports(NamedTuple):
    protocol: str
    first: int
    last: int


class AllowRule(NamedTuple):
    peers: tuple[Network, ...] | None  # None is everyone.
    ports: Ports | None  # None is every protocol.

    def allows(self, peer: Address, protocol: str, port: int) -> bool:
        ports = self.ports
        is_for_port = ports is None or (ports.protocol == protocol and ports.first <= port <= ports.last)
        return is_for_port and (self.peers is None or any(peer in each for each in self.peers))


Isolation = tuple[AllowRule, ...]  # All else is denied.


def selects(policy: NetworkPolicy, pod: Pod) -> bool:
    return selectors.of(policy.spec.pod_selector).matches(pod.metadata.labels)


def _block(block: IPBlock, version: int) -> list[Network]:
    left = [each for each in [parse_cidr(block.cidr)] if each and each.version == version]
    for hole in filter(None, map(parse_cidr, block.except_)):
        left = [part for whole in left for part in _without(whole, hole)]
    return left


def _without(whole: Network, hole: Network) -> Iterable[Network]:
    if not whole.overlaps(hole):
        return [whole]
    return whole.address_exclude(hole) if hole.prefixlen > whole.prefixlen else []  # type: ignore[arg-type]


def _named(port: NetworkPolicyPort, pod: Pod) -> Iterator[Ports]:
    protocol = port.protocol or "TCP"
    for container in (*pod.spec.containers, *pod.spec.init_containers):
        for each in container.ports:
            if (each.name, each.protocol or "TCP") == (port.port, protocol):
                yield Ports(_PROTOCOLS[protocol], each.container_port, each.container_port)


@dataclass
class PolicyInputs:
    """The cluster at one moment."""

    version: int  # Of IP.
    namespaces: Mapping[str, Mapping[str, str]]  # The labels of each.
    pods_in: Callable[[str], Mapping[Address, Pod]]
    # Further addresses from which a client comes, each with the one by which policies know it.
    aliases: Mapping[Address, Address] = field(default_factory=dict)
    _peers: dict[tuple[str, int], tuple[Network, ...]] = field(default_factory=dict)

    def isolation(self, pod: Pod, direction: Direction, policies: Sequence[NetworkPolicy]) -> Isolation | None:
        """Return what a pod is allowed in one direction, or None if no policy isolates it.

        `policies` are those of its namespace.
        """
        binding = [each for each in policies if direction in each.spec.policy_types and selects(each, pod)]
        found = (
            one for each in sorted(binding, key=lambda each: each.key) for one in self._allowed(each, direction, pod)
        )
        return tuple(dict.fromkeys(each for each in found if each.peers != ())) if binding else None

    def _allowed(self, policy: NetworkPolicy, direction: Direction, pod: Pod) -> Iterator[AllowRule]:
        ingress = policy.spec.ingress
        egress = policy.spec.egress
        rules = [(r.from_, r.ports) for r in ingress] if direction == "Ingress" else [(r.to, r.ports) for r in egress]
        for named, ports in rules:
            peers = self._ranges(named, policy.metadata.namespace) if named else None
            if peers and direction == "Ingress" and self.aliases:
                peers = self._with_aliases(peers)
            if not ports:
                yield AllowRule(peers, None)
            for port in ports:
                if not isinstance(port.port, str):
                    last = port.end_port or port.port or 65535
                    yield AllowRule(peers, Ports(_PROTOCOLS[port.protocol or "TCP"], port.port or 0, last))
                elif direction == "Ingress":
                    yield from (AllowRule(peers, each) for each in _named(port, pod))
                else:
                    yield from self._by_receiver(peers, port)

    def _with_aliases(self, peers: tuple[Network, ...]) -> tuple[Network, ...]:
        ranges = list(peers)
        for alias, known_as in self.aliases.items():
            if any(known_as in each for each in peers):
                ranges.append(ip_network(alias))
            else:
                ranges = [part for whole in ranges for part in _without(whole, ip_network(alias))]
        return tuple(merged(ranges))

    def _by_receiver(self, peers: tuple[Network, ...] | None, port: NetworkPolicyPort) -> Iterator[AllowRule]:
        """Resolve a named port for egress. A port's name means what each receiving pod says that it does."""
        receivers: dict[Ports, list[Network]] = {}
        for namespace in self.namespaces:
            for address, pod in self.pods_in(namespace).items():
                for ports in _named(port, pod):
                    if peers is None or any(address in each for each in peers):
                        receivers.setdefault(ports, []).append(ip_network(address))
        return (AllowRule(tuple(merged(receivers[ports])), ports) for ports in sorted(receivers))

    def _ranges(self, peers: Sequence[NetworkPolicyPeer], home: str) -> tuple[Network, ...]:
        if (key := (home, id(peers))) not in self._peers:  # Each pod that a policy selects asks the same.
            self._peers[key] = tuple(merged([each for peer in peers for each in self._of_peer(peer, home)]))
        return self._peers[key]

    def _of_peer(self, peer: NetworkPolicyPeer, home: str) -> Iterator[Network]:
        if peer.ip_block:
            yield from _block(peer.ip_block, self.version)
            return
        spaces = [home]
        if peer.namespace_selector is not None:
            wanted = selectors.of(peer.namespace_selector)
            spaces = [name for name, labels in self.namespaces.items() if wanted.matches(labels)]
        selector = selectors.Selector() if peer.pod_selector is None else selectors.of(peer.pod_selector)
        for space in spaces:
            yield from (
                ip_network(at) for at, pod in self.pods_in(space).items() if selector.matches(pod.metadata.labels)
            )
