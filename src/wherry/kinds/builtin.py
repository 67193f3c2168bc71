"""Every kind that a new cluster serves. Each API group's package lists its own, the preferred version first."""

from typing import Any

from wherry.kinds import apps, batch, coordination, core, networking, rbac, reviews, scheduling
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (
    *core.KINDS,
    *apps.KINDS,
    *reviews.KINDS,
    *batch.KINDS,
    *networking.KINDS,
    *rbac.KINDS,
    *scheduling.KINDS,
    *coordination.KINDS,
)
