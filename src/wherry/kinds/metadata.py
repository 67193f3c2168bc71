"""The rules for metadata, label selectors and standard conditions, which all kinds share."""

from collections.abc import Iterable, Iterator, Mapping

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.meta import Condition, LabelSelector, LabelSelectorRequirement, ObjectMeta, OwnerReference
from wherry.api.types.objects import Object
from wherry.kinds.as_sent import given_fields
from wherry.kinds.rules import Causes, non_negative, one_of, repeats, required_text, text

METADATA = FieldPath("metadata")
MOST_ANNOTATION_BYTES = 256 * 1024
_condition_reason = names.form(r"[A-Za-z](?:[A-Za-z0-9_,:]*[A-Za-z0-9_])?", 2**31, "one CamelCase word")


@passed_once
def labels(mapping: Mapping[str, str], at: FieldPath) -> Causes:
    for key, value in mapping.items():
        yield from text(key, names.qualified_name, at)
        yield from text(value, names.label_value, at)


@passed_once
def annotations(mapping: Mapping[str, str], at: FieldPath) -> Causes:
    for key in mapping:
        yield from text(key.lower(), names.qualified_name, at)
    if sum(len(key) + len(value.encode()) for key, value in mapping.items()) > MOST_ANNOTATION_BYTES:
        yield at.too_long(MOST_ANNOTATION_BYTES)


def label_selector(selector: LabelSelector | None, at: FieldPath) -> Causes:
    if selector is None:
        return
    yield from labels(selector.match_labels, at / "matchLabels")
    for index, expression in enumerate(selector.match_expressions):
        yield from label_requirement(expression, (at / "matchExpressions")[index])


def label_requirement(requirement: LabelSelectorRequirement, at: FieldPath) -> Causes:
    if requirement.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        yield (at / "operator").invalid("must be In, NotIn, Exists or DoesNotExist", requirement.operator)
    yield from values_fit(requirement.operator, requirement.values, at / "values")
    yield from text(requirement.key, names.qualified_name, at / "key")
    for position, value in enumerate(requirement.values):
        yield from text(value, names.label_value, (at / "values")[position])


def values_fit(operator: str, values: tuple[str, ...], at: FieldPath) -> Causes:
    if operator in ("In", "NotIn") and not values:
        yield at.required(f"{operator} needs at least one value")
    if operator in ("Exists", "DoesNotExist") and values:
        yield at.forbidden(f"{operator} takes no values")


def standard_conditions(conditions: tuple[Condition, ...], at: FieldPath) -> Causes:
    for index, repeated in repeats(condition.type for condition in conditions):
        yield (at[index] / "type").duplicate(repeated)
    for index, condition in enumerate(conditions):
        here = at[index]
        yield from text(condition.type, names.qualified_name, here / "type")
        yield from one_of(condition.status, ("False", "True", "Unknown"), here / "status")
        yield from non_negative(condition.observed_generation, here / "observedGeneration")
        if condition.last_transition_time is None:
            yield (here / "lastTransitionTime").required()
        yield from required_text(condition.reason, _condition_reason, here / "reason")
        for field, value, most in (("reason", condition.reason, 1024), ("message", condition.message, 32768)):
            if len(value.encode()) > most:
                yield (here / field).too_long(most)


def of_template(meta: ObjectMeta, at: FieldPath) -> Causes:
    """Validate the metadata in a claim's template, which may have only labels and annotations."""
    yield from annotations(meta.annotations, at / "annotations")
    yield from labels(meta.labels, at / "labels")
    for field in given_fields(meta):
        if field not in ("labels", "annotations"):
            yield (at / field.replace("uid", "uID")).forbidden("only labels and annotations can be set")


def _owners(owners: Iterable[OwnerReference], at: FieldPath) -> Causes:
    controllers = []
    for owner in owners:
        version = owner.api_version.rpartition("/")[2] if owner.api_version.count("/") < 2 else ""
        for field, value in (("apiVersion", version), ("kind", owner.kind), ("name", owner.name), ("uid", owner.uid)):
            if not value:
                yield (at / field).invalid("must not be empty", value)
        if (owner.api_version, owner.kind) == ("v1", "Event"):
            yield at.invalid("an Event cannot be an owner")
        if owner.controller:
            controllers.append(f"{owner.kind}/{owner.name}")
    if len(controllers) > 1:
        yield at.invalid(f"only one owner can be the controller, not {' and '.join(controllers)}")


def _finalizers(finalizers: tuple[str, ...], at: FieldPath) -> Causes:
    for finalizer in finalizers:
        yield from text(finalizer, names.qualified_name, at)
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield at.invalid("orphan and foregroundDeletion exclude each other")


def name_prefix(meta: ObjectMeta, name_rule: names.Rule, at: FieldPath = METADATA) -> Causes:
    if prefix := meta.generate_name:
        # The suffix is still to come, so the prefix may end with a dash.
        sample = prefix[:-2] + "a" if len(prefix) > 1 and prefix.endswith("-") else prefix
        if problem := name_rule(prefix + "a" if name_rule is names.path_segment else sample):
            yield (at / "generateName").invalid(problem, prefix)


def undotted_prefix(meta: ObjectMeta) -> Causes:
    """Refuse `.` and `..` as `generateName`, which roles and bindings check as if it were a whole name."""
    if meta.generate_name in (".", ".."):
        yield (METADATA / "generateName").invalid("must be more than dots", meta.generate_name)


def named_exactly(meta: ObjectMeta, expected: str, why: str) -> Causes:
    """Check the name of an object whose spec dictates it."""
    for field, value in (("name", meta.name), ("generateName", meta.generate_name)):
        if value and value != expected:
            yield (METADATA / field).invalid(f'must be "{expected}": {why}', value)


def on_create(meta: ObjectMeta, name_rule: names.Rule, at: FieldPath = METADATA) -> Causes:
    yield from name_prefix(meta, name_rule, at)
    if not meta.name:
        yield (at / "name").required("name or generateName is required")
    elif problem := name_rule(meta.name) or names.path_segment(meta.name):
        yield (at / "name").invalid(problem, meta.name)
    if meta.namespace:
        yield from text(meta.namespace, names.dns_label, at / "namespace")
    yield from _changeable(meta, ObjectMeta(), at)


def on_update(meta: ObjectMeta, old: ObjectMeta, at: FieldPath = METADATA) -> Causes:
    if old.deletion_timestamp and (added := [name for name in meta.finalizers if name not in old.finalizers]):
        yield (at / "finalizers").forbidden(f"no new finalizers can be added if the object is being deleted: {added}")
    for field, value, before in (
        ("uid", meta.uid, old.uid),
        ("deletionTimestamp", meta.deletion_timestamp, old.deletion_timestamp),
        ("deletionGracePeriodSeconds", meta.deletion_grace_period_seconds, old.deletion_grace_period_seconds),
    ):
        if value != before:
            yield (at / field).immutable(value)
    yield from _changeable(meta, old, at)


def _changeable(meta: ObjectMeta, old: ObjectMeta, at: FieldPath) -> Causes:
    if meta.generation < 0:
        yield from non_negative(meta.generation, at / "generation")
    if meta.labels != old.labels:
        yield from labels(meta.labels, at / "labels")
    if meta.annotations != old.annotations:
        yield from annotations(meta.annotations, at / "annotations")
    if meta.owner_references != old.owner_references:
        yield from _owners(meta.owner_references, at / "ownerReferences")
    if meta.finalizers != old.finalizers:
        yield from _finalizers(meta.finalizers, at / "finalizers")


def qualified_finalizers(finalizers: Iterable[str], at: FieldPath) -> Causes:
    """Refuse finalizers without a domain, as the core group and its like do. Other kinds only warn."""
    for index, finalizer in enumerate(finalizers):
        if is_bare(finalizer):
            yield at[index].invalid("must have a domain, as in example.com/name", finalizer)


def strict_finalizers(obj: Object) -> Causes:
    return qualified_finalizers(obj.metadata.finalizers, METADATA / "finalizers")


def is_bare(finalizer: str) -> bool:
    return "/" not in finalizer and finalizer not in ("kubernetes", "orphan", "foregroundDeletion")


def finalizer_warnings(meta: ObjectMeta, old: ObjectMeta | None) -> Iterator[str]:
    for finalizer in meta.finalizers:
        if is_bare(finalizer) and not (old and finalizer in old.finalizers):
            yield f'metadata.finalizers: "{finalizer}": prefer a domain-qualified name, such as example.com/{finalizer}'


def marked_default(classes: Iterable[Object], *marks: str) -> str | None:
    """Return the name of the class that is annotated as default. Of several the newest counts, then the first."""
    marked = [each.metadata for each in classes if any(each.metadata.annotations.get(key) == "true" for key in marks)]
    marked.sort(key=lambda meta: meta.name)
    return max(marked, key=lambda meta: str(meta.creation_timestamp)).name if marked else None
