"""PriorityClass: a name for how much a pod matters when room is short."""

from wherry.api.causes import FieldPath
from wherry.api.types.scheduling import PriorityClass
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, required_choice, unchanged

HIGHEST_FOR_USERS = 1_000_000_000
SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def validate_create(priority: PriorityClass) -> Causes:
    name = priority.metadata.name
    if name.startswith("system-"):
        if priority.global_default or SYSTEM_CLASSES.get(name) != priority.value:
            yield FieldPath("metadata.name").forbidden(
                "names that start with system- are kept for the built-in classes"
            )
    elif priority.value > HIGHEST_FOR_USERS:
        yield FieldPath("value").forbidden(f"a class of your own may have at most {HIGHEST_FOR_USERS}")
    yield from required_choice(
        priority.preemption_policy, ("PreemptLowerPriority", "Never"), FieldPath("preemptionPolicy")
    )


def validate_update(new: PriorityClass, old: PriorityClass) -> Causes:
    if new.value != old.value:
        yield FieldPath("value").forbidden("may not be changed in an update: make a new class")
    yield from unchanged(new.preemption_policy, old.preemption_policy, FieldPath("preemptionPolicy"))


KINDS = (
    Kind(
        PriorityClass,
        short_names=("pc",),
        default=defaults_for(PriorityClass, preemption_policy="PreemptLowerPriority"),
        generation=lambda priority: priority.value,
        update_checks_prefix=False,
        validate=metadata.strict_finalizers,
        validate_create=validate_create,
        validate_update=validate_update,
        permanent=tuple(SYSTEM_CLASSES),
        columns=(
            Column("Value", lambda priority: priority.value, "integer"),
            Column("Global-Default", lambda priority: priority.global_default, "boolean"),
            AGE,
            Column("PreemptionPolicy", lambda priority: priority.preemption_policy),
        ),
    ),
)
