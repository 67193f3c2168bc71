"""What can be set about the API server."""

import ipaddress

import msgspec


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    service_cidr: str = "10.96.0.0/16"
    node_ports: tuple[int, int] = (30000, 32767)
    service_account_issuer: str = "https://kubernetes.default.svc.cluster.local"
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            is_usable = ipaddress.IPv4Network(self.service_cidr).prefixlen <= 30
        except ValueError:
            is_usable = False
        if not is_usable:
            raise ValueError(f"service-cidr must be an IPv4 range such as 10.96.0.0/16, not {self.service_cidr!r}")
        if not 0 < self.node_ports[0] <= self.node_ports[1] < 65536:
            raise ValueError("node-ports must be the first and the last port of a range, such as [30000, 32767]")
