"""Works out what `wherry up` will run, and refuses what it cannot, before anything on the machine is changed."""

import re
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wherry.config import ranges
from wherry.config.errors import SetupError
from wherry.config.reading import read_config
from wherry.config.settings import MOST_REAL_NODES, STATE_KEYS, Settings
from wherry.datadir.upgrading import check_not_lowered
from wherry.frozen import Frozen
from wherry.server.admission import plugins
from wherry.server.admission.noderestriction import is_reserved_label
from wherry.server.security import Security


class Plan(Frozen):
    settings: Settings  # Its runtime is no longer `auto`.
    why_simulated: str = ""  # If that was not the user's choice.


def plan(remembered: Settings | None, config: Path | None, flags: Mapping[str, Any]) -> Plan:
    """Work out the settings to start with.

    Flags come before the config file, and that before what the directory remembers.
    """
    settings = remembered or Settings()
    if "feature-gates" in flags:  # The flag replaces the gates, so that one can be taken back.
        settings = replace(settings, feature_gates={})
    if config:
        settings = _with_file(settings, config)
    settings = settings.overlaid(flags, "the command line")
    if remembered:
        settings = replace(settings, kubernetes_version=settings.kubernetes_version or remembered.kubernetes_version)
        check_not_lowered(remembered.level(), settings.level())
    settings = settings.at_level(settings.level())
    try:
        plugins.chosen(settings.server)
        Security.read(settings.server)
    except ValueError as error:
        raise SetupError(str(error)) from None
    _check_recipients(settings)
    if reserved := next(filter(is_reserved_label, settings.node.labels), None):
        raise SetupError(f"a node may not give itself the label {reserved}. Set it with `kubectl label node`")
    if remembered and settings.runtime not in ("auto", remembered.runtime):
        raise SetupError(
            f"this cluster's runtime is {remembered.runtime}, and cannot change. "
            "Pass another --data-dir, or delete the cluster with `wherry reset`"
        )
    runtime = remembered.runtime if remembered else settings.runtime
    if runtime == "auto" and settings.runtime_endpoint:
        runtime = "containerd"
    obstacle = "" if runtime == "simulated" else _obstacle(settings)
    if runtime == "auto":
        runtime = "simulated" if obstacle else "containerd"
    if runtime == "simulated" and settings.runtime_endpoint:
        raise SetupError("a simulated cluster has no use for --runtime-endpoint. Leave one of the two out")
    if runtime == "containerd":
        if obstacle and (settings.nodes or not remembered):
            raise SetupError(f"cannot run containers: {obstacle}")
        settings = replace(settings, node_name=settings.node_name or ("node-1" if settings.nodes > 1 else _host_name()))
    settings = replace(settings, runtime=runtime)
    settings = settings if remembered else ranges.sized(settings)
    ranges.check(settings, remembered)
    if len(set(names := settings.node_names())) < len(names):
        raise SetupError(f"another node is named {settings.node_name}. Choose another --node-name")
    return Plan(settings, obstacle if runtime == "simulated" else "")


def _with_file(settings: Settings, config: Path) -> Settings:
    """Apply a config file, which may not set the state that wherry keeps beside the user's settings."""
    changes = read_config(config)
    if state := next((key for key in changes if key in STATE_KEYS), None):
        raise SetupError(f"{config}: {state!r} is not a setting. wherry keeps it by itself")
    return settings.overlaid(changes, str(config))


def _check_recipients(settings: Settings) -> None:
    if settings.backups and settings.backups.recipients:
        from wherry.datadir.backup.encryption import recipient_of

        for key in settings.backups.recipients:
            recipient_of(key)


def _obstacle(settings: Settings) -> str:
    if settings.nodes > MOST_REAL_NODES:
        return f"one machine runs at most {MOST_REAL_NODES} real nodes. Pass --runtime simulated for more"
    if settings.nodes > 1 and (settings.runtime_endpoint or settings.node_ip or settings.node.port == 0):
        return "several nodes each need their own runtime, address and port. Drop runtime-endpoint, node-ip, node.port"
    if sys.platform != "linux":
        return "containers need Linux. Run wherry in a Linux virtual machine, or pass --runtime simulated"
    from wherry.rootless import preflight

    if settings.runtime_endpoint:
        return ""
    if settings.node_ip and preflight.is_needed():
        return "without root, a node cannot have one of the machine's addresses. Drop node-ip, or run wherry with sudo"
    return preflight.first_obstacle()


def _host_name() -> str:
    return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0])[:63].strip("-") or "node-1"
