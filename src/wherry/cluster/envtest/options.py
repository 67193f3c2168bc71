"""What kube-apiserver's flags mean to wherry. One that could change what a suite may rely on is never ignored."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wherry.cluster.errors import SetupError

if TYPE_CHECKING:
    from wherry.cluster.settings import Settings

log = logging.getLogger(__name__)

# A flag, and the setting under `server` that it sets.
_TEXTS = {"service-cluster-ip-range": "service-cidr", "service-account-issuer": "service-account-issuer"}
_FILES = {
    "token-auth-file": "token-file",
    "authentication-config": "authentication-config",
    "authentication-token-webhook-config-file": "authentication-webhook",
    "encryption-provider-config": "encryption-config",
}
_LISTS = ("enable-admission-plugins", "disable-admission-plugins")
_AUDIT = {"audit-policy-file": "policy", "audit-log-path": "log"}
_OTHERS = (
    "controllers", "nodes", "secure-port", "bind-address", "advertise-address", "cert-dir", "tls-cert-file",
    "tls-private-key-file", "client-ca-file", "authorization-mode", "service-node-port-range", "etcd-servers",
    "service-account-signing-key-file", "service-account-key-file",
)  # fmt: skip
_FIXED = {"allow-privileged": "true", "anonymous-auth": "true", "insecure-port": "0"}
_HARMLESS = (
    "v", "vmodule", "logging-format", "profiling", "feature-gates", "runtime-config", "max-requests-inflight",
    "max-mutating-requests-inflight", "enable-priority-and-fairness", "watch-cache", "event-ttl", "request-timeout",
    "min-request-timeout", "enable-aggregator-routing", "endpoint-reconciler-type", "storage-backend",
    "storage-media-type", "etcd-prefix", "shutdown-delay-duration", "kubelet-preferred-address-types",
)  # fmt: skip
_KNOWN = (*_TEXTS, *_FILES, *_LISTS, *_AUDIT, *_OTHERS)
# envtest passes --insecure-port only if the help has it.
HELP = "\n".join(
    (
        "wherry, in the place of kube-apiserver. Of these flags, the last two are its own.",
        *(f"  --{name}" for name in sorted(_KNOWN) if name not in ("controllers", "nodes")),
        "  --controllers  run the controllers, the scheduler and simulated nodes too",
        "  --nodes N      how many of those nodes (default: 1)",
    )
)


class Options:
    def __init__(self, flags: Mapping[str, list[str]]) -> None:
        self._flags = flags
        for name in flags:
            if name in _HARMLESS:
                log.warning("--%s has no effect on wherry", name)
            elif name in _FIXED and self._text(name) != _FIXED[name]:
                raise SetupError(f"--{name} can only be {_FIXED[name]}")
            elif name not in (*_KNOWN, *_FIXED):
                raise SetupError(f"wherry's kube-apiserver does not support --{name}. `--help` lists what it does")
        modes = set(self._list("authorization-mode")) or {"AlwaysAllow"}
        if modes - {"Node", "RBAC", "AlwaysAllow"} or modes == {"Node"}:
            raise SetupError("--authorization-mode must be RBAC, Node,RBAC or AlwaysAllow")
        self.allows_all = "AlwaysAllow" in modes
        if self._text("controllers", "false") not in ("true", "false"):
            raise SetupError("--controllers must be true or false")
        self.has_controllers = self._text("controllers", str("nodes" in flags).lower()) == "true"
        self.settings = self._settings()

    def _text(self, name: str, default: str = "") -> str:
        return self._flags.get(name, [default])[-1]

    def _list(self, name: str) -> list[str]:
        return [each for value in self._flags.get(name, ()) for each in value.split(",") if each]

    def _number(self, name: str, text: str) -> int:
        if not (text.isascii() and text.isdecimal()):
            raise SetupError(f"--{name} must be a number, not {text!r}")
        return int(text)

    def _paths(self, settings: Mapping[str, str]) -> dict[str, str]:
        return {key: str(Path(self._text(name)).absolute()) for name, key in settings.items() if self._text(name)}

    def _settings(self) -> "Settings":
        from wherry.cluster.settings import Settings
        from wherry.server.admission import registry
        from wherry.server.security import Security

        server: dict[str, Any] = {key: self._text(name) for name, key in _TEXTS.items() if self._text(name)}
        server |= self._paths(_FILES) | {name: self._list(name) for name in _LISTS}
        if audit := self._paths(_AUDIT):
            server["audit"] = audit
        if ports := self._text(name := "service-node-port-range"):
            server["node-ports"] = [self._number(name, each) for each in ports.split("-")]
        changes = {
            "port": self._number("secure-port", self._text("secure-port") or "6443"),
            "listen": self._text("bind-address") or "127.0.0.1",
            "advertise-address": self._text("advertise-address"),
            "nodes": self._number("nodes", self._text("nodes", "1")),
            "server": server,
        }
        settings = Settings(runtime="simulated").overlaid(changes, "the flags")
        try:
            registry.chosen(settings.server)
            Security.read(settings.server)
        except ValueError as error:
            raise SetupError(str(error)) from None
        return settings

    def file(self, name: str, default: str = "") -> bytes:
        path = self._text(name) or default
        try:
            return Path(path).read_bytes() if path else b""
        except OSError as error:
            raise SetupError(f"cannot read {path}, for --{name}: {error.strerror}") from None

    def serving_pair(self) -> tuple[bytes, bytes] | None:
        """A certificate and its key: those named, or else those in --cert-dir, if it has any."""
        usual = Path(self._text("cert-dir"), "apiserver.crt")
        if self._text("tls-cert-file") or (self._text("cert-dir") and usual.exists()):
            key = self.file("tls-private-key-file", str(usual.with_suffix(".key")))
            return self.file("tls-cert-file", str(usual)), key
        return None
