"""Run inside a test's machine: offers a real firewall some good parts and one bad, and prints what it then holds."""

import asyncio
import json
import sys

from wherry.clock import RealClock
from wherry.host.processes import output_of
from wherry.network.firewall.choice import choose
from wherry.network.firewall.rules import chain
from wherry.tasks import Tasks


async def main(back_end):
    tasks, firewall = Tasks(RealClock()), await choose(back_end, "wherry-00000000")
    name, rule = (
        ("part{}", "tcp dport {} drop") if firewall.is_nftables else ("filter @{}", "-p tcp --dport {} -j DROP")
    )
    table = firewall.table(tasks, "services", {})
    table.fall_back_on(lambda _: chain(name.format(1005), rule.format(1005)))
    for port in (1001, 1002, 99999, 1003, 1004):
        table.put(port, chain(name.format(port), rule.format(port)))
    refused = await table.flush()
    table.put(1002, {})
    await table.flush()
    print(json.dumps([list(refused), await output_of("sh", "-c", "nft list ruleset; iptables-save")]))
    await tasks.stop()


asyncio.run(main(sys.argv[1]))
