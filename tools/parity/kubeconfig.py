"""Reads from a kubeconfig how to reach its current server."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import Any

import yaml

from tools.parity.trees import Loader


class Kubeconfig:
    def __init__(self, file: Path) -> None:
        self.folder = file.parent
        config = yaml.load(file.read_text(), Loader)

        def named(section: str, name: str | None) -> dict[str, Any]:
            return next((e[section] or {} for e in config.get(f"{section}s") or [] if e["name"] == name), {})

        context = named("context", config["current-context"])
        self.cluster, self.user = named("cluster", context["cluster"]), named("user", context.get("user"))
        self.url: str = self.cluster["server"].rstrip("/")
        self.token: str = self.user.get("token") or self.material(self.user, "tokenFile").decode().strip()

    def tls(self, *, with_identity: bool) -> ssl.SSLContext:
        tls = ssl.create_default_context(cadata=self.material(self.cluster, "certificate-authority").decode() or None)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go clients accept what the strict profile refuses.
        if self.cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if with_identity and (certificate := self.material(self.user, "client-certificate")):
            with tempfile.NamedTemporaryFile() as chain:
                chain.write(certificate + b"\n" + self.material(self.user, "client-key"))
                chain.flush()
                tls.load_cert_chain(chain.name)
        return tls

    def material(self, entry: dict[str, Any], key: str) -> bytes:
        if entry.get(f"{key}-data"):
            return base64.b64decode(entry[f"{key}-data"])
        return (self.folder / entry[key]).read_bytes() if entry.get(key) else b""
