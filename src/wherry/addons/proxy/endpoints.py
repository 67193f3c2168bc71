"""Picks the endpoints of a Service that may get new requests. Pure."""

from collections.abc import Sequence

from wherry.api.types.discovery import EndpointSlice
from wherry.kinds.addresses import parse_ip


def usable(slices: Sequence[EndpointSlice], port_name: str, families: Sequence[str]) -> list[tuple[str, int]]:
    """Return the ready endpoints or, failing those, the terminating ones that still serve.

    A pod of a dual-stack Service is in the slices of both families, so only the first family that has any counts.
    """
    for family in families:
        ready: set[tuple[str, int]] = set()
        leaving: set[tuple[str, int]] = set()
        for part in (each for each in slices if each.address_type == family):
            for port in (each.port for each in part.ports if each.port and (each.name or "") == port_name):
                for endpoint in part.endpoints or ():
                    state = endpoint.conditions
                    address = parse_ip(endpoint.addresses[0])
                    if address and state.ready is not False:
                        ready.add((str(address), port))
                    elif address and state.terminating and state.serving is not False:
                        leaving.add((str(address), port))
        if ready or leaving:
            return sorted(ready or leaving)
    return []
