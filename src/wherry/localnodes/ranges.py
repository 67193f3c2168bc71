"""Checks a cluster's ranges against the routes that the machine already has."""

import logging
from collections.abc import Mapping
from ipaddress import ip_network

from wherry.config.errors import SetupError
from wherry.host import facts, links
from wherry.kinds.addresses import Network
from wherry.network.pods import routes

log = logging.getLogger(__name__)


async def check_free(ranges: Mapping[str, Network], own_links: set[str]) -> None:
    """Refuse a range that overlaps one of the machine's routes.

    `ranges` are of one family, and keyed by the setting that changes each. A wider route through a gateway only
    loses a part, and gets a warning.
    """
    (version,) = {each.version for each in ranges.values()}
    to_other_nodes = await routes.present(ip_network("0.0.0.0/0" if version == 4 else "::/0"))
    for route in facts.routes(version):
        is_to_pod = route.link.startswith(("veth", "wh-vx")) and any(map(links.exists, own_links))
        if route.link in own_links or is_to_pod or route.network in to_other_nodes or route.network.prefixlen <= 1:
            continue
        for setting, network in ranges.items():
            if not route.network.overlaps(network):
                continue
            clash = f"the cluster's range {network} overlaps the machine's route to {route.network} on {route.link}"
            if int(route.gateway) and route.network.prefixlen < network.prefixlen:
                log.warning("%s, and hides that part of it. A new cluster can set %s", clash, setting)
            elif route.link.startswith(("wherry-", "veth")):
                raise SetupError(f"{clash}. Take the cluster down that has it, or set {setting} to a free range")
            else:
                raise SetupError(f"{clash}. Set {setting} to a free range")
