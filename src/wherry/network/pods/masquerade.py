"""The rules at the edge of a range: what leaves it is masqueraded, and what it must not see is hidden."""

from collections.abc import Sequence
from ipaddress import ip_network

from wherry.frozen import Frozen
from wherry.kinds.addresses import Network
from wherry.network.firewall import iptables, nftables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.nftables import any_of
from wherry.network.firewall.rules import Rules, Slot, chain
from wherry.network.node_config import merged
from wherry.network.pods.link_local import POD_LINKS

_MULTICAST = {4: ip_network("224.0.0.0/4"), 6: ip_network("ff00::/8")}


class MasqueradeRules(Frozen):
    inside: Network
    unmasked: Sequence[Network]  # Where packets go with their own source address.
    concealed: Sequence[Network] = ()
    is_masked: bool = True  # Not where another CNI sees to that.

    def rules(self, firewall: Firewall) -> Rules:
        return self._in_nftables() if firewall.is_nftables else self._in_iptables()

    def _in_nftables(self) -> Rules:
        rules: dict[Slot, str] = {}
        if self.is_masked:
            kept = merged([*self.unmasked, _MULTICAST[self.inside.version]])
            leaving = f"ip saddr {self.inside} ip daddr != {any_of(kept)}"
            rules |= nftables.hook("leaving", "nat postrouting 100", f"{leaving} masquerade fully-random")
            # A pod that could pass for another would get round the policies. Its link is one of a veth pair.
            forged = f'iifname "veth*" ip {{}} {self.inside} fib saddr . iif oif missing drop'
            checks = [nftables.for_neighbours(self.inside.version), *map(forged.format, ("saddr", "daddr"))]
            if self.inside.version == 6:  # No policy knows a pod by this address.
                checks.append(f"iifgroup {POD_LINKS} ip saddr fe80::/10 drop")
            rules |= nftables.hook("forged", "filter prerouting -300", *checks)
        if self.concealed:
            hidden = f"ct state new ip saddr {self.inside} ip daddr {any_of(merged([*self.concealed]))}"
            # These come after any translation by a Service. IPVS sends its packets on through the output hook.
            for where, whose in (("forward", ""), ("input", ""), ("output", " fib saddr type != local")):
                rules |= nftables.hook(f"conceal-{where}", f"filter {where} -20", f"{hidden}{whose} reject")
        return rules

    def _in_iptables(self) -> Rules:
        rules: dict[Slot, str] = {}
        if self.is_masked:
            kept = (f"-d {each} -j RETURN" for each in (*self.unmasked, _MULTICAST[4]))
            rules |= chain("nat @-LEAVING", *kept, "-j MASQUERADE --random-fully")
            rules |= iptables.hook("nat POSTROUTING", f"-s {self.inside} -j @-LEAVING", last=True)
            rules |= chain(
                "raw @-FORGED", *(f"{end} {self.inside} -m rpfilter --invert -j DROP" for end in ("-s", "-d"))
            )
            rules |= iptables.hook("raw PREROUTING", "-i veth+ -j @-FORGED")
        if self.concealed:
            rules |= chain("mangle @-CONCEAL", *(f"-d {each} -j DROP" for each in self.concealed))
            new = f"-s {self.inside} -m conntrack --ctstate NEW"
            for where, match in (("FORWARD", new), ("INPUT", new), ("OUTPUT", f"{new} {iptables.NOT_OWN}")):
                rules |= iptables.hook(f"mangle {where}", f"{match} -j @-CONCEAL")
        return rules
