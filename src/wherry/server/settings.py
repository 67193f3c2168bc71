"""What can be set about the API server."""

from typing import Literal

import msgspec

from wherry.kinds import addresses

Level = Literal["privileged", "baseline", "restricted"]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    pass


class PodSecuritySettings(_Section, frozen=True):
    """The levels hold for a namespace that has no label of its own."""

    enforce: Level = "privileged"
    audit: Level = "privileged"
    warn: Level = "privileged"
    exempt_users: tuple[str, ...] = ()
    exempt_namespaces: tuple[str, ...] = ()
    exempt_runtimes: tuple[str, ...] = ()  # Names of RuntimeClasses.


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    service_cidr: str = "10.96.0.0/16"
    node_ports: tuple[int, int] = (30000, 32767)
    service_account_issuer: str = "https://kubernetes.default.svc.cluster.local"
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()
    pod_security: PodSecuritySettings = PodSecuritySettings()

    def service_networks(self) -> list[addresses.Network]:
        cidrs = [cidr.strip() for cidr in self.service_cidr.split(",")]
        networks = [network for network in map(addresses.parse_cidr, cidrs) if network and network.num_addresses >= 4]
        if len({network.version for network in networks}) != len(cidrs):
            raise ValueError(
                f"service-cidr {self.service_cidr!r} must be a range such as 10.96.0.0/16, or one of each IP family"
            )
        return networks

    def __post_init__(self) -> None:
        self.service_networks()
        if not 0 < self.node_ports[0] <= self.node_ports[1] < 65536:
            raise ValueError("node-ports must be the first and the last port of a range, such as [30000, 32767]")
