"""Matches a pod's tolerations against a node's taints."""

from collections.abc import Collection, Iterable

from wherry.api.types.core import Taint, Toleration


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )


def untolerated(
    taints: Iterable[Taint], tolerations: Collection[Toleration], effects: Collection[str] = ("NoSchedule", "NoExecute")
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(tolerates(toleration, taint) for toleration in tolerations)
    ]
