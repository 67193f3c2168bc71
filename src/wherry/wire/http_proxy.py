"""Chooses the forward proxy for a URL by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, as Go's programs do."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]


def proxy_for(url: str) -> str | None:
    """Return the proxy's URL, or None to connect directly. Loopback is never reached through a proxy."""
    parts = urlsplit(url)
    proxies = getproxies_environment()
    proxy = proxies.get(parts.scheme)
    if not proxy or parts.hostname == "localhost" or proxy_bypass_environment(parts.netloc, proxies):
        return None
    if _is_in_any(parts.hostname or "", ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_any(host: str, ranges: list[str]) -> bool:
    for cidr in ranges:
        with suppress(ValueError):  # Either may be a name.
            if ip_address(host) in ip_network(cidr.strip(), strict=False):
                return True
    return False
