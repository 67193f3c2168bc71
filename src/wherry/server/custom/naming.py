"""Decides which names of a CustomResourceDefinition are accepted, and sets its conditions."""

from collections.abc import Iterable
from datetime import datetime

from wherry.api import conditions
from wherry.api.types.apiextensions import (
    CustomResourceDefinition,
    CustomResourceDefinitionCondition,
    CustomResourceDefinitionNames,
)
from wherry.kinds.custom.definition_rules import APPROVAL, bundle_problem, is_protected


def saying(
    definition: CustomResourceDefinition, now: datetime, type: str, holds: bool, reason: str, message: str
) -> CustomResourceDefinition:
    condition = CustomResourceDefinitionCondition(type=type, status=str(holds), reason=reason, message=message)
    status = definition.status
    return definition.replace(status=status.replace(conditions=conditions.put(status.conditions, condition, now)))


def named(
    definition: CustomResourceDefinition, taken: Iterable[CustomResourceDefinitionNames], now: datetime
) -> CustomResourceDefinition:
    """Accept the names that no other resource of the group has `taken`. A refused name leaves the earlier one."""
    taken = list(taken)
    resources = {name for each in taken for name in (each.plural, each.singular, *each.short_names)}
    kinds = {name for each in taken for name in (each.kind, each.list_kind)}
    wanted = definition.spec.names
    accepted, conflict = definition.status.accepted_names.replace(categories=wanted.categories), None
    for attribute, word, names, in_use in (
        ("plural", "Plural", [wanted.plural], resources),
        ("singular", "Singular", [wanted.singular], resources),
        ("short_names", "ShortNames", wanted.short_names, resources),
        ("kind", "Kind", [wanted.kind], kinds),
        ("list_kind", "ListKind", [wanted.list_kind], kinds),
    ):
        clashes = [name for name in names if name in in_use]
        if clashes and getattr(accepted, attribute) != getattr(wanted, attribute):
            conflict = f"{word}Conflict", f'"{clashes[0]}" is already in use'
        else:
            accepted = accepted.replace(**{attribute: getattr(wanted, attribute)})
    definition = definition.replace(status=definition.status.replace(accepted_names=accepted))
    definition = saying(
        definition, now, "NamesAccepted", not conflict, *conflict or ("NoConflicts", "no conflicts found")
    )
    if not conflict and not is_established(definition) and bundle_problem(definition):
        why = "the caBundle of its conversion webhook holds no certificate"
        definition = saying(definition, now, "Established", False, "InvalidCABundle", why)
    elif not conflict:
        definition = saying(
            definition, now, "Established", True, "InitialNamesAccepted", "the initial names have been accepted"
        )
    elif not is_established(definition):
        definition = saying(definition, now, "Established", False, "NotAccepted", "not all names are accepted")
    if not is_protected(definition.spec.group):
        return definition
    approval = definition.metadata.annotations.get(APPROVAL, "")
    is_approved = not approval.startswith("unapproved")
    reason = "ApprovedAnnotation" if is_approved else "UnapprovedAnnotation"
    return saying(
        definition,
        now,
        "KubernetesAPIApprovalPolicyConformant",
        is_approved,
        reason,
        f"its annotation says: {approval}",
    )


def is_established(definition: CustomResourceDefinition) -> bool:
    return conditions.is_true(definition.status.conditions, "Established")
