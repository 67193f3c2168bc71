"""kube-proxy's rules in nftables.

A frontend is an element of a map, and so is each of its backends. Frontends with as many backends share one chain,
because the cost of each run of `nft` grows with the number of chains. Only one with more to it has chains of its own.
"""

from collections.abc import Sequence

from wherry.network.firewall.nftables import any_of, collection, hook
from wherry.network.firewall.rules import Rules, Slot, chain, digest, entry
from wherry.network.kube_proxy.model import PROTOCOLS, Frontend, ServiceEndpoint, ServicePortInfo, loopback_of
from wherry.network.node_config import NodeNetworkConfig

MARK = 0x4000  # On a packet that is to be masqueraded. Other programs know to leave this bit to a service proxy.
_MARKED = f"meta mark set meta mark | {MARK}"
_SUFFIXES = {"all": "all", "external": "strangers", "none": "none"}  # As the names of chains spell them.
_KEYS = {"addresses": "ip daddr . {} dport", "ports": "{} dport"}


def fixed(config: NodeNetworkConfig) -> Rules:
    rules = collection("set", "hairpins", "type ipv4_addr . ipv4_addr")
    lookups = []
    refusals = []
    for form, pattern in _KEYS.items():
        only = f"ip daddr != {loopback_of(config)} fib daddr type local " if form == "ports" else ""
        for protocol in PROTOCOLS:
            name = f"{protocol}-{form}"
            key = pattern.format(protocol)
            rules |= collection("map", name, f"typeof {key} : verdict")
            rules |= collection("set", f"{name}-empty", f"typeof {key}")
            backend = f"typeof {key} . numgen random mod 1 : ip daddr . {protocol} dport"
            rules |= collection("map", f"{name}-backends", backend)
            lookups.append(f"{only}{key} vmap @{name}")
            refusals.append(f"{only}{key} @{name}-empty goto refuse")
    unserved = f"ip daddr {config.services} fib daddr type != local goto refuse"
    rules |= chain("doors", *lookups) | chain("empty", *refusals, unserved)
    rules |= chain("refuse", "meta l4proto tcp reject with tcp reset", "reject")
    for where in ("prerouting", "output"):
        rules |= hook(f"translate-{where}", f"nat {where} -100", "jump doors")
    for where in ("input", "forward", "output"):
        rules |= hook(f"filter-{where}", f"filter {where} -5", "ct state new jump empty")
    # A packet that conntrack cannot place would go on untranslated, and its receiver would reset the connection.
    rules |= hook("strays", "filter forward -5", f"ip saddr {config.own_pods or config.all_pods} ct state invalid drop")
    return rules | hook(
        "masquerade-replies",
        "nat postrouting 100",
        f"meta mark & {MARK} != 0 meta mark set meta mark ^ {MARK} masquerade fully-random",
        "ct status dnat ip saddr . ip daddr @hairpins masquerade fully-random",
    )


def of_frontend(frontend: Frontend, info: ServicePortInfo, config: NodeNetworkConfig) -> Rules:
    form = "addresses" if frontend.address else "ports"
    name = f"{frontend.protocol}-{form}"
    key = f"{frontend.address} . {frontend.port}" if frontend.address else str(frontend.port)
    rules = {} if info.backends else entry(f"{name}-empty", key)
    for backend in info.all_backends:
        rules |= entry("hairpins", f"{backend.address} . {backend.address}")
    if not info.is_plain:
        own = f"door-{digest(frontend)}"
        return rules | entry(name, key, f"goto {own}") | _own_chains(own, frontend, info, config)
    if count := len(info.backends):
        shared = f"{name}-{count}-{_SUFFIXES[info.masquerade]}"
        pick = f"dnat ip to {_KEYS[form].format(frontend.protocol)} . numgen random mod {count} map @{name}-backends"
        rules |= entry(name, key, f"goto {shared}") | chain(shared, _marking(info, config), pick)
        for number, backend in enumerate(info.backends):
            rules |= entry(f"{name}-backends", f"{key} . {number}", f"{backend.address} . {backend.port}")
    return rules


def _marking(info: ServicePortInfo, config: NodeNetworkConfig) -> str:
    if info.masquerade == "external":
        return f"ip saddr != {any_of(config.pod_ranges)} {_MARKED}"
    return _MARKED if info.masquerade == "all" else ""


def _own_chains(name: str, frontend: Frontend, info: ServicePortInfo, config: NodeNetworkConfig) -> dict[Slot, str]:
    rules: dict[Slot, str] = {}
    first = []
    if info.sources is not None:
        first.append(f"ip saddr != {any_of(info.sources)} drop" if info.sources else "drop")
    if info.inside:
        rules |= chain(f"{name}-inside", *_choice(frontend, info, info.inside))
        first.append(f"ip saddr {any_of(config.pod_ranges)} goto {name}-inside")
        first.append(f"fib saddr type local {_MARKED} goto {name}-inside")
    if info.affinity_seconds:
        for backend in info.all_backends:
            clients = _clients(info, backend)
            rules |= collection(
                "set", clients, f"type ipv4_addr; flags dynamic, timeout; timeout {info.affinity_seconds}s"
            )
            host = backend.address if backend.address.version == 4 else f"[{backend.address}]"
            translation = f"meta l4proto {frontend.protocol} dnat to {host}:{backend.port}"
            rules |= chain(f"{clients}-{frontend.protocol}", f"update @{clients} {{ ip saddr }}", translation)
    return rules | chain(name, *first, _marking(info, config), *_choice(frontend, info, info.backends))


def _clients(info: ServicePortInfo, backend: ServiceEndpoint) -> str:
    return f"clients-{digest(info.affinity_group, info.affinity_seconds, backend)}"


def _choice(frontend: Frontend, info: ServicePortInfo, backends: Sequence[ServiceEndpoint]) -> list[str]:
    if not backends:
        return []
    pick = f"numgen random mod {len(backends)}"
    if not info.affinity_seconds:
        targets = (f"{number} : {each.address} . {each.port}" for number, each in enumerate(backends))
        return [f"meta l4proto {frontend.protocol} dnat ip to {pick} map {any_of(targets)}"]
    sets = [_clients(info, backend) for backend in backends]
    return [
        *(f"ip saddr @{clients} goto {clients}-{frontend.protocol}" for clients in sets),
        f"{pick} vmap {any_of(f'{number} : goto {each}-{frontend.protocol}' for number, each in enumerate(sets))}",
    ]
