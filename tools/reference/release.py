"""The upstream binaries that the project compares itself with."""

import sys
from pathlib import Path

from wherry.host.conda import CondaEnvironment

VERSION = "1.34.3"
PACKAGES = CondaEnvironment(
    "reference",
    (
        *(f"kubernetes-{part} =={VERSION}" for part in ("server", "client", "node")),
        "kubernetes-helm 4.*",
        "etcd 3.4.*",
    ),
)


def binaries() -> Path:
    """The folder that holds kube-apiserver, kubelet, kubectl, helm, etcd and the rest. Installs them on first use."""
    if not PACKAGES.installed:
        print(f"Installing Kubernetes {VERSION}, Helm and etcd from conda-forge in {PACKAGES.prefix}", file=sys.stderr)
    return PACKAGES.install()
