"""What the kubelet's flags and config file mean to a node's settings."""

import logging
import socket
from collections.abc import Callable, Mapping
from ipaddress import IPv4Address
from pathlib import Path

from wherry.api import names
from wherry.components.flags import Flags
from wherry.config.errors import SetupError
from wherry.host.facts import default_address
from wherry.kubelet.configuration import SUPPORTED, overlaid
from wherry.kubelet.settings import NodeSettings

log = logging.getLogger(__name__)


def _taints(flags: Flags, name: str) -> list[dict[str, str]]:
    pairs = (item.partition(":") for item in flags.items(name))
    return [
        {"key": key.partition("=")[0], "value": key.partition("=")[2], "effect": effect} for key, _, effect in pairs
    ]


# A flag, the field of a KubeletConfiguration that it sets, and how it is read.
_FIELDS: Mapping[str, tuple[str, Callable[[Flags, str], object]]] = {
    "allowed-unsafe-sysctls": ("allowedUnsafeSysctls", Flags.items),
    "cluster-dns": ("clusterDNS", Flags.items),
    "cluster-domain": ("clusterDomain", Flags.text),
    "container-log-max-files": ("containerLogMaxFiles", Flags.number),
    "container-log-max-size": ("containerLogMaxSize", Flags.text),
    "cpu-cfs-quota": ("cpuCFSQuota", Flags.is_on),
    "cpu-cfs-quota-period": ("cpuCFSQuotaPeriod", Flags.text),
    "eviction-hard": ("evictionHard", lambda flags, name: flags.pairs(name, "<")),
    "eviction-max-pod-grace-period": ("evictionMaxPodGracePeriod", Flags.number),
    "eviction-minimum-reclaim": ("evictionMinimumReclaim", Flags.pairs),
    "eviction-soft": ("evictionSoft", lambda flags, name: flags.pairs(name, "<")),
    "eviction-soft-grace-period": ("evictionSoftGracePeriod", Flags.pairs),
    "eviction-pressure-transition-period": ("evictionPressureTransitionPeriod", Flags.text),
    "image-gc-high-threshold": ("imageGCHighThresholdPercent", Flags.number),
    "image-gc-low-threshold": ("imageGCLowThresholdPercent", Flags.number),
    "kube-reserved": ("kubeReserved", Flags.pairs),
    "max-pods": ("maxPods", Flags.number),
    "pod-cidr": ("podCIDR", Flags.text),
    "pod-manifest-path": ("staticPodPath", Flags.path),
    "pod-max-pids": ("podPidsLimit", Flags.number),
    "qos-reserved": ("qosReserved", Flags.pairs),
    "register-with-taints": ("registerWithTaints", _taints),
    "resolv-conf": ("resolvConf", Flags.text),
    "seccomp-default": ("seccompDefault", Flags.is_on),
    "system-reserved": ("systemReserved", Flags.pairs),
    "volume-plugin-dir": ("volumePluginDir", Flags.path),
}


def root_of(flags: Flags) -> Path:
    return Path(flags.path("root-dir") or "/var/lib/kubelet")


def settings_of(flags: Flags) -> NodeSettings:
    """Return the node's settings. Raises SetupError or RuntimeFailure."""
    if flags.text("authorization-mode", "Webhook") != "Webhook":
        origin = flags.origin("authorization-mode")
        log.warning("%s has no effect on wherry, which asks the API server about every caller", origin)
    name = flags.text("hostname-override", socket.gethostname()).strip().lower()
    if problem := names.dns_subdomain(name):
        raise SetupError(f"the node's name {name!r} {problem}. Pass --hostname-override")
    with flags.blamed("node-ip"):
        address = str(IPv4Address(flags.text("node-ip", "0.0.0.0")))
    if address == "0.0.0.0" and not (address := default_address() or ""):
        raise SetupError("this machine has no default route, by which to choose its address. Pass --node-ip")
    document = {field: value for field, value in flags.document.items() if field in SUPPORTED}
    document |= {field: read(flags, flag) for flag, (field, read) in _FIELDS.items() if flag in flags}
    if document.get("podCIDR") == "":
        del document["podCIDR"]
    if flags.text("cloud-provider") not in ("", "external"):
        raise SetupError("--cloud-provider must be external, or empty")
    settings = NodeSettings(
        name=name,
        ip=address,
        pod_cidr="",
        has_own_network=False,
        labels=flags.pairs("node-labels"),
        flags=flags.given(),
        provider_id=flags.text("provider-id"),
        kubelet_dir=str(root_of(flags)),
        image_credential_provider_config=flags.path("image-credential-provider-config"),
        image_credential_provider_bin_dir=flags.path("image-credential-provider-bin-dir"),
    )
    settings, _ = overlaid(settings, document, "the flags or the config file")
    is_ip_stated = flags.text("node-ip") == address
    return settings.for_external_cloud(is_ip_stated=is_ip_stated) if flags.text("cloud-provider") else settings
