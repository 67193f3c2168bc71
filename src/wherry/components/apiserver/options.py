"""What kube-apiserver's flags mean to wherry: its settings, its keys, and whom it believes."""

from typing import Any
from urllib.parse import urlsplit

from wherry.components.flags import Flags
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.pki.keyring import Keyring
from wherry.pki.tokens import TokenSigner
from wherry.server.admission import plugins
from wherry.server.api import ApiServer
from wherry.server.authn.certificates import ClientCa
from wherry.server.authn.secrets import BootstrapTokens
from wherry.server.authz.node import NodeAuthorizer
from wherry.server.authz.rbac import RbacAuthorizer
from wherry.server.chains.authorization import AlwaysAllow
from wherry.server.egress.delegate import FRONT_PROXY_CA
from wherry.server.security import Security

# A flag, the setting under `server` that it sets, and how it is read.
_SETTINGS = (
    ("service-cluster-ip-range", "service-cidr", Flags.text),
    ("service-account-issuer", "service-account-issuer", Flags.text),
    ("enable-admission-plugins", "enable-admission-plugins", Flags.items),
    ("disable-admission-plugins", "disable-admission-plugins", Flags.items),
    ("token-auth-file", "token-file", Flags.path),
    ("authentication-config", "authentication-config", Flags.path),
    ("authentication-token-webhook-config-file", "authentication-webhook", Flags.path),
    ("authorization-webhook-config-file", "authorization-webhook", Flags.path),
    ("encryption-provider-config", "encryption-config", Flags.path),
    ("requestheader-client-ca-file", "trusted-proxy.ca-file", Flags.path),
    ("requestheader-allowed-names", "trusted-proxy.allowed-names", Flags.items),
    ("audit-policy-file", "audit.policy", Flags.path),
    ("audit-log-path", "audit.log", Flags.path),
    ("audit-log-mode", "audit.log-mode", Flags.text),
    ("audit-log-maxsize", "audit.log-megabytes", Flags.number),
    ("audit-log-maxbackup", "audit.log-backups", Flags.number),
    ("audit-webhook-config-file", "audit.webhook", Flags.path),
    ("audit-webhook-mode", "audit.webhook-mode", Flags.text),
)
_MODES = ("Node", "RBAC", "Webhook", "AlwaysAllow")  # In the order in which wherry asks them.


def _modes(flags: Flags) -> list[str]:
    modes = flags.items("authorization-mode") or ["AlwaysAllow"]
    if not set(modes) <= set(_MODES):
        raise SetupError(f"--authorization-mode takes only {', '.join(_MODES)}")
    if ("Webhook" in modes) != bool(flags.text("authorization-webhook-config-file")):
        raise SetupError("--authorization-mode=Webhook and --authorization-webhook-config-file go together")
    if "Webhook" in modes and [mode for mode in modes if mode != "AlwaysAllow"][-1] != "Webhook":
        raise SetupError("--authorization-mode must have Webhook after Node and RBAC, as wherry asks it last")
    if "Webhook" in modes and "AlwaysAllow" in modes[: modes.index("Webhook")]:
        raise SetupError("--authorization-mode would never ask its Webhook, which stands after AlwaysAllow")
    return modes


def _server(flags: Flags) -> dict[str, Any]:
    server: dict[str, Any] = {}
    for flag, setting, read in _SETTINGS:
        section, _, key = setting.rpartition(".")
        if value := read(flags, flag):
            (server.setdefault(section, {}) if section else server)[key] = value
    if flags.text("service-node-port-range"):
        with flags.blamed("service-node-port-range"):
            server["node-ports"] = [int(each) for each in flags.text("service-node-port-range").split("-")]
    if flags.text("requestheader-client-ca-file"):
        flags.required("requestheader-allowed-names")
    if flags.text("audit-log-path") == "-":
        raise SetupError("--audit-log-path must name a file: wherry writes no audit log to its output")
    issuers = {*flags.each("service-account-issuer"), *flags.items("api-audiences")}
    if issuers and issuers != {flags.text("service-account-issuer")}:
        raise SetupError("wherry has one --service-account-issuer, which is also the only one of its --api-audiences")
    return server


def settings_of(flags: Flags, usual_address: str, **more: object) -> Settings:
    """Return the settings that the flags give, but for the version and the gates."""
    _modes(flags)
    changes = {
        "port": flags.number("secure-port", 6443),
        "listen": flags.text("bind-address", usual_address),
        "advertise-address": flags.text("advertise-address"),
        "server": _server(flags),
    }
    settings = Settings(runtime="simulated").overlaid(changes | more, "the flags")
    try:
        plugins.chosen(settings.server)
        Security.read(settings.server)
    except ValueError as error:
        raise SetupError(str(error)) from None
    return settings


def store_of(flags: Flags) -> dict[str, str]:
    """Return the settings that lead to the etcd."""
    flags.required("etcd-servers")
    with flags.blamed("etcd-servers"):
        urls = [urlsplit(each if "//" in each else f"//{each}") for each in flags.items("etcd-servers")]
    files = {f"store-{part}-file": flags.path(f"etcd-{part}file") for part in ("ca", "cert", "key")}
    schemes = {url.scheme for url in urls} - {""}
    if schemes == {"http"}:
        files = {}
    elif schemes - {"https"}:
        raise SetupError("--etcd-servers must all begin with https://, or all with http://")
    elif schemes and not any(files.values()):
        raise SetupError("--etcd-servers with https:// needs --etcd-cafile")
    return {"store": "etcd://" + ",".join(url.netloc for url in urls), **files}


def client_pair(flags: Flags, certificate: str, key: str) -> Credential | None:
    if not (flags.text(certificate) or flags.text(key)):
        return None
    pair = Credential(flags.file(certificate), flags.file(key))
    with flags.blamed(certificate):
        tls.present(tls.unverified(), pair.certificate, pair.key)
    return pair


def keyring_of(flags: Flags) -> Keyring:
    keyring = Keyring()
    if key := flags.file("service-account-signing-key-file"):
        with flags.blamed("service-account-signing-key-file"):
            keyring.signer = TokenSigner(key)
    for pem in flags.files("service-account-key-file"):
        with flags.blamed("service-account-key-file"):
            keyring.signer.also_accept(pem)
    for name, flag in (("ca", "client-ca-file"), (FRONT_PROXY_CA, "requestheader-client-ca-file")):
        if flags.text(flag):
            with flags.blamed(flag):
                keyring.bundles[name] = ClientCa.of(flags.file(flag)).pem
    if pair := client_pair(flags, "proxy-client-cert-file", "proxy-client-key-file"):
        keyring.lent[FRONT_PROXY_CA] = pair
    return keyring


def guard(server: ApiServer, flags: Flags, *, has_components: bool) -> None:
    """Leave the server only those ways in that the flags open. Components in its process need Node and RBAC."""
    authenticator, authorizer, modes = server.authenticator, server.authorizer, _modes(flags)
    bundles, proxy = server.keyring.bundles, server.settings.trusted_proxy
    server.client_cas[:] = [
        *([ClientCa.of(bundles[FRONT_PROXY_CA], proxy.allowed_names)] if proxy else []),
        *([ClientCa.of(bundles["ca"])] if "ca" in bundles else []),
    ]
    if not flags.is_on("enable-bootstrap-token-auth"):
        authenticator.sources[:] = [each for each in authenticator.sources if not isinstance(each, BootstrapTokens)]
    off = [
        of
        for mode, of in (("Node", NodeAuthorizer), ("RBAC", RbacAuthorizer))
        if mode not in modes and not has_components
    ]
    authorizer.authorizers[:] = [each for each in authorizer.authorizers if type(each) not in off]
    if "AlwaysAllow" in modes:
        authorizer.authorizers.append(AlwaysAllow())
