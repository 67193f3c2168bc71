"""A cluster's settings. A config file has these keys, and each flag of `wherry up` sets the one of its name."""

import ipaddress
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import inspect

from wherry.api import names
from wherry.api.errors import ApiError
from wherry.api.patch import merge
from wherry.api.quantity import Quantity
from wherry.cluster.clouds import LOCAL, CloudSettings
from wherry.cluster.errors import SetupError
from wherry.network.settings import NetworkSettings, share_of
from wherry.node.settings import KERNEL_LOG, LogShipping, Registry
from wherry.server.settings import ServerSettings

MOST_NODES = 16_384
_ENDPOINT, _ETCD_PORT = r"(?:etcd://)?(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?/?", 2379
ADD_ONS = ("cluster-autoscaler", "ingress", "load-balancer", "local-path", "metrics-server")
NETWORK_PARTS = ("dns", "network-policy", "pod-network", "service-proxy")  # `bare` leaves these on.
# No packet ever goes to a simulated address, so these only have to be roomy and apart from the Services' range.
_SIMULATED_NODES, _SIMULATED_PODS = ipaddress.IPv4Network("172.16.0.0/16"), ipaddress.IPv4Network("10.128.0.0/9")


class RealNode(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """Each but the first three sets the field of its name in `NodeSettings`."""

    kubelet_config: str = ""  # A KubeletConfiguration file, read at each start.
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None  # The agent's own. 0 is none.
    ship_logs: LogShipping | None = None
    labels: dict[str, str] = {}
    capacity: dict[str, str] = {}
    kubelet_dir: str = ""
    runtime_handlers: dict[str, str] = {}
    registries: dict[str, Registry] = {}
    image_credential_provider_config: str = ""
    image_credential_provider_bin_dir: str = ""
    kernel_log: str = KERNEL_LOG

    def __post_init__(self) -> None:
        for amount in self.capacity.values():
            Quantity.parse(amount)


class Backups(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    every_hours: Annotated[float, msgspec.Meta(ge=0, le=24 * 366)] = 12  # 0 takes none.
    keep: Annotated[int, msgspec.Meta(ge=1)] = 5
    folder: str = ""  # Empty: `backups` in the data directory.
    volumes: bool = False  # And imported images.
    recipients: tuple[str, ...] = ()  # Public keys to encrypt to.

    def __post_init__(self) -> None:
        if self.folder and not Path(self.folder).is_absolute():
            raise ValueError("folder must be an absolute path")
        if self.recipients:
            from wherry.cluster.data.backup.encryption import recipient_of

            for key in self.recipients:
                recipient_of(key)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    runtime: Literal["auto", "containerd", "simulated"] = "auto"
    runtime_endpoint: str = ""
    nodes: Annotated[int, msgspec.Meta(ge=0, le=MOST_NODES)] = 1
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 6443
    listen: str = "127.0.0.1"
    advertise_address: str = ""
    tls_san: tuple[str, ...] = ()
    node_name: str = ""
    node_ip: str = ""
    disable: tuple[str, ...] = ()
    bare: bool = False
    plugin: tuple[str, ...] = ()
    joined: str = ""  # The URL of the cluster of which this is only a node. `wherry join` sets it.
    store: str = ""  # An etcd, in place of the directory's own SQLite.
    store_ca_file: str = ""
    store_cert_file: str = ""
    store_key_file: str = ""
    node_numbers: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()  # Servers that share an etcd share these out.
    backups: Backups | None = None
    cloud: CloudSettings | None = None
    node: RealNode = RealNode()
    network: NetworkSettings = NetworkSettings()
    server: ServerSettings = ServerSettings()

    def __post_init__(self) -> None:
        for key, text in (
            ("listen", self.listen),
            ("advertise-address", self.advertise_address),
            ("node-ip", self.node_ip),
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
        self.store_endpoints()
        if self.store and self.adds_nodes():
            raise ValueError("the local cloud provider works for one server, and so not with a store in etcd")
        if bool(self.store_cert_file) != bool(self.store_key_file):
            raise ValueError("store-cert-file and store-key-file go together")
        for file in filter(None, (self.store_ca_file, self.store_cert_file, self.store_key_file)):
            if not self.store:
                raise ValueError("store-ca-file, store-cert-file and store-key-file need a store in etcd")
            if not Path(file).is_absolute():
                raise ValueError(f"{file} must be an absolute path, since each later start looks for it again")

    def store_endpoints(self) -> list[tuple[str, int]]:
        """Empty for SQLite."""
        endpoints = []
        for each in self.store.split(",") if self.store else ():
            found = re.fullmatch(_ENDPOINT, each.strip(), re.ASCII)
            if not (self.store.startswith("etcd://") and found and 0 < int(found[3] or _ETCD_PORT) < 65536):
                raise ValueError(f"store must be like etcd://10.0.0.1:2379,10.0.0.2:2379, not {self.store!r}")
            endpoints.append((found[1] or found[2], int(found[3] or _ETCD_PORT)))
        return endpoints

    def backup_schedule(self) -> Backups | None:
        """A server that can run real nodes takes backups unless it is told not to."""
        is_real_server = self.runtime == "containerd" and not self.joined
        schedule = self.backups or (Backups() if is_real_server else None)
        return schedule if schedule and schedule.every_hours else None

    def runs(self, part: str) -> bool:
        return part not in self.disable and not (self.bare and part in ADD_ONS)

    def adds_nodes(self) -> bool:
        """Whether more can come to this machine while it runs."""
        return bool(self.cloud and self.cloud.provider == LOCAL and not self.joined)

    def encloses_nodes(self) -> bool:
        """Whether each real node has namespaces of its own."""
        return self.nodes > 1 or self.adds_nodes()

    def own_pod_range(self) -> ipaddress.IPv4Network:
        """That which the cluster's own nodes share out."""
        is_roomy = self.runtime == "simulated" and not self.network.cluster_cidr
        return _SIMULATED_PODS if is_roomy else self.network.pod_range()

    def own_node_range(self) -> ipaddress.IPv4Network:
        is_roomy = self.runtime == "simulated" and not self.network.node_cidr
        return _SIMULATED_NODES if is_roomy else self.network.node_range()

    def node_number(self, index: int) -> int:
        """The place in the whole cluster, from 0, of one of this server's nodes. Its name and ranges follow from it."""
        given = self.node_numbers
        return given[index] if index < len(given) else max(given, default=-1) + 1 + index - len(given)

    def pods_of_node(self, index: int) -> ipaddress.IPv4Network:
        return share_of(self.own_pod_range(), self.node_number(index))

    def machine_address(self) -> ipaddress.IPv4Address:
        """That which the machine has among its real nodes."""
        return self.network.node_range()[1]

    def dns_address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        return self.server.service_networks()[0][10]

    def node_address(self, index: int) -> ipaddress.IPv4Address:
        return self.own_node_range()[self.node_number(index) + (1 if self.runtime == "simulated" else 2)]

    def overlaid(self, changes: Mapping[str, Any], source: str) -> "Settings":
        """`source` names where the changes come from, for the message if they are wrong."""
        try:
            return msgspec.convert(merge.apply(msgspec.to_builtins(self), dict(changes)), Settings)
        except msgspec.ValidationError as error:
            raise SetupError(f"{source}: {_explain(str(error))}") from None


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _type_at(where: str) -> inspect.Type:
    """Follows a path such as `node.registries[...].mirrors[0]`."""
    found = inspect.type_info(Settings)
    for step in re.findall(r"\[.*?\]|[^.\[]+", where):
        if isinstance(found, inspect.StructType):
            found = next((each.type for each in found.fields if each.encode_name == step), found)
        else:
            found = getattr(found, "value_type", getattr(found, "item_type", found))
        if isinstance(found, inspect.UnionType):
            found = next(each for each in found.types if not isinstance(each, inspect.NoneType))
    return found


def _explain(complaint: str) -> str:
    problem, _, where = complaint.partition(" - at `$.")
    where = where.rstrip("`")
    expected = _type_at(where)
    if isinstance(expected, inspect.LiteralType):
        return f"{where} must be one of: {', '.join(map(str, expected.values))}"
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)
    if not (unknown and isinstance(expected, inspect.StructType)):
        return f"{where}: {problem}" if where else problem
    keys = [each.encode_name for each in expected.fields]
    close = get_close_matches(re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", unknown[1]).lower(), keys, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The settings there are: {', '.join(keys)}"
    return f"{f'{where}.{unknown[1]}'.lstrip('.')!r} is not a setting. {hint}"


def read_config(path: Path) -> Mapping[str, Any]:
    from wherry.api.codecs import yaml

    try:
        document = yaml.parse_file(path.read_bytes())
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}. Check the path after --config") from None
    except ApiError as error:
        raise SetupError(f"{path}, {error}") from None
    if not isinstance(document.value, dict):
        raise SetupError(f"{path}, line {document.line}: a config file is one map of settings, such as `nodes: 3`")
    return document.value


def is_shareable(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    """Whether it can stand for this machine on another."""
    return not (address.is_loopback or address.is_unspecified or address.is_link_local)
