"""Works with the host's own firewall, whose verdict on a packet no other table can overrule."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from wherry.kinds.addresses import Network
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.rules import chain
from wherry.network.firewall.table import FirewallTable
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_OF_IPTABLES = ("filter", "mangle", "security")


def _foreign_drops(listing: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for each in (item["chain"] for item in listing["nftables"] if "chain" in item):
        is_closed = each.get("policy") == "drop" or each["table"] == "firewalld"
        is_iptables = each["family"] == "ip" and each["table"] in _OF_IPTABLES and each["name"].isupper()
        if is_closed and each.get("hook") in ("forward", "input") and each["family"] != "ip6" and not is_iptables:
            yield each["hook"], f"{each['family']} {each['table']} {each['name']}"


async def allow_forwarding(tasks: Tasks, tag: str, ranges: Sequence[Network]) -> None:
    """Warn of each chain that drops what it has no rule for. Where it is iptables' FORWARD, add that rule."""
    listed = " and ".join(map(str, ranges))
    for program in await iptables.variants():
        with suppress(OSError):
            lines = [line for table, line in await iptables.saved(program) if table == "filter"]
            if any(line.startswith(":INPUT DROP") for line in lines):
                log.warning(
                    "the host's firewall drops what pods send to this machine, so they reach neither DNS nor the API. "
                    "Allow %s in, as with `ufw allow from %s`",
                    *(listed, ranges[0]),
                )
            if any(line.startswith(":FORWARD DROP") for line in lines):
                await _accept(tasks, Firewall(program, tag), ranges)
                log.warning(
                    "the host's firewall drops forwarded traffic, as Docker's and ufw do. A rule now ends the FORWARD "
                    "chain of %s that accepts %s. If pods still reach nothing, accept them ahead of what drops them",
                    *(program, listed),
                )
    with suppress(OSError, ValueError):
        for hook, name in _foreign_drops(json.loads(await nftables.execute(["list chains"], "--json"))):
            what = "forwarded traffic" if hook == "forward" else "what pods send to this machine"
            log.warning("the host's firewall drops %s in the nftables chain %s. Accept %s there", what, name, listed)


async def _accept(tasks: Tasks, firewall: Firewall, ranges: Sequence[Network]) -> None:
    rules = chain("filter @-ACCEPT", *(f"{end} {each} -j ACCEPT" for each in ranges for end in ("-s", "-d")))
    rules |= iptables.hook("filter FORWARD", "-j @-ACCEPT", last=True)
    table: FirewallTable[None] = firewall.table(tasks, "forwarding", rules)
    await table.flush()
