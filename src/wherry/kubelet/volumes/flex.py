"""Mounts volumes by calling Flexvolume drivers."""

import base64
import json
import os
from collections.abc import Mapping
from pathlib import Path

from wherry.api.types.core import FlexPersistentVolumeSource, FlexVolumeSource, Pod
from wherry.api.values import Json
from wherry.host import mounts
from wherry.host.processes import run


async def _call(folder: str, driver: str, *arguments: str | Path) -> Json:
    vendor, _, name = driver.rpartition("/")
    program = Path(folder, f"{vendor.replace('/', '~')}~{name}" if vendor else name, name)
    if not os.access(program, os.X_OK) or ".." in (vendor, name):
        raise OSError(f"the Flexvolume driver {driver} is not installed as {program}")
    outcome = await run(program, *arguments, timeout=120)
    try:
        reply = dict(json.loads(outcome.output))
    except (ValueError, TypeError):
        raise OSError(f"{driver} {arguments[0]} gave no JSON: {outcome.errors}") from None
    if reply.get("status") != "Success":
        raise OSError(f"{driver} {arguments[0]}: {reply.get('status')}: {reply.get('message', outcome.errors)}")
    return reply


async def mount(
    folder: str,
    source: FlexVolumeSource | FlexPersistentVolumeSource,
    pod: Pod,
    target: Path,
    secret: Mapping[str, bytes],
) -> bool:
    """Mount a volume, and tell whether the node is to apply `fsGroup`. It is safe to repeat."""
    features = (await _call(folder, source.driver, "init")).get("capabilities", {})
    if features.get("attach", True):
        raise OSError(f"the Flexvolume driver {source.driver} needs attaching, which wherry does only for CSI")
    group = pod.spec.security_context.fs_group if pod.spec.security_context else None
    standard = {
        "fsType": source.fs_type,
        "readwrite": "ro" if source.read_only else "rw",
        "pvOrVolumeName": target.name,
        "pod.name": pod.metadata.name,
        "pod.namespace": pod.metadata.namespace,
        "pod.uid": pod.metadata.uid,
        "serviceAccount.name": pod.spec.service_account_name,
        **({} if group is None else {"mounterArgs.FsGroup": str(group)}),
        **{f"secret/{key}": base64.b64encode(value).decode() for key, value in secret.items()},
    }
    options = {**source.options, **{f"kubernetes.io/{key}": value for key, value in standard.items()}}
    if not mounts.is_mounted(target):
        await _call(folder, source.driver, "mount", target, json.dumps(options))
    return bool(features.get("fsGroup", True)) and not source.read_only


async def unmount(folder: str, driver: str, target: Path) -> None:
    await _call(folder, driver, "unmount", target)
