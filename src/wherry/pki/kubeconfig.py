"""The kubeconfig file: where a server is, and how to prove who one is to it."""

import base64
import binascii
import ssl
from pathlib import Path
from typing import Any

from wherry.api.errors import ApiError
from wherry.frozen import Frozen
from wherry.pki.tls import present, trusting


class KubeconfigError(Exception):
    """A kubeconfig cannot be used. The message names the file and the cause."""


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
        from wherry.api.codecs import yaml

        def named(section: str, name: object) -> dict[str, Any]:
            for entry in config.get(f"{section}s") or ():
                if entry["name"] == name:
                    if not isinstance(settings := entry[section] or {}, dict):
                        raise KubeconfigError(f"{path}: the {section} {name!r} must be a map")
                    return settings
            raise KubeconfigError(f"{path} has no {section} named {name!r}")

        def material(entry: dict[str, Any], key: str) -> bytes:
            if entry.get(f"{key}-data"):
                return base64.b64decode(entry[f"{key}-data"])
            return (path.parent / entry[key]).read_bytes() if entry.get(key) else b""

        try:
            config = yaml.parse_file(path.read_bytes()).value
            context = named("context", config["current-context"])
            cluster, user = named("cluster", context["cluster"]), named("user", context["user"])
            for setting in ("exec", "auth-provider", "as", "username", "proxy-url", "insecure-skip-tls-verify"):
                if user.get(setting) or cluster.get(setting):
                    raise KubeconfigError(f"{path} sets {setting}, which wherry does not support")
            return cls(
                cluster["server"].rstrip("/"),
                material(cluster, "certificate-authority"),
                material(user, "client-certificate"),
                material(user, "client-key"),
                user.get("token") or material(user, "tokenFile").decode().strip(),
                cluster.get("tls-server-name", ""),
                context.get("namespace") or "",
                path.parent / user["tokenFile"] if user.get("tokenFile") and not user.get("token") else None,
            )
        except (OSError, ApiError) as error:
            raise KubeconfigError(f"{path} cannot be read: {error}") from None
        except KeyError as error:
            raise KubeconfigError(f"{path} is not a kubeconfig: the key {error} is missing") from None
        except (AttributeError, TypeError, binascii.Error) as error:
            raise KubeconfigError(f"{path} is not a kubeconfig: {error!r}") from None
