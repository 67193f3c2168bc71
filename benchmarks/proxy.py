"""What one change to a Service's endpoints costs the proxy, among few Services and among many. Needs root.

python -m benchmarks.proxy [--back-end nftables|iptables] [--sizes 50 5000] [--changes 200]
"""

import argparse
import asyncio
import os
import resource
import statistics
import sys
import time
from ipaddress import ip_address, ip_network

from wherry.api.types.core import Service, ServicePort, ServiceSpec
from wherry.api.types.discovery import Endpoint, EndpointPort, EndpointSlice
from wherry.api.types.meta import ObjectMeta
from wherry.assembly.control_plane import control_plane
from wherry.assembly.process import new_loop
from wherry.config.settings import Settings
from wherry.host.processes import output_of
from wherry.network.firewall.choice import choose
from wherry.network.kube_proxy.kernel import KernelDataplane
from wherry.network.kube_proxy.proxier import Proxier
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.pods.ip_index import PodIpIndex
from wherry.pki.keyring import Keyring
from wherry.server.authz.components import NETWORK
from wherry.store.journals.memory import MemoryJournal

PODS = ip_network("10.244.0.0/16")
SITE = NodeNetworkConfig(
    node="node-1",
    tag="wherry-00000000",
    address=ip_address("192.0.2.1"),
    own_pods=ip_network("10.244.0.0/24"),
    all_pods=PODS,
    services=ip_network("10.96.0.0/16"),
)


def endpoints(first, count):
    return tuple(Endpoint(addresses=(str(PODS[first + each]),)) for each in range(count))


def cpu_seconds():
    """Ours, and that of the programs that wrote the rules, in the kernel too."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def populate(client, services):
    slices = []
    for number in range(services):
        metadata = ObjectMeta(name=f"service-{number}", namespace="default")
        await client.create(Service(metadata=metadata, spec=ServiceSpec(ports=(ServicePort(port=80),))))
        metadata = metadata.replace(labels={"kubernetes.io/service-name": metadata.name})
        ports, three = (EndpointPort(port=8080),), endpoints(4 * number + 1, 3)
        slices.append(EndpointSlice(metadata=metadata, address_type="IPv4", ports=ports, endpoints=three))
    return [await client.create(each) for each in slices]


async def measure(back_end, services, changes):
    """Milliseconds of CPU for each change: from the write to the API until the kernel has it."""
    async with control_plane(Settings(runtime="simulated", nodes=0), MemoryJournal(), Keyring()) as running:
        slices, context = await populate(running.client, services), running.environment.context(NETWORK, "kube-proxy")
        firewall, pod_ips = await choose(back_end, SITE.tag), PodIpIndex(context, SITE)
        proxy = Proxier(context, SITE, KernelDataplane(context.tasks, firewall, SITE), pod_ips, serves_services=True)
        await proxy.start()
        costs = []
        for change in range(changes):
            number = change * 7 % services
            old = slices[number]
            new = old.replace(endpoints=endpoints(4 * number + 1, 7 - len(old.endpoints)))  # Three, four, three...
            await running.tasks.settle()
            before = cpu_seconds()
            slices[number] = await running.client.patch_from(old, new)
            await running.tasks.settle()
            costs.append((cpu_seconds() - before) * 1000)
        listing = ("nft", "list", "ruleset") if firewall.is_nftables else (f"{firewall.program}-save",)
        rules, last = await output_of(*listing), PODS[4 * number + 4]
        assert (f" {last} . 8080" in rules or f" {last}:8080" in rules) == (len(new.endpoints) == 4)
    await firewall.remove()
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--back-end", choices=("nftables", "iptables"), default="nftables")
    parser.add_argument("--sizes", type=int, nargs=2, default=(50, 5000))
    parser.add_argument("--changes", type=int, default=200)
    options = parser.parse_args()
    if os.getpid() != 1:  # The machine's own rules are never touched.
        os.execvp("unshare", ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", *sys.orig_argv])
    medians = []
    for size in options.sizes:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            low, middle, high = statistics.quantiles(runner.run(measure(options.back_end, size, options.changes)))
        print(f"{size:>6} Services: {middle:.1f} ms of CPU a change (quartiles {low:.1f} and {high:.1f})")
        medians.append(middle)
    print(f"ratio: {medians[1] / medians[0]:.2f}")


if __name__ == "__main__":
    main()
