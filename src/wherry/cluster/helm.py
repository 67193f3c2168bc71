"""Installs a chart, with Helm itself."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wherry.api.codecs import json
from wherry.client import tools

Values = Mapping[str, Any] | str | os.PathLike[str]


async def install(
    kubeconfig: Path, chart: str, name: str | None, namespace: str, values: Values | None, *, wait: bool, seconds: float
) -> str:
    """Install or upgrade a release, and return what Helm prints."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith("HELM_KUBE")}
    variables |= {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(kubeconfig.parent / "cache")}
    name = name or await _name_of(chart, variables)
    flags = [
        "--install",
        "--create-namespace",
        f"--namespace={namespace}",
        f"--timeout={seconds:f}s",
        *["--wait"] * wait,
    ]
    source, stdin = _source_of(values or {})
    return await tools.helm(["upgrade", *flags, f"--values={source}", "--", name, chart], stdin, variables)


def _source_of(values: Values) -> tuple[str, bytes]:
    """Return what to name in `--values`, which Helm reads as a line of CSV, and its input."""
    if isinstance(values, str | os.PathLike):
        return '"' + str(Path(values).absolute()).replace('"', '""') + '"', b""
    return "-", json.encode(dict(values))


async def _name_of(chart: str, variables: Mapping[str, str]) -> str:
    from wherry.api.codecs import yaml

    described = await tools.helm(["show", "chart", "--", chart], b"", variables)
    return str(yaml.parse_all(described, lambda _: None)[-1].value["name"])
