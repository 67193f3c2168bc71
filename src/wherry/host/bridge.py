"""The bridge that a node's pods hang on, and the firewall rules that let them out."""

import shlex
import socket
from ipaddress import IPv4Network
from pathlib import Path

from wherry.host import facts
from wherry.host.processes import output_of, run

_PORT_CHAINS = "CNI-HOSTPORT-"


def _exists(name: str) -> bool:
    return name in dict(socket.if_nameindex()).values()


def check_free(name: str, network: IPv4Network) -> None:
    """Raises OSError if another link than the named one leads to the network."""
    for route in facts.routes():
        if route.link != name and route.network.prefixlen >= network.prefixlen and route.network.overlaps(network):
            raise OSError(f"{route.link} already has the pods' range, {network}. Take its cluster down, or set podCIDR")


async def make_bridge(name: str, network: IPv4Network) -> None:
    """It has the network's first address. Raises OSError."""
    commands = [] if _exists(name) else [f"link add {name} type bridge"]
    # Left alone, a bridge takes the lowest address among its ports, and so changes it as pods come and go.
    hardware = ":".join(f"{byte:02x}" for byte in b"\x02\x77" + network[1].packed)
    commands += [
        f"link set {name} address {hardware} up",
        f"address replace {network[1]}/{network.prefixlen} dev {name}",
        "link set lo up",
    ]
    await output_of("ip", "-batch", "-", stdin="\n".join(commands).encode())
    _forward()
    if name not in await output_of("iptables-save"):
        tag = f"-m comment --comment {name}"
        rules = [
            *("*nat", f"-A POSTROUTING -s {network} ! -o {name} {tag} -j MASQUERADE", "COMMIT"),
            *("*filter", *(f"-A FORWARD {way} {name} {tag} -j ACCEPT" for way in ("-i", "-o")), "COMMIT", ""),
        ]
        await output_of("iptables-restore", "--noflush", stdin="\n".join(rules).encode())


def _forward() -> None:
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


async def remove_bridge(name: str) -> None:
    """With every rule that bears its name, as those for its pods' host ports do."""
    if not _exists(name):
        return
    for table in ("filter", "nat"):
        rules = await _rules(table)
        ours = [rule for rule in rules if any(name in word for word in rule)]
        chains = {rule[-1] for rule in ours if rule[-1].startswith("CNI-DN-")}
        if all(rule in ours for rule in rules if rule[-1].startswith("CNI-DN-")):  # Nobody else maps ports.
            ours += [rule for rule in rules if rule[-1].startswith(_PORT_CHAINS) and rule[1] not in chains]
            chains |= {word for rule in rules for word in (rule[1], rule[-1]) if word.startswith(_PORT_CHAINS)}
        deletions = [["-D", *rule[1:]] for rule in ours]
        for arguments in (*deletions, *([action, chain] for action in ("-F", "-X") for chain in sorted(chains))):
            await run("iptables", "-w", "-t", table, *arguments)
    await output_of("ip", "link", "delete", name)


async def _rules(table: str) -> list[list[str]]:
    lines = (await output_of("iptables-save", "-t", table)).splitlines()
    return [shlex.split(line) for line in lines if line.startswith("-A ")]
