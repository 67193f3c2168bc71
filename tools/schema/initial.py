"""Collects the roles, bindings and flow-control objects that upstream starts with."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.schema.python import BANNER

COLLECTIONS = {
    "rbac.authorization.k8s.io/v1": ("clusterroles", "clusterrolebindings", "roles", "rolebindings"),
    "flowcontrol.apiserver.k8s.io/v1": ("prioritylevelconfigurations", "flowschemas"),
}
KEPT_METADATA = ("name", "namespace", "labels", "annotations")


def write(path: Path, get: Callable[[str], Any]) -> None:
    lines = []
    for version, plurals in COLLECTIONS.items():
        for listing in (get(f"/apis/{version}/{plural}") for plural in plurals):
            for item in listing["items"]:
                metadata = {key: value for key, value in item["metadata"].items() if key in KEPT_METADATA}
                content = {key: value for key, value in item.items() if key != "status" and value is not None}
                kind = listing["kind"].removesuffix("List")
                lines.append(json.dumps({"kind": kind, "apiVersion": version, **content, "metadata": metadata}))
    objects = ",\n".join(lines)
    path.write_text(f'{{"note": "{BANNER[2:]}", "objects": [\n{objects}\n]}}\n')
