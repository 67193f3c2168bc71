"""Walks the three lists of containers in a pod."""

from collections.abc import Iterator

from wherry.api.causes import FieldPath
from wherry.api.types.core import Container, EphemeralContainer, PodSpec

AnyContainer = Container | EphemeralContainer


def all_containers(spec: PodSpec) -> tuple[AnyContainer, ...]:
    return *spec.init_containers, *spec.containers, *spec.ephemeral_containers


def located(spec: PodSpec, at: FieldPath) -> Iterator[tuple[AnyContainer, FieldPath]]:
    for field, containers in (
        ("initContainers", spec.init_containers),
        ("containers", spec.containers),
        ("ephemeralContainers", spec.ephemeral_containers),
    ):
        for index in range(len(containers)):
            yield containers[index], (at / field)[index]
