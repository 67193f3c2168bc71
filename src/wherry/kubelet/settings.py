"""What can be set about one node."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import msgspec

from wherry.api.types.core import Taint
from wherry.frozen import Frozen, field, replace
from wherry.paths import InputFile, OutputFile

KERNEL_LOG = "/dev/kmsg"
OS_LABEL, ARCH_LABEL = "kubernetes.io/os", "kubernetes.io/arch"
CRITICAL_PRIORITY = 2_000_000_000
UNINITIALIZED = Taint(key="node.cloudprovider.kubernetes.io/uninitialized", value="true", effect="NoSchedule")
MINIMUM_IMAGE_AGE_SECONDS = 120  # An image that was in use this recently is never collected.


class ImageRegistry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """How to reach one image registry."""

    mirrors: tuple[str, ...] = ()  # URLs, tried in order before the registry itself.
    username: str = ""
    password: str = ""
    ca_file: InputFile = ""
    plain_http: bool = False


class LogShipping(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """Where to send a node's logs."""

    file: OutputFile = ""
    otlp: str = ""  # The whole URL, which usually ends in /v1/logs.
    headers: dict[str, str] = {}
    ca_file: InputFile = ""

    def __post_init__(self) -> None:
        if bool(self.file) == bool(self.otlp):
            raise ValueError("give either file or otlp, and set the other to null")
        if self.file and (self.headers or self.ca_file or not self.file.startswith("/")):
            raise ValueError("file must be an absolute path, and takes neither headers nor ca-file")
        url = urlsplit(self.otlp)
        if self.otlp and (url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.username):
            raise ValueError("otlp must be a URL such as http://localhost:4318/v1/logs. Put credentials in headers")
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isprintable()):
                raise ValueError(f"the header {name!r} must have a plain name, and a value of one line")


def _hard_thresholds() -> dict[str, str]:
    return {"memory.available": "100Mi", "nodefs.available": "5%", "nodefs.inodesFree": "5%"}


class NodeSettings(Frozen, kw_only=True):
    """The settings of one node.

    Amounts are quantities, such as `500m` or `2Gi`. A setting that the kubelet has too bears the kubelet's name.
    """

    name: str
    # These two are comma lists, with one entry for each IP family and the primary one first.
    ip: str = ""  # A real node has the machine's own address in a family that is left out.
    pod_cidr: str = "10.244.0.0/24"  # Empty until the Node has been given one.
    has_own_network: bool = True  # Otherwise the runtime takes the CNI in /etc/cni/net.d.
    pod_mtu: int = 1500
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    provider_id: str = ""
    has_external_cloud: bool = False  # If so, the Node's addresses are the provider's to write.
    provided_ip: str = ""  # The address that the provider is asked to put first.
    flags: Mapping[str, str] = field(default_factory=dict)  # Of a kubelet that is a program of its own, for `/flagz`.

    capacity: Mapping[str, str] = field(default_factory=dict)  # In place of what is measured, or on top of it.
    max_pods: int = 110
    system_reserved: Mapping[str, str] = field(default_factory=dict)
    kube_reserved: Mapping[str, str] = field(default_factory=dict)
    qos_reserved: Mapping[str, str] = field(default_factory=dict)
    pod_pids_limit: int = -1
    cpu_cfs_quota: bool = True
    cpu_cfs_period: int = 100_000  # Microseconds.
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    seccomp_default: bool = False
    max_container_restart_seconds: float = 300

    cluster_dns: tuple[str, ...] = ()
    cluster_domain: str = "cluster.local"
    resolv_conf: str = "/etc/resolv.conf"

    local_path_root: str = ""  # The folder that holds this node's local-path volumes, if it has any.
    # Whether it waits its turn for a volume that is for one node and is not attached. That takes wherry's controller.
    reserves_volumes: bool = False
    static_pod_path: str = ""
    # Where drivers expect `pods`, `plugins_registry` and `device-plugins`. Empty: the node's own.
    kubelet_dir: str = ""
    volume_plugin_dir: str = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
    runtime_handlers: Mapping[str, str] = field(default_factory=dict)  # A RuntimeClass's handler, and its program.

    registries: Mapping[str, ImageRegistry] = field(default_factory=dict)  # By host; `*` stands for all others.
    image_credential_provider_config: str = ""
    image_credential_provider_bin_dir: str = ""
    image_pull_credentials_verification_policy: str = ""  # Empty: the default of the version of Kubernetes.
    preloaded_images_allowlist: tuple[str, ...] = ()
    image_gc_high_threshold_percent: int = 85
    image_gc_low_threshold_percent: int = 80
    image_maximum_gc_age_seconds: float = 0  # For how long an image may be unused. Zero is for ever.

    answers_log_queries: bool = False  # For the logs of the machine's own services.
    container_log_max_size: str = "10Mi"
    container_log_max_files: int = 5
    eviction_hard: Mapping[str, str] = field(default_factory=_hard_thresholds)
    eviction_soft: Mapping[str, str] = field(default_factory=dict)
    eviction_soft_grace_seconds: Mapping[str, float] = field(default_factory=dict)
    eviction_max_pod_grace_seconds: int | None = 0  # For a soft threshold. None leaves it to the pod.
    eviction_minimum_reclaim: Mapping[str, str] = field(default_factory=dict)
    eviction_pressure_transition_seconds: float = 300
    housekeeping_seconds: float = 10  # How often use of memory and disk is measured: the kernel tells of neither.
    kernel_log: str = KERNEL_LOG
    # For each priority from which they apply, the seconds that pods get when the machine shuts down.
    shutdown_periods: Mapping[int, int] = field(default_factory=dict)
    node_lease_duration_seconds: int = 40

    @property
    def pod_cidrs(self) -> tuple[str, ...]:
        return tuple(filter(None, self.pod_cidr.split(",")))

    def for_external_cloud(self, *, is_ip_stated: bool) -> "NodeSettings":
        taints = tuple(dict.fromkeys((*self.taints, UNINITIALIZED)))
        return replace(self, has_external_cloud=True, taints=taints, provided_ip=self.ip if is_ip_stated else "")
