"""kube-proxy's rules in iptables: a chain for each frontend, and a list that leads to them."""

from collections.abc import Iterator, Sequence

from wherry.network.firewall.iptables import hook, name_for
from wherry.network.firewall.rules import Rules, chain, entry
from wherry.network.kube_proxy.model import Frontend, ServiceEndpoint, ServicePortInfo, loopback_of
from wherry.network.kube_proxy.nftables import MARK
from wherry.network.node_config import NodeNetworkConfig

_MARKED = f"-j MARK --or-mark {MARK}"


def fixed(config: NodeNetworkConfig) -> Rules:
    to_node = f"! -d {loopback_of(config)} -m addrtype --dst-type LOCAL -j @-PORTS"
    unserved = f"-d {config.services} -m addrtype ! --dst-type LOCAL -j @-REFUSE"
    rules = chain("nat @-DOORS", "-j @-ADDRESSES", to_node)
    rules |= chain("filter @-EMPTY", "-j @-ADDRESSES", to_node, unserved)
    for table in ("nat", "filter"):
        rules |= chain(f"{table} @-ADDRESSES") | chain(f"{table} @-PORTS")
    rules |= chain("filter @-REFUSE", "-p tcp -j REJECT --reject-with tcp-reset", "-j REJECT")
    unmarked = f"-m mark ! --mark {MARK}/{MARK} -j RETURN"
    rules |= chain("nat @-MASQ", unmarked, f"-j MARK --xor-mark {MARK}", "-j MASQUERADE --random-fully")
    for where in ("PREROUTING", "OUTPUT"):
        rules |= hook(f"nat {where}", "-j @-DOORS")
    for where in ("INPUT", "FORWARD", "OUTPUT"):
        rules |= hook(f"filter {where}", "-m conntrack --ctstate NEW -j @-EMPTY")
    rules |= chain("filter @-STRAYS", "-m conntrack --ctstate INVALID -j DROP")
    rules |= hook("filter FORWARD", f"-s {config.own_pods or config.all_pods} -j @-STRAYS")
    return rules | hook("nat POSTROUTING", "-j @-MASQ")


def of_frontend(frontend: Frontend, info: ServicePortInfo, config: NodeNetworkConfig) -> Rules:
    listing = "@-ADDRESSES" if frontend.address else "@-PORTS"
    own = name_for(frontend)
    match = f"-p {frontend.protocol} --dport {frontend.port}"
    if frontend.address:
        match = f"-d {frontend.address} {match}"
    rules = entry(f"nat {listing}", f"{match} -j {own}")
    if not info.backends:
        rules |= entry(f"filter {listing}", f"{match} -j @-REFUSE")
    first = []
    if info.sources is not None:  # The nat table cannot drop, so other clients are stopped before it.
        guard = name_for(frontend, "sources")
        rules |= chain(f"mangle {guard}", *(f"-s {each} -j RETURN" for each in info.sources), "-j DROP")
        for where in ("PREROUTING", "OUTPUT"):
            rules |= hook(f"mangle {where}", f"{match} -m conntrack --ctstate NEW -j {guard}")
    if info.inside:
        inside = name_for(frontend, "inside")
        from_node = "-m addrtype --src-type LOCAL"
        rules |= chain(f"nat {inside}", *_choice(frontend, info, info.inside))
        first += [f"-s {pods} -j {inside}" for pods in config.pod_ranges]
        first += [f"{from_node} {_MARKED}", f"{from_node} -j {inside}"]
    if info.masquerade != "none":
        first.append(_MARKED if info.masquerade == "all" else f"! -s {config.all_pods} {_MARKED}")
    for backend in info.all_backends:
        rules |= chain(f"nat {_name(frontend, info, backend)}", *_arrival(frontend, info, backend))
    return rules | chain(f"nat {own}", *first, *_choice(frontend, info, info.backends))


def _name(frontend: Frontend, info: ServicePortInfo, backend: ServiceEndpoint) -> str:
    return name_for(frontend.protocol, info.affinity_group, backend)


def _arrival(frontend: Frontend, info: ServicePortInfo, backend: ServiceEndpoint) -> Iterator[str]:
    yield f"-s {backend.address} {_MARKED}"
    remember = f"-m recent --name {_name(frontend, info, backend)} --set " if info.affinity_seconds else ""
    yield f"-p {frontend.protocol} {remember}-j DNAT --to-destination {backend.address}:{backend.port}"


def _choice(frontend: Frontend, info: ServicePortInfo, backends: Sequence[ServiceEndpoint]) -> Iterator[str]:
    names = [_name(frontend, info, backend) for backend in backends]
    if info.affinity_seconds:
        for name in names:
            yield f"-m recent --name {name} --rcheck --seconds {info.affinity_seconds} --reap -j {name}"
    for left, name in zip(range(len(names), 0, -1), names, strict=True):
        pick = f"-m statistic --mode random --probability {1 / left:.10f} " if left > 1 else ""
        yield f"{pick}-j {name}"
