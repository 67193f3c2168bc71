"""The kubeconfig file: where a server is, and how to prove who one is to it."""

import base64
import ssl
from pathlib import Path

from wherry.frozen import Frozen
from wherry.pki import contexts
from wherry.pki.contexts import KubeconfigError
from wherry.pki.tls import present, trusting


class Kubeconfig(Frozen):
    server: str
    authority: bytes = b""  # This and the next two in PEM.
    certificate: bytes = b""
    key: bytes = b""
    token: str = ""
    server_name: str = ""
    namespace: str = ""  # That of the context.
    token_file: Path | None = None  # Where `token` came from, and where the next will be.

    def text(self, name: str = "wherry") -> bytes:
        """Encode a kubeconfig with its certificates and keys embedded."""
        from wherry.api.codecs import yaml

        def embedded(**materials: bytes) -> dict[str, str]:
            return {f"{k.replace('_', '-')}-data": base64.b64encode(v).decode() for k, v in materials.items() if v}

        cluster = {"server": self.server, **embedded(certificate_authority=self.authority)}
        user = embedded(client_certificate=self.certificate, client_key=self.key)
        context = {"cluster": name, "user": name} | ({"namespace": self.namespace} if self.namespace else {})
        return yaml.encode(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": name,
                "clusters": [{"name": name, "cluster": cluster}],
                "users": [{"name": name, "user": user | ({"token": self.token} if self.token else {})}],
                "contexts": [{"name": name, "context": context}],
            }
        )

    def tls(self) -> ssl.SSLContext:
        context = trusting(self.authority)
        if self.certificate:
            present(context, self.certificate, self.key)
        return context

    @classmethod
    def read(cls, path: Path) -> "Kubeconfig":
        """Read the current context of a kubeconfig file."""
        context = contexts.read([path])
        cluster, user = context.cluster, context.user
        for setting in ("exec", "auth-provider", "as", "username", "proxy-url", "insecure-skip-tls-verify"):
            if user.settings.get(setting) or cluster.settings.get(setting):
                raise KubeconfigError(f"{path} sets {setting}, which wherry does not support")
        return cls(
            context.server,
            cluster.material("certificate-authority"),
            user.material("client-certificate"),
            user.material("client-key"),
            context.token,
            cluster.text("tls-server-name"),
            context.namespace,
            user.path("tokenFile") if user.text("tokenFile") and not user.text("token") else None,
        )
