"""The proxy's model as nftables rules.

A door is an element of a map, and so is each of its backends. Doors with as many backends share one chain, because the
cost of each run of `nft` grows with the number of chains. Only a door with more to it has chains of its own.
"""

from collections.abc import Sequence

from wherry.network.firewall.nftables import any_of, collection, hook
from wherry.network.firewall.rules import Rules, Slot, chain, digest, entry
from wherry.network.proxy.model import PROTOCOLS, Backend, Door, Forward, loopback_of
from wherry.network.site import Site

MARK = 0x4000  # On a packet that is to be masqueraded. Other programs know to leave this bit to a service proxy.
_MARKED = f"meta mark set meta mark | {MARK}"
_KEYS = {"addresses": "ip daddr . {} dport", "ports": "{} dport"}


def fixed(site: Site) -> Rules:
    rules = collection("set", "hairpins", "type ipv4_addr . ipv4_addr")
    lookups, refusals = [], []
    for form, pattern in _KEYS.items():
        only = f"ip daddr != {loopback_of(site)} fib daddr type local " if form == "ports" else ""
        for protocol in PROTOCOLS:
            name, key = f"{protocol}-{form}", pattern.format(protocol)
            rules |= collection("map", name, f"typeof {key} : verdict")
            rules |= collection("set", f"{name}-empty", f"typeof {key}")
            backend = f"typeof {key} . numgen random mod 1 : ip daddr . {protocol} dport"
            rules |= collection("map", f"{name}-backends", backend)
            lookups.append(f"{only}{key} vmap @{name}")
            refusals.append(f"{only}{key} @{name}-empty goto refuse")
    unserved = f"ip daddr {site.services} fib daddr type != local goto refuse"
    rules |= chain("doors", *lookups) | chain("empty", *refusals, unserved)
    rules |= chain("refuse", "meta l4proto tcp reject with tcp reset", "reject")
    for where in ("prerouting", "output"):
        rules |= hook(f"translate-{where}", f"nat {where} -100", "jump doors")
    for where in ("input", "forward", "output"):
        rules |= hook(f"filter-{where}", f"filter {where} -5", "ct state new jump empty")
    # A packet that conntrack cannot place would go on untranslated, and its receiver would reset the connection.
    rules |= hook("strays", "filter forward -5", f"ip saddr {site.own_pods or site.all_pods} ct state invalid drop")
    return rules | hook(
        "masquerade-replies",
        "nat postrouting 100",
        f"meta mark & {MARK} != 0 meta mark set meta mark ^ {MARK} masquerade fully-random",
        "ct status dnat ip saddr . ip daddr @hairpins masquerade fully-random",
    )


def of_door(door: Door, forward: Forward, site: Site) -> Rules:
    form = "addresses" if door.address else "ports"
    name, key = f"{door.protocol}-{form}", f"{door.address} . {door.port}" if door.address else str(door.port)
    rules = {} if forward.backends else entry(f"{name}-empty", key)
    for backend in forward.all_backends:
        rules |= entry("hairpins", f"{backend.address} . {backend.address}")
    if not forward.is_plain:
        own = f"door-{digest(door)}"
        return rules | entry(name, key, f"goto {own}") | _own_chains(own, door, forward, site)
    if count := len(forward.backends):
        shared = f"{name}-{count}-{forward.masquerade}"
        pick = f"dnat ip to {_KEYS[form].format(door.protocol)} . numgen random mod {count} map @{name}-backends"
        rules |= entry(name, key, f"goto {shared}") | chain(shared, _marking(forward, site), pick)
        for number, backend in enumerate(forward.backends):
            rules |= entry(f"{name}-backends", f"{key} . {number}", f"{backend.address} . {backend.port}")
    return rules


def _marking(forward: Forward, site: Site) -> str:
    return {"all": _MARKED, "strangers": f"ip saddr != {any_of(site.pod_ranges)} {_MARKED}"}.get(forward.masquerade, "")


def _own_chains(name: str, door: Door, forward: Forward, site: Site) -> dict[Slot, str]:
    rules: dict[Slot, str] = {}
    first = []
    if forward.sources is not None:
        first.append(f"ip saddr != {any_of(forward.sources)} drop" if forward.sources else "drop")
    if forward.inside:
        rules |= chain(f"{name}-inside", *_choice(door, forward, forward.inside))
        first.append(f"ip saddr {any_of(site.pod_ranges)} goto {name}-inside")
        first.append(f"fib saddr type local {_MARKED} goto {name}-inside")
    for backend in forward.all_backends if forward.affinity_seconds else ():
        clients = _clients(forward, backend)
        rules |= collection(
            "set", clients, f"type ipv4_addr; flags dynamic, timeout; timeout {forward.affinity_seconds}s"
        )
        translation = f"meta l4proto {door.protocol} dnat to {backend.address}:{backend.port}"
        rules |= chain(f"{clients}-{door.protocol}", f"update @{clients} {{ ip saddr }}", translation)
    return rules | chain(name, *first, _marking(forward, site), *_choice(door, forward, forward.backends))


def _clients(forward: Forward, backend: Backend) -> str:
    return f"clients-{digest(forward.affinity_group, forward.affinity_seconds, backend)}"


def _choice(door: Door, forward: Forward, backends: Sequence[Backend]) -> list[str]:
    if not backends:
        return []
    chance = f"numgen random mod {len(backends)}"
    if not forward.affinity_seconds:
        targets = (f"{number} : {each.address} . {each.port}" for number, each in enumerate(backends))
        return [f"meta l4proto {door.protocol} dnat ip to {chance} map {any_of(targets)}"]
    sets = [_clients(forward, backend) for backend in backends]
    return [
        *(f"ip saddr @{clients} goto {clients}-{door.protocol}" for clients in sets),
        f"{chance} vmap {any_of(f'{number} : goto {each}-{door.protocol}' for number, each in enumerate(sets))}",
    ]
