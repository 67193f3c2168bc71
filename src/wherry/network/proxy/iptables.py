"""The proxy's model as iptables rules: a chain for each door, and a list that leads to them."""

from collections.abc import Iterator, Sequence

from wherry.network.firewall.iptables import hook, name_for
from wherry.network.firewall.rules import Rules, chain, entry
from wherry.network.proxy.model import Backend, Door, Forward, loopback_of
from wherry.network.proxy.nftables import MARK
from wherry.network.site import Site

_MARKED = f"-j MARK --or-mark {MARK}"


def fixed(site: Site) -> Rules:
    to_node = f"! -d {loopback_of(site)} -m addrtype --dst-type LOCAL -j @-PORTS"
    unserved = f"-d {site.services} -m addrtype ! --dst-type LOCAL -j @-REFUSE"
    rules = chain("nat @-DOORS", "-j @-ADDRESSES", to_node) | chain(
        "filter @-EMPTY", "-j @-ADDRESSES", to_node, unserved
    )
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
    rules |= hook("filter FORWARD", f"-s {site.own_pods or site.all_pods} -j @-STRAYS")
    return rules | hook("nat POSTROUTING", "-j @-MASQ")


def of_door(door: Door, forward: Forward, site: Site) -> Rules:
    listing, own = "@-ADDRESSES" if door.address else "@-PORTS", name_for(door)
    match = f"-d {door.address} " * bool(door.address) + f"-p {door.protocol} --dport {door.port}"
    rules = entry(f"nat {listing}", f"{match} -j {own}")
    if not forward.backends:
        rules |= entry(f"filter {listing}", f"{match} -j @-REFUSE")
    first = []
    if forward.sources is not None:  # The nat table cannot drop, so strangers are stopped before it.
        guard = name_for(door, "sources")
        rules |= chain(f"mangle {guard}", *(f"-s {each} -j RETURN" for each in forward.sources), "-j DROP")
        for where in ("PREROUTING", "OUTPUT"):
            rules |= hook(f"mangle {where}", f"{match} -m conntrack --ctstate NEW -j {guard}")
    if forward.inside:
        inside, from_node = name_for(door, "inside"), "-m addrtype --src-type LOCAL"
        rules |= chain(f"nat {inside}", *_choice(door, forward, forward.inside))
        first += [f"-s {pods} -j {inside}" for pods in site.pod_ranges]
        first += [f"{from_node} {_MARKED}", f"{from_node} -j {inside}"]
    if forward.masquerade != "none":
        first.append(_MARKED if forward.masquerade == "all" else f"! -s {site.all_pods} {_MARKED}")
    for backend in forward.all_backends:
        rules |= chain(f"nat {_name(door, forward, backend)}", *_arrival(door, forward, backend))
    return rules | chain(f"nat {own}", *first, *_choice(door, forward, forward.backends))


def _name(door: Door, forward: Forward, backend: Backend) -> str:
    return name_for(door.protocol, forward.affinity_group, backend)


def _arrival(door: Door, forward: Forward, backend: Backend) -> Iterator[str]:
    yield f"-s {backend.address} {_MARKED}"
    remember = f"-m recent --name {_name(door, forward, backend)} --set " if forward.affinity_seconds else ""
    yield f"-p {door.protocol} {remember}-j DNAT --to-destination {backend.address}:{backend.port}"


def _choice(door: Door, forward: Forward, backends: Sequence[Backend]) -> Iterator[str]:
    names = [_name(door, forward, backend) for backend in backends]
    for name in names if forward.affinity_seconds else ():
        yield f"-m recent --name {name} --rcheck --seconds {forward.affinity_seconds} --reap -j {name}"
    for left, name in zip(range(len(names), 0, -1), names, strict=True):
        yield f"-m statistic --mode random --probability {1 / left:.10f} " * (left > 1) + f"-j {name}"
