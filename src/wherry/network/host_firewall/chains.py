"""Finds the host's chains that drop what they have no rule for, and words the rules that let a cluster through."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from wherry.network.firewall import iptables
from wherry.network.firewall.rules import Rules, Slot, chain
from wherry.network.host_firewall.traffic import ClusterTraffic

HOOKS = {"input": "what pods send to this machine", "forward": "forwarded traffic"}
_TABLES_OF_IPTABLES = ("filter", "mangle", "security")


def has_firewalld(chains: Sequence[dict[str, Any]], lines: Sequence[str]) -> bool:
    """Tell whether firewalld has these chains of nftables, or these lines of iptables."""
    is_in_nftables = any(each["table"] == "firewalld" for each in chains)
    return is_in_nftables or any(line.startswith(":INPUT_ZONES ") for line in lines)


def closed_in_nftables(chains: Sequence[dict[str, Any]], *, has_ipv6: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the hook and the name of each chain that drops by default, and is neither iptables' nor firewalld's."""
    for each in chains:
        is_iptables = each["family"] == "ip" and each["table"] in _TABLES_OF_IPTABLES and each["name"].isupper()
        is_foreign = (
            (has_ipv6 or each["family"] != "ip6") and not is_iptables and not each["table"].startswith("firewalld")
        )
        if is_foreign and each.get("policy") == "drop" and each.get("hook") in HOOKS:
            yield each["hook"], f"{each['family']} {each['table']} {each['name']}"


def rejecting_in_iptables(lines: Sequence[str]) -> Iterator[str]:
    """Yield each hook whose chain ends every packet by a rule, after which no rule of ours would count."""
    for hook in HOOKS:
        if any(re.fullmatch(rf"-A {hook.upper()} -j (DROP|REJECT( .*)?)", line) for line in lines):
            yield hook


def _accepting(hook: str, traffic: ClusterTraffic) -> Iterator[str]:
    for each in (each for each in traffic.ranges if each.version == 4):
        if hook == "forward":  # The perimeter has already dropped what others may not send to the ranges.
            yield from (f"{end} {each} -j ACCEPT" for end in ("-s", "-d"))
            continue
        yield f"-s {each} -m conntrack --ctstate DNAT,RELATED,ESTABLISHED -j ACCEPT"
        for protocol, port, address in traffic.openings_for(each):
            destination = f" -d {address}" if address else ""
            element = f" -p {protocol} --dport {port}" if port else ""
            yield f"-s {each}{destination}{element} -j ACCEPT"


def iptables_rules(lines: Sequence[str], traffic: ClusterTraffic) -> Rules:
    """Return the rules for a filter table with these lines. They come last, so that the administrator's count."""
    rules: dict[Slot, str] = {}
    for hook in HOOKS:
        builtin = hook.upper()
        if any(line.startswith(f":{builtin} DROP") for line in lines):
            # This chain of ufw's follows the user's rules, and comes before it logs and rejects.
            holder = f"ufw-after-{hook}" if f"-A {builtin} -j ufw-after-{hook}" in lines else builtin
            rules |= chain(f"filter @-{builtin}", *_accepting(hook, traffic))
            rules |= iptables.hook(f"filter {holder}", f"-j @-{builtin}", last=True)
    return rules
