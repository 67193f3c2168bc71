"""A cluster's settings. A config file has these keys, and each flag of `wherry up` sets the one of its name."""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from wherry.api import names
from wherry.api.level import ApiLevel
from wherry.api.quantity import Quantity
from wherry.config.addresses import AddressPlan
from wherry.config.cloud import EXTERNAL, LOCAL, CloudSettings
from wherry.config.reading import overlaid
from wherry.frozen import replace
from wherry.kubelet.settings import KERNEL_LOG, ImageRegistry, LogShipping, NodeSettings
from wherry.network.settings import NetworkSettings
from wherry.paths import InputFile, OutputFolder
from wherry.server.config.settings import ServerSettings

MOST_NODES = 16_384
MOST_REAL_NODES = 32  # Each is a Python process and a containerd.
UNSTATED_VERSION = "1.34"  # Of whatever was stored without one. A wherry of format 1 knows no other, nor the setting.
_ENDPOINT, _ETCD_PORT = r"(?:etcd://)?(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?/?", 2379
ADD_ONS = ("cluster-autoscaler", "gateway", "ingress", "load-balancer", "local-path", "metrics-server", "monitoring")
NETWORK_PARTS = ("dns", "network-policy", "pod-network", "service-proxy")  # `bare` leaves these on.


class RealNode(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """The `node` section of the settings. Each field but the first three sets its namesake in `NodeSettings`."""

    kubelet_config: InputFile = ""  # A KubeletConfiguration file, read at each start.
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None  # The kubelet's own. 0 is none.
    ship_logs: LogShipping | None = None
    labels: dict[str, str] = {}
    capacity: dict[str, str] = {}
    provider_id: str = ""
    kubelet_dir: OutputFolder = ""
    runtime_handlers: dict[str, str] = {}
    registries: dict[str, ImageRegistry] = {}
    image_credential_provider_config: InputFile = ""
    image_credential_provider_bin_dir: str = ""
    kernel_log: str = KERNEL_LOG

    def __post_init__(self) -> None:
        for amount in self.capacity.values():
            Quantity.parse(amount)


class Backups(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    every_hours: Annotated[float, msgspec.Meta(ge=0, le=24 * 366)] = 12  # 0 takes none.
    keep: Annotated[int, msgspec.Meta(ge=1)] = 5
    folder: OutputFolder = ""  # Empty: `backups` in the data directory.
    volumes: bool = False  # And imported images.
    recipients: tuple[str, ...] = ()  # Public keys to encrypt to.

    def __post_init__(self) -> None:
        if self.folder and not Path(self.folder).is_absolute():
            raise ValueError("folder must be an absolute path")


class UserSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """What a config file may hold."""

    runtime: Literal["auto", "containerd", "simulated"] = "auto"
    runtime_endpoint: str = ""
    nodes: Annotated[int, msgspec.Meta(ge=0, le=MOST_NODES)] = 1
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 6443
    listen: str = "127.0.0.1"
    advertise_address: str = ""
    tls_san: tuple[str, ...] = ()
    node_name: str = ""
    node_ip: str = ""  # One address, or one of each family.
    disable: tuple[str, ...] = ()
    bare: bool = False
    plugin: tuple[InputFile, ...] = ()
    manifests: str = ""  # A folder that is kept applied.
    prune_manifests: bool = False
    store: str = ""  # An etcd, in place of the directory's own SQLite.
    store_ca_file: InputFile = ""
    store_cert_file: InputFile = ""
    store_key_file: InputFile = ""
    kubernetes_version: str | float = ""  # Empty: the default. A data directory records its own at the first start.
    feature_gates: dict[str, bool] = {}
    backups: Backups | None = None
    cloud: CloudSettings | None = None
    node: RealNode = RealNode()
    network: NetworkSettings = NetworkSettings()
    server: ServerSettings = ServerSettings()

    def __post_init__(self) -> None:
        for key, text in (
            ("listen", self.listen),
            ("advertise-address", self.advertise_address),
            *(("node-ip", each) for each in self.node_ip.split(",")),
        ):
            if (text or key == "listen") and not _is_address(text):
                raise ValueError(f"{key} must be an IP address, not {text!r}")
        for name in self.disable:
            if name not in (choices := (*ADD_ONS, *NETWORK_PARTS)):
                raise ValueError(f"there is no add-on {name!r} to disable. Choose from: {', '.join(choices)}")
        for host in self.tls_san:
            if not _is_address(host) and names.dns_subdomain(host.lower().removeprefix("*.")):
                raise ValueError(f"tls-san must be a host name or an IP address, not {host!r}")
        if self.node_name and (problem := names.dns_subdomain(self.node_name) or names.label_value(self.node_name)):
            raise ValueError(f"node-name {problem}")
        if self.manifests and not Path(self.manifests).is_absolute():
            raise ValueError("manifests must be an absolute path, since each later start looks for it again")
        self.level()
        self.store_endpoints()
        if bool(self.store_cert_file) != bool(self.store_key_file):
            raise ValueError("store-cert-file and store-key-file go together")
        for file in filter(None, (self.store_ca_file, self.store_cert_file, self.store_key_file)):
            if not self.store:
                raise ValueError("store-ca-file, store-cert-file and store-key-file need a store in etcd")
            if not Path(file).is_absolute():
                raise ValueError(f"{file} must be an absolute path, since each later start looks for it again")

    def level(self) -> ApiLevel:
        return ApiLevel.of(self.kubernetes_version, self.feature_gates)

    def store_endpoints(self) -> list[tuple[str, int]]:
        """Return the host and port of each member of etcd. The list is empty for SQLite."""
        endpoints = []
        for each in self.store.split(",") if self.store else ():
            found = re.fullmatch(_ENDPOINT, each.strip(), re.ASCII)
            if not (self.store.startswith("etcd://") and found and 0 < int(found[3] or _ETCD_PORT) < 65536):
                raise ValueError(f"store must be like etcd://10.0.0.1:2379,10.0.0.2:2379, not {self.store!r}")
            endpoints.append((found[1] or found[2], int(found[3] or _ETCD_PORT)))
        return endpoints

    def runs(self, part: str) -> bool:
        return part not in self.disable and not (self.bare and part in ADD_ONS)


class Settings(UserSettings, frozen=True):
    """What a data directory remembers: the user's settings, and the state that wherry has added to them."""

    joined: str = ""  # The URL of the cluster of which this is only a node.
    node_numbers: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()  # Servers that share an etcd share these out.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.store and self.adds_nodes():
            raise ValueError("the local cloud provider works for one server, and so not with a store in etcd")

    def overlaid(self, changes: Mapping[str, Any], source: str) -> "Settings":
        """Return these settings with a merge patch applied. `source` names where it comes from, for an error."""
        return overlaid(self, changes, source)

    def at_level(self, level: ApiLevel) -> "Settings":
        return msgspec.structs.replace(self, kubernetes_version=level.version, feature_gates=level.switches())

    def stored_form(self) -> dict[str, Any]:
        """Return these as a data directory and a backup hold them: with their version, which never changes unasked."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        plain["kubernetes-version"] = self.level().version
        if plain["kubernetes-version"] == UNSTATED_VERSION:
            del plain["kubernetes-version"]
        return plain

    @classmethod
    def from_stored(cls, plain: Mapping[str, Any], source: str) -> "Settings":
        return cls().overlaid({"kubernetes-version": UNSTATED_VERSION, **plain}, source)

    def address_plans(self) -> list[AddressPlan]:
        """Return the plan of each IP family, the primary one first."""
        is_simulated = self.runtime == "simulated"
        return AddressPlan.of_each_family(self.network, self.server, self.node_numbers, is_simulated=is_simulated)

    def addresses(self) -> AddressPlan:
        """Return the plan of the primary family."""
        return self.address_plans()[0]

    def pods_of_node(self, index: int) -> str:
        """Return a node's ranges as a comma list."""
        return ",".join(str(plan.pods_of_node(index)) for plan in self.address_plans())

    def addresses_of_node(self, index: int) -> str:
        """Return the addresses that the plans give a node, as a comma list."""
        return ",".join(str(plan.node_address(index)) for plan in self.address_plans())

    def machine_addresses(self) -> list[str]:
        return [str(plan.machine) for plan in self.address_plans()]

    def most_nodes(self) -> int:
        return min(plan.most_nodes for plan in self.address_plans())

    def node_names(self) -> list[str]:
        """Return the names of this server's own nodes."""
        addresses = self.addresses()
        names = [f"node-{addresses.node_number(index) + 1}" for index in range(self.nodes)]
        if names and self.node_name:
            names[0] = self.node_name
        return names

    def adds_nodes(self) -> bool:
        """Whether more nodes can come to this machine while it runs."""
        return bool(self.cloud and self.cloud.provider == LOCAL and not self.joined)

    def has_external_cloud(self) -> bool:
        return bool(self.cloud and self.cloud.provider == EXTERNAL)

    def cloud_assigns_ranges(self) -> bool:
        return bool(self.cloud and self.cloud.assigns_ranges)

    def under_cloud(self, node: NodeSettings) -> NodeSettings:
        """Return a node's settings with what it leaves to a cloud provider."""
        provider_id = self.node.provider_id.replace("{node}", node.name)
        node = replace(node, provider_id=provider_id)
        return node.for_external_cloud(is_ip_stated=node.ip == self.node_ip) if self.has_external_cloud() else node

    def nodes_are_namespaced(self) -> bool:
        """Whether each real node has namespaces of its own."""
        return self.nodes > 1 or self.adds_nodes()

    def backup_schedule(self) -> Backups | None:
        """Return the schedule of backups, which a server that can run real nodes has unless it is turned off."""
        is_real_server = self.runtime == "containerd" and not self.joined
        schedule = self.backups or (Backups() if is_real_server else None)
        return schedule if schedule and schedule.every_hours else None


STATE_KEYS = Settings.__struct_encode_fields__[len(UserSettings.__struct_fields__) :]


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
