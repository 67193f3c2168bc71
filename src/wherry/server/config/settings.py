"""The API server's settings."""

from typing import Annotated, Literal

import msgspec

from wherry.kinds import addresses
from wherry.paths import InputFile, KubeconfigFile, OutputFile

Level = Literal["privileged", "baseline", "restricted"]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    pass


class PodSecuritySettings(_Section, frozen=True):
    """The exemptions from PodSecurity, and its levels for namespaces that have no label of their own."""

    enforce: Level = "privileged"
    audit: Level = "privileged"
    warn: Level = "privileged"
    exempt_users: tuple[str, ...] = ()
    exempt_namespaces: tuple[str, ...] = ()
    exempt_runtimes: tuple[str, ...] = ()  # Names of RuntimeClasses.


class TrustedProxy(_Section, frozen=True):
    """A front proxy, which may name the user if its certificate is from this CA and has one of these names."""

    ca_file: InputFile
    allowed_names: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class AuditSettings(_Section, frozen=True):
    policy: InputFile
    log: OutputFile = ""
    log_mode: Literal["batch", "blocking"] = "blocking"
    log_megabytes: Annotated[int, msgspec.Meta(ge=1)] = 100
    log_backups: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5
    webhook: KubeconfigFile = ""
    webhook_mode: Literal["batch", "blocking"] = "batch"

    def __post_init__(self) -> None:
        if not (self.log or self.webhook):
            raise ValueError("an audit policy needs a log or a webhook to write to")


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    service_cidr: str = "10.96.0.0/16"
    node_ports: tuple[int, int] = (30000, 32767)
    service_account_issuer: str = "https://kubernetes.default.svc.cluster.local"
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()
    pod_security: PodSecuritySettings = PodSecuritySettings()
    signing_seconds: Annotated[int, msgspec.Meta(ge=5, le=10 * 365 * 86400)] = 365 * 86400
    max_requests_inflight: Annotated[int, msgspec.Meta(ge=1)] = 300  # The seats that the priority levels owned.
    trusted_proxy: TrustedProxy | None = None
    audit: AuditSettings | None = None
    webhook_cache_seconds: Annotated[int, msgspec.Meta(ge=0, le=86400)] = 30
    # These are read at each start.
    token_file: InputFile = ""
    authentication_config: InputFile = ""
    authentication_webhook: KubeconfigFile = ""
    authorization_webhook: KubeconfigFile = ""
    encryption_config: InputFile = ""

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
