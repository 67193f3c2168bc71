"""What can be set about the API server."""

import msgspec


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    service_cidr: str = "10.96.0.0/16"
    node_ports: tuple[int, int] = (30000, 32767)
    service_account_issuer: str = "https://kubernetes.default.svc.cluster.local"
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()
