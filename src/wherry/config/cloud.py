"""The `cloud` section of the settings. It stands apart, so that a cluster without one imports no part of a cloud."""

from typing import Annotated, Any

import msgspec

from wherry.api import names
from wherry.api.quantity import Quantity

LOCAL = "local"
EXTERNAL = "external"  # A cloud controller manager that someone else runs.
# It marks the local provider's nodes. No node can give itself a label of this domain, and so have a machine made.
GROUP = "node-restriction.kubernetes.io/wherry-group"
_Count = Annotated[int, msgspec.Meta(ge=0, le=16_384)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=366 * 86_400)]
_SomeSeconds = Annotated[float, msgspec.Meta(gt=0, le=366 * 86_400)]


class GroupSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    max: _Count
    min: _Count = 0
    zone: str = ""
    capacity: dict[str, str | int | float] = {}
    labels: dict[str, str] = {}
    taints: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        from wherry.cloud import marks

        if self.min > self.max:
            raise ValueError("min must not be above max")
        for name, amount in self.capacity.items():
            if problem := names.qualified_name(name):
                raise ValueError(f"the resource {name!r} {problem}")
            if Quantity.parse(str(amount)) < Quantity():
                raise ValueError(f"the capacity of {name} must not be negative")
        for key, value in (*self.labels.items(), (marks.ZONE, self.zone)):
            if problem := names.qualified_name(key) or names.label_value(value):
                raise ValueError(f"the label {key}={value} {problem}")
        for taint in self.taints:
            marks.parse_taint(taint)


class AutoscalerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    gather_seconds: _SomeSeconds = 5
    provision_seconds: _SomeSeconds = 900
    back_off_seconds: _SomeSeconds = 300
    unneeded_seconds: _Seconds = 600
    after_growth_seconds: _Seconds = 600
    drain_seconds: _SomeSeconds = 600
    idle_below: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5


class CloudSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    provider: str = LOCAL
    options: dict[str, Any] = {}
    timeout_seconds: _SomeSeconds = 60
    node_groups: dict[str, GroupSettings] = {}
    autoscaler: AutoscalerSettings = AutoscalerSettings()
    assigns_ranges: bool = False  # To nodes, for their pods.
    has_load_balancers: bool = True

    def __post_init__(self) -> None:
        if self.provider == EXTERNAL and (self.options or self.node_groups):
            raise ValueError("an external provider has its own settings, so it takes neither options nor node-groups")
        if self.provider != EXTERNAL and (self.assigns_ranges or not self.has_load_balancers):
            raise ValueError("assigns-ranges and has-load-balancers are for the provider `external`")
        if self.provider != LOCAL:
            return
        if self.options:
            raise ValueError("the local provider takes no options")
        for name in self.node_groups:
            if problem := names.dns_label(name):
                raise ValueError(f"the name of the node group {name!r} {problem}")
