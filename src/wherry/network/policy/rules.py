"""Turns a pod's isolation into firewall rules. Pods that are isolated alike share a chain, named for what is in it.

What the node itself sends is not filtered, so that probes reach every pod, unless it is the Ingress controller's.

IPVS takes a Service's packets at the end of the input hook, and sends them on through the output hook with their own
source. So the policies apply there too.
"""

from collections.abc import Sequence

from wherry.kinds.addresses import Address
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.rules import Rules, chain, digest, entry
from wherry.network.policy.model import Direction, Isolation


class InNftables:
    @staticmethod
    def fixed(proxy_sources: Sequence[Address], version: int) -> Rules:
        known = "ct state established,related accept"
        neighbours = nftables.for_neighbours(version)
        leaving = "ip saddr vmap @egress-fences"
        entering = "ip daddr vmap @ingress-fences"
        proxied = f"ip saddr {nftables.any_of(proxy_sources)} {entering}" if proxy_sources else ""
        relayed = ("fib saddr type local accept", leaving, entering)
        return {
            **nftables.collection("map", "ingress-fences", "type ipv4_addr : verdict"),
            **nftables.collection("map", "egress-fences", "type ipv4_addr : verdict"),
            **nftables.hook("passing", "filter forward -10", known, leaving, entering),
            # This comes after IPVS, since a policy names endpoints and not a Service's address.
            **nftables.hook("arriving", "filter input 110", known, neighbours, leaving),
            **nftables.hook("sent", "filter output -10", known, neighbours, proxied, *relayed),
        }

    @staticmethod
    def of_isolation(address: Address, direction: Direction, isolation: Isolation) -> Rules:
        lines = []
        for peers, ports in isolation:
            who = f"ip {'saddr' if direction == 'Ingress' else 'daddr'} {nftables.any_of(peers)} " if peers else ""
            span = ports and (ports.first if ports.first == ports.last else f"{ports.first}-{ports.last}")
            lines.append(who + (f"{ports.protocol} dport {span} " if ports else "") + "return")
        name = f"fence-{digest(lines)}"
        return chain(name, *lines, "drop") | entry(f"{direction.lower()}-fences", str(address), f"jump {name}")


class InIptables:
    """The rules for iptables.

    They are in the mangle table, so that no other program's verdict in the filter table comes first.
    """

    @staticmethod
    def fixed(proxy_sources: Sequence[Address], version: int) -> Rules:
        rules = chain("mangle @-INGRESS") | chain("mangle @-EGRESS")
        new = "-m conntrack ! --ctstate RELATED,ESTABLISHED"
        for where, direction in (("FORWARD", "INGRESS"), ("FORWARD", "EGRESS"), ("INPUT", "EGRESS")):
            rules |= iptables.hook(f"mangle {where}", f"{new} -j @-{direction}")
        for direction in ("INGRESS", "EGRESS"):
            rules |= iptables.hook("mangle OUTPUT", f"{new} {iptables.NOT_OWN} -j @-{direction}")
        for source in proxy_sources:
            rules |= iptables.hook("mangle OUTPUT", f"-s {source} {new} -j @-INGRESS")
        return rules

    @staticmethod
    def of_isolation(address: Address, direction: Direction, isolation: Isolation) -> Rules:
        own, theirs = ("-d", "-s") if direction == "Ingress" else ("-s", "-d")
        lines = []
        for peers, ports in isolation:
            what = f"-p {ports.protocol} --dport {ports.first}:{ports.last} " if ports else ""
            lines += [f"{theirs} {peer} {what}-j RETURN" for peer in peers] if peers else [f"{what}-j RETURN"]
        name = iptables.name_for(lines)
        return chain(f"mangle {name}", *lines, "-j DROP") | entry(
            f"mangle @-{direction.upper()}", f"{own} {address} -j {name}"
        )
