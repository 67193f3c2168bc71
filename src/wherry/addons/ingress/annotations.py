"""Judges the annotations that an Ingress carries for other controllers, none of which wherry obeys."""

import re
from collections.abc import Mapping

# These speak to tools that work beside any controller.
_OF_OTHER_TOOLS = re.compile(
    r"kubernetes\.io/(ingress\.class|tls-acme|description|change-cause)"
    r"|([^/]+\.)?(kubectl\.kubernetes\.io|app\.kubernetes\.io|config\.kubernetes\.io|config\.k8s\.io|helm\.sh"
    r"|cert-manager\.io|external-dns\.alpha\.kubernetes\.io|argoproj\.io|fluxcd\.io|kapp\.k14s\.io)/.+"
)

# Words by which controllers name what keeps someone out. A snippet, a middleware or a plugin may be any of it.
_GUARDS = re.compile(
    r"\b(o?auth[nz2]?|authentication|authorization|oidc|jwt|satisfy"
    r"|(white|black|allow|deny|block)-?list|source-ranges?|cidrs|security-groups"
    r"|mtls|client-(ca|certs?|certificates?)|verify-client"
    r"|(ssl|tls|https?)-redirect|redirect-to-https|http-to-https|force-(ssl|https)|https-only|protocols|listen-ports"
    r"|router-(tls|entrypoints)|ssl-passthrough"
    r"|snippets?|middlewares?|plugins?|policies|modsecurity|waf(v2)?|app-protect)\b"
)


def unknown(annotations: Mapping[str, str]) -> list[str]:
    return sorted(key for key in annotations if not _OF_OTHER_TOOLS.fullmatch(key))


def guarding(annotations: Mapping[str, str]) -> list[str]:
    """Return the annotations without which the Ingress would be more open than its author meant."""
    return [key for key in unknown(annotations) if _guards(key, annotations[key].strip().lower())]


def _guards(key: str, value: str) -> bool:
    words = re.sub(r"[._]", "-", key.rpartition("/")[2].lower())
    if words.endswith("allow-http"):
        return value != "true"
    return bool(_GUARDS.search(words)) and value not in ("false", "off", "")
