"""Finds conflicts between the host ports of pods."""

from collections.abc import Iterable
from typing import NamedTuple

from wherry.api.types.core import Pod

_ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


def host_ports(pod: Pod) -> list[HostPort]:
    return [
        HostPort(port.host_port, port.protocol, port.host_ip or _ANY_ADDRESS)
        for container in (*pod.spec.init_containers, *pod.spec.containers)
        for port in container.ports
        if port.host_port
    ]


def first_taken(wanted: list[HostPort], others: Iterable[Pod]) -> HostPort | None:
    for taken in (port for other in others for port in host_ports(other)) if wanted else ():
        for port in wanted:
            if port[:2] == taken[:2] and (
                port.address == taken.address or _ANY_ADDRESS in (port.address, taken.address)
            ):
                return port
    return None
