"""Reads upstream's KubeletConfiguration into a node's settings."""

import math
import re
from collections.abc import Callable, Mapping
from ipaddress import IPv4Network
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from wherry.api import durations
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.core import Taint
from wherry.api.values import Json
from wherry.frozen import replace
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.eviction import parse_thresholds
from wherry.kubelet.settings import CRITICAL_PRIORITY, MINIMUM_IMAGE_AGE_SECONDS, NodeSettings


class ConfigurationError(RuntimeFailure):
    """A configuration file cannot be used. The message names the file and the cause."""


def _seconds(value: Json) -> float:
    return durations.seconds(str(value))


def read_document(file: Path) -> Json:
    from wherry.api.codecs import yaml

    try:
        return yaml.parse_file(file.read_bytes()).value
    except (OSError, ApiError) as error:
        raise ConfigurationError(f"cannot read {file}: {error}") from None


def _as(form: Any) -> Callable[[Json], object]:
    return lambda value: msgspec.convert(value, form)


def _quantity(value: Json) -> str:
    return str(Quantity.parse(str(value)))


def _quantities(value: Json) -> dict[str, str]:
    return {name: _quantity(amount) for name, amount in msgspec.convert(value, dict[str, str | int]).items()}


def _percentages(value: Json) -> dict[str, str]:
    shares = msgspec.convert(value, dict[str, str])
    if not all(name == "memory" and re.fullmatch(r"(100|\d\d?)%", share) for name, share in shares.items()):
        raise ValueError("only memory can be reserved, by a percentage such as 50%")
    return shares


def _thresholds(value: Json) -> dict[str, str]:
    parse_thresholds(thresholds := msgspec.convert(value, dict[str, str]))
    return thresholds


def _whole_seconds(value: Json) -> int:
    return math.ceil(_seconds(value))


def _grace_periods(value: Json) -> dict[str, int]:
    return {signal: _whole_seconds(text) for signal, text in msgspec.convert(value, dict[str, str]).items()}


def _pod_grace(value: Json) -> int | None:
    seconds = msgspec.convert(value, int)
    return None if seconds < 0 else seconds


class _ShutdownPeriod(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    shutdown_grace_period_seconds: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
    priority: int = 0


def _shutdown_periods(value: Json) -> dict[int, int]:
    return {each.priority: each.shutdown_grace_period_seconds for each in msgspec.convert(value, list[_ShutdownPeriod])}


def _longest_back_off(value: Json) -> float:
    seconds = _seconds(msgspec.convert(value, dict[str, str]).get("maxContainerRestartPeriod", "5m"))
    if not 1 <= seconds <= 300:
        raise ValueError("maxContainerRestartPeriod must be from 1s to 5m")
    return seconds


def _cfs_period(value: Json) -> int:
    seconds = _seconds(value) or 0.1
    if not 0.001 <= seconds <= 1:
        raise ValueError("it must be from 1ms to 1s")
    return round(seconds * 10**6)


def _maximum_image_age(value: Json) -> float:
    seconds = _seconds(value)
    if seconds and seconds <= MINIMUM_IMAGE_AGE_SECONDS:
        raise ValueError("it must be over 2m, or 0s for no limit")
    return seconds


def _allowlist(value: Json) -> tuple[str, ...]:
    patterns = msgspec.convert(value, tuple[str, ...])
    if any("*" in pattern.removesuffix("/*") for pattern in patterns):
        raise ValueError("each must be a repository, or the start of one followed by /*")
    return patterns


SUPPORTED: Mapping[str, tuple[str, Callable[[Json], object]]] = {
    "allowedUnsafeSysctls": ("allowed_unsafe_sysctls", _as(tuple[str, ...])),
    "clusterDNS": ("cluster_dns", _as(tuple[str, ...])),
    "clusterDomain": ("cluster_domain", _as(str)),
    "containerLogMaxFiles": ("container_log_max_files", _as(int)),
    "containerLogMaxSize": ("container_log_max_size", _quantity),
    "containerLogMonitorInterval": ("housekeeping_seconds", lambda value: _seconds(value) or 10),
    "cpuCFSQuota": ("cpu_cfs_quota", _as(bool)),
    "cpuCFSQuotaPeriod": ("cpu_cfs_period", _cfs_period),
    "crashLoopBackOff": ("max_container_restart_seconds", _longest_back_off),
    "enableSystemLogQuery": ("answers_log_queries", _as(bool)),
    "evictionHard": ("eviction_hard", _thresholds),
    "evictionPressureTransitionPeriod": (
        "eviction_pressure_transition_seconds",
        lambda value: durations.seconds(str(value)),
    ),
    "evictionMaxPodGracePeriod": ("eviction_max_pod_grace_seconds", _pod_grace),
    "evictionMinimumReclaim": ("eviction_minimum_reclaim", _thresholds),
    "evictionSoft": ("eviction_soft", _thresholds),
    "evictionSoftGracePeriod": ("eviction_soft_grace_seconds", _grace_periods),
    "imageGCHighThresholdPercent": ("image_gc_high_threshold_percent", _as(int)),
    "imageGCLowThresholdPercent": ("image_gc_low_threshold_percent", _as(int)),
    "imageMaximumGCAge": ("image_maximum_gc_age_seconds", _maximum_image_age),
    "imagePullCredentialsVerificationPolicy": (
        "image_pull_credentials_verification_policy",
        _as(Literal["", "NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"]),
    ),
    "kubeReserved": ("kube_reserved", _quantities),
    "maxPods": ("max_pods", _as(int)),
    "mergeDefaultEvictionSettings": ("merges_eviction", _as(bool)),
    "nodeLeaseDurationSeconds": ("node_lease_duration_seconds", lambda value: msgspec.convert(value, int) or 40),
    "podCIDR": ("pod_cidr", lambda value: str(IPv4Network(str(value)))),
    "podPidsLimit": ("pod_pids_limit", _as(int)),
    "preloadedImagesVerificationAllowlist": ("preloaded_images_allowlist", _allowlist),
    "qosReserved": ("qos_reserved", _percentages),
    "registerWithTaints": ("taints", lambda value: tuple(json.from_plain(taint, Taint) for taint in value)),
    "resolvConf": ("resolv_conf", _as(str)),
    "seccompDefault": ("seccomp_default", _as(bool)),
    "shutdownGracePeriod": ("shutdown_seconds", _whole_seconds),
    "shutdownGracePeriodByPodPriority": ("shutdown_periods", _shutdown_periods),
    "shutdownGracePeriodCriticalPods": ("critical_shutdown_seconds", _whole_seconds),
    "staticPodPath": ("static_pod_path", _as(str)),
    "systemReserved": ("system_reserved", _quantities),
    "volumePluginDir": ("volume_plugin_dir", _as(str)),
}
# These bear on security or on data, so each is refused unless it has a value that says what wherry does anyway.
_REJECTED: Mapping[str, tuple[Json, ...]] = {
    "address": ("", "0.0.0.0", "::"),
    "containerRuntimeEndpoint": ("",),
    "enableDebuggingHandlers": (True,),
    "imageServiceEndpoint": ("",),
    "localStorageCapacityIsolation": (True,),
    "memorySwap": ({}, {"swapBehavior": "NoSwap"}),
    "podLogsDir": ("",),
    "protectKernelDefaults": (False,),
    "staticPodURL": ("",),
    "tlsCertFile": ("",),
    "tlsCipherSuites": ([],),
    "tlsMinVersion": ("", "VersionTLS12"),
    "tlsPrivateKeyFile": ("",),
    "userNamespaces": ({},),
}


def configured(settings: NodeSettings, file: Path) -> tuple[NodeSettings, list[str]]:
    """Return the settings with the file's on top, and a warning for each setting in it that wherry lacks."""
    document = read_document(file)
    if not isinstance(document, dict) or document.get("kind") != "KubeletConfiguration":
        raise ConfigurationError(f"{file} is not a KubeletConfiguration")
    return overlaid(settings, document, str(file))


def overlaid(settings: NodeSettings, document: Mapping[str, Json], file: str) -> tuple[NodeSettings, list[str]]:
    changes: dict[str, Any] = {}
    warnings = []
    for key, value in document.items():
        if key in ("kind", "apiVersion") or value is None:
            continue
        if key in SUPPORTED:
            name, convert = SUPPORTED[key]
            try:
                changes[name] = convert(value)
            except (ValueError, TypeError, ApiError) as error:
                raise ConfigurationError(f"{file}: {key}: {error}") from None
        elif key not in _REJECTED:
            warnings.append(f"{file}: wherry has no setting {key}, and goes on without it")
        elif value not in _REJECTED[key]:
            raise ConfigurationError(f"{file}: wherry cannot honour {key}, which bears on security or data. Remove it")
    try:
        return _combined(settings, changes), warnings
    except ValueError as error:
        raise ConfigurationError(f"{file}: {error}") from None


def _combined(settings: NodeSettings, changes: dict[str, Any]) -> NodeSettings:
    """Apply the changes, of which some have a meaning only together. Raises ValueError."""
    if changes.pop("merges_eviction", False):
        changes["eviction_hard"] = {**settings.eviction_hard, **changes.get("eviction_hard", {})}
    total, critical = (changes.pop(name, 0) for name in ("shutdown_seconds", "critical_shutdown_seconds"))
    if critical > total:
        raise ValueError("shutdownGracePeriodCriticalPods is a part of shutdownGracePeriod, and cannot be longer")
    if total and changes.get("shutdown_periods"):
        raise ValueError("set shutdownGracePeriod or shutdownGracePeriodByPodPriority, not both")
    if total:
        changes["shutdown_periods"] = {0: total - critical, CRITICAL_PRIORITY: critical}
    settings = replace(settings, **changes)
    if lacking := settings.eviction_soft.keys() - settings.eviction_soft_grace_seconds.keys():
        raise ValueError(f"evictionSoft has {min(lacking)}, so evictionSoftGracePeriod must have it too")
    return settings
