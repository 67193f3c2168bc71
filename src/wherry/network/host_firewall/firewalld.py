"""Opens firewalld to a cluster, in its runtime configuration alone.

Only the zone `trusted` forwards to any other without a policy, and a new policy would need a reload, which drops what
other programs have added. So the cluster's ranges join that zone, and rules there close the host to them again.
Both functions block, and raise OSError.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from wherry.host.dbus import Interface
from wherry.kinds.addresses import Network
from wherry.network.host_firewall.traffic import ClusterTraffic, Opening

ZONE = "trusted"
_ZONES = Interface("org.fedoraproject.FirewallD1", "/org/fedoraproject/FirewallD1", "org.fedoraproject.FirewallD1.zone")
_LATE = 32700  # A priority after those of whatever the administrator adds to the zone.
_ICMP = {4: "icmp", 6: "ipv6-icmp"}
_Added = dict[str, list[str]]  # The rich rules of each source.


def _record(tag: str) -> Path:
    return Path("/run", f"{tag}.firewalld")


def _recorded(tag: str) -> _Added:
    try:
        return msgspec.json.decode(_record(tag).read_bytes(), type=_Added)
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def _rules(source: Network, openings: list[Opening]) -> Iterator[str]:
    """Yield a source's rich rules, spelled as firewalld lists them. The first rejects what the others do not accept."""
    head = f'family="ipv{source.version}" source address="{source}"'
    yield f'rule priority="{_LATE + 1}" {head} reject'
    yield f'rule priority="{_LATE}" {head} protocol value="{_ICMP[source.version]}" accept'
    for protocol, port, address in openings:
        destination = f' destination address="{address}"' if address else ""
        element = f' port port="{port}" protocol="{protocol}"' if port else ""
        yield f'rule priority="{_LATE}" {head}{destination}{element} accept'


def _zone_of(source: str) -> str:
    return str(_ZONES.call("getZoneOfSource", "s", source)[0])


def allow(tag: str, traffic: ClusterTraffic) -> None:
    """Add what is missing, and remove what an earlier start with other settings added."""
    present = set(_ZONES.call("getRichRules", "s", ZONE)[0])
    zones = {str(source): _zone_of(str(source)) for source in traffic.ranges}
    wanted = {str(source): list(_rules(source, traffic.openings_for(source))) for source in traffic.ranges}
    # A range that the administrator has put in a zone is left as it is.
    wanted = {source: rules for source, rules in wanted.items() if not zones[source] or rules[0] in present}
    _remove(_recorded(tag), present, sparing=wanted)
    _record(tag).write_bytes(msgspec.json.encode(wanted))
    for source, rules in wanted.items():
        for rule in rules:
            if rule not in present:
                _ZONES.call("addRichRule", "ssi", ZONE, rule, 0)
        if not zones[source]:  # Last, so that the host is never open.
            _ZONES.call("addSource", "ss", ZONE, source)


def _remove(added: _Added, present: set[str], sparing: _Added) -> None:
    for source, rules in added.items():
        if source not in sparing and rules[0] in present and _zone_of(source) == ZONE:
            _ZONES.call("removeSource", "ss", ZONE, source)
        for rule in present.intersection(rules).difference(sparing.get(source, ())):
            _ZONES.call("removeRichRule", "ss", ZONE, rule)


def withdraw(tag: str) -> None:
    """Remove all that was added for this cluster."""
    present: set[str] = set()
    if added := _recorded(tag):
        with suppress(OSError):  # A firewalld that has stopped has forgotten them.
            present = set(_ZONES.call("getRichRules", "s", ZONE)[0])
    _remove(added, present, sparing={})
    _record(tag).unlink(missing_ok=True)
