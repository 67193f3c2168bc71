"""What can be set about one node."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from wherry.api.types.core import Taint


class Registry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    """How to reach one image registry."""

    mirrors: tuple[str, ...] = ()  # URLs, tried in order before the registry itself.
    username: str = ""
    password: str = ""
    ca_file: str = ""
    plain_http: bool = False


def _hard_thresholds() -> dict[str, str]:
    return {"memory.available": "100Mi", "nodefs.available": "5%", "nodefs.inodesFree": "5%"}


@dataclass(frozen=True, kw_only=True)
class NodeSettings:
    """Amounts are quantities, such as `500m` or `2Gi`. A setting that the kubelet has too bears the kubelet's name."""

    name: str
    ip: str = ""  # Empty on a real node: the machine's own.
    pod_cidr: str = "10.244.0.0/24"
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()

    capacity: Mapping[str, str] = field(default_factory=dict)  # In place of what is measured, or on top of it.
    max_pods: int = 110
    system_reserved: Mapping[str, str] = field(default_factory=dict)
    kube_reserved: Mapping[str, str] = field(default_factory=dict)
    qos_reserved: Mapping[str, str] = field(default_factory=dict)
    pod_pids_limit: int = -1
    cpu_cfs_quota: bool = True
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    seccomp_default: bool = False

    cluster_dns: tuple[str, ...] = ()
    cluster_domain: str = "cluster.local"
    resolv_conf: str = "/etc/resolv.conf"

    static_pod_path: str = ""
    kubelet_dir: str = (
        ""  # Where drivers expect `pods`, `plugins_registry` and `device-plugins`. Empty: the node's own.
    )
    volume_plugin_dir: str = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
    runtime_handlers: Mapping[str, str] = field(default_factory=dict)  # A RuntimeClass's handler, and its program.

    registries: Mapping[str, Registry] = field(default_factory=dict)  # By host; `*` stands for all others.
    image_credential_provider_config: str = ""
    image_credential_provider_bin_dir: str = ""
    image_gc_high_threshold_percent: int = 85
    image_gc_low_threshold_percent: int = 80

    container_log_max_size: str = "10Mi"
    container_log_max_files: int = 5
    eviction_hard: Mapping[str, str] = field(default_factory=_hard_thresholds)
    eviction_pressure_transition_seconds: float = 300
    housekeeping_seconds: float = 10  # How often use of memory and disk is measured: the kernel tells of neither.
    kernel_log: str = "/dev/kmsg"
    node_lease_duration_seconds: int = 40
