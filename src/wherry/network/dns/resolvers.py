"""Reads which name servers the machine itself uses."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address


def usable(text: str, own: Collection[str]) -> list[str]:
    """Return the name servers of a resolv.conf, in its order. One of our `own` addresses would make a loop."""
    ours = {ip_address(address) for address in own}
    found = []
    for line in text.splitlines():
        match line.replace(";", "#").partition("#")[0].split():
            case ["nameserver", word, *_]:
                with suppress(ValueError):  # The C library also passes over what is not an address.
                    found.append(ip_address(word))
    return [str(address) for address in dict.fromkeys(found) if address not in ours]
