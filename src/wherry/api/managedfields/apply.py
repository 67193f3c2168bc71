"""Server-side apply: merges a manager's configuration into the live object, and prunes what it no longer applies."""

from collections import deque
from collections.abc import Mapping
from operator import is_

import msgspec

from wherry.api.causes import Cause
from wherry.api.codecs.json import with_whole_numbers
from wherry.api.errors import ApiError
from wherry.api.managedfields import fieldpath
from wherry.api.managedfields.compare import compare, elements, is_divisible, is_same
from wherry.api.managedfields.fieldpath import ElementPath, FieldSet, SchemaMismatch, step_to
from wherry.api.managedfields.fields import check, fields_of, with_declared_parents, without
from wherry.api.managedfields.managers import ManagedFields, Manager, VersionedSet, ownable
from wherry.api.managedfields.versions import Versions, changes
from wherry.api.schema import ANY, Schema
from wherry.api.types.meta import StatusDetails
from wherry.api.values import Json, Time
from wherry.frozen import Frozen

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_MOST_ANNOTATION_BYTES = 256 * 1024


class ApplyRequest(Frozen):
    manager: Manager
    configuration: dict[str, Json]
    force: bool = False


async def apply(
    live: Json, request: ApplyRequest, managed_fields: ManagedFields, versions: Versions, time: Time | None
) -> Json:
    """Return the merged object, and update `managed_fields` in place. Raises a 409, or SchemaMismatch.

    The configuration must have passed `check`.
    """
    manager, version = request.manager, request.manager.api_version
    schema = versions.schema(version)
    wanted = fieldpath.outside(fields_of(request.configuration, schema), versions.reset_fields(version))
    before = managed_fields.by_manager.pop(manager.identity, None)
    merged = merge(live, request.configuration, schema)
    if before:
        merged = await _pruned(merged, before, VersionedSet(manager, wanted, time), managed_fields, versions)

    changed = await changes(live, merged, version, managed_fields, versions)
    conflicts = [
        (each.manager, steps)
        for each in managed_fields.by_manager.values()
        for steps in sorted(each.fields & changed[each.manager.api_version].written)
    ]
    if conflicts and not request.force:
        inherited = _applied_client_side(live, schema) if manager.name == "kubectl" else frozenset()
        conflicts = [(owner, path) for owner, path in conflicts if path not in inherited]
        if conflicts:
            raise _conflict(conflicts)
    managed_fields.release(changed)
    if is_same(merged, live):
        time = before.time if before else None
    managed_fields.put(manager, ownable(wanted, ()), time)
    return merged


def merge(live: Json, wanted: Json, schema: Schema) -> Json:
    """Lay a configuration over a value, part by part as far as the schema lets parts have owners.

    A part that does not change is shared with `live`, which spares all later steps a look at it.
    """
    if not (live and is_divisible(live, schema)):
        return live if is_same(live, wanted) else wanted
    if wanted is None:
        return live
    if type(wanted) is not type(live):
        return wanted
    if isinstance(live, list):
        merged = _merge_lists(live, wanted, schema)
        return live if len(merged) == len(live) and all(map(is_, merged, live)) else merged
    changed = {}
    for key, child in wanted.items():
        before = live.get(key)
        if type(child) is str and child == before:
            continue
        after = merge(before, child, schema.child(key) or ANY)
        if after is not before or key not in live:
            changed[key] = after
    return live | changed if changed else live


def _merge_lists(live: list[Json], wanted: list[Json], schema: Schema) -> list[Json]:
    """Merge two lists in the applied order. Each other element stays behind the shared one that it followed."""
    present = elements(live, schema)
    pending = deque((step_to(item, schema), item) for item in wanted)
    wanted_steps = {step for step, _ in pending}
    shared = deque(step for step, _ in pending if step in present)
    merged = []

    def take_wanted() -> str:
        step, item = pending.popleft()
        before = present.get(step, ())
        merged.append(merge(before[0], item, schema.items or ANY) if len(before) == 1 else item)
        return step

    for item in live:
        step = step_to(item, schema)
        if step not in wanted_steps:
            merged.append(item)
        elif shared and step == shared[0]:
            shared.popleft()
            while take_wanted() != step:
                pass
        elif pending and not shared:  # A duplicate of a merged element gives its place to a new one.
            take_wanted()
    while pending:
        take_wanted()
    return merged


async def _pruned(
    merged: Json, before: VersionedSet, now: VersionedSet, others: ManagedFields, versions: Versions
) -> Json:
    """Remove the fields that the manager applied last time and that nobody owns now."""
    target, last_version = now.manager.api_version, before.manager.api_version
    owned: dict[str, FieldSet] = {}
    for each in (now, *others.by_manager.values()):
        version = each.manager.api_version
        owned[version] = owned.get(version, frozenset()) | each.fields
    if owned.keys() == {last_version}:
        at_stake = (before.fields - now.fields) | _bare_elements(now.fields)
        return _pruned_in_one_version(merged, before.fields, owned[target], at_stake, versions.schema(target))

    def present(value: Json, version: str) -> set[ElementPath]:
        return _present(value, versions.schema(version))

    converted = await versions.convert(merged, target, last_version)
    last_applied = with_declared_parents(before.fields, versions.schema(last_version))
    # Start with none of it, and put back what is owned, in one version after another.
    whole = converted
    kept = without(converted, last_applied, versions.schema(last_version))
    current = last_version
    for version in sorted(owned, key=lambda version: (version != last_version, version)):
        schema = versions.schema(version)
        whole = await versions.convert(whole, current, version)
        kept = await versions.convert(kept, current, version)
        unwanted = present(whole, version) - present(kept, version) - with_declared_parents(owned[version], schema)
        kept = without(whole, unwanted, schema)
        current = version
    # What the manager never applied, such as a default, goes only together with a field that holds it.
    kept = await versions.convert(kept, current, last_version)
    lost = present(converted, last_version) - present(kept, last_version)
    pruned = without(converted, lost & last_applied, versions.schema(last_version))
    return await versions.convert(pruned, last_version, target)


def _pruned_in_one_version(merged: Json, last: FieldSet, owned: FieldSet, at_stake: FieldSet, schema: Schema) -> Json:
    """Prune as `_pruned` does, but look only at the top-level fields in which something is at stake."""
    # An empty keyed list or set is no field, so even its owner does not keep the map around it.
    if not at_stake and b"[]" not in msgspec.json.encode(merged):
        return merged
    # A field that was applied empty goes too, if all that it holds now has no owner.
    filled = (last - fieldpath.ancestors(last)) & fieldpath.ancestors(fields_of(merged, schema))
    tops = {path[:1] for path in at_stake | filled}

    def within(fields: FieldSet) -> set[ElementPath]:
        return with_declared_parents((path for path in fields if path[:1] in tops), schema)

    part = {key: value for key, value in merged.items() if (f"f:{key}",) in tops}
    last_applied = within(last)
    present = _present(part, schema)
    unwanted = present - _present(without(part, last_applied, schema), schema) - within(owned)
    lost = present - _present(without(part, unwanted, schema), schema)
    others = {key: value for key, value in merged.items() if key not in part}
    return others | without(part, lost & last_applied, schema)


def _present(value: Json, schema: Schema) -> set[ElementPath]:
    return with_declared_parents(fields_of(value, schema), schema)


def _bare_elements(fields: FieldSet) -> set[ElementPath]:
    """Return the elements that are owned without any of their fields. Each goes with its defaulted fields."""
    keyed = {path for path in fields if path and path[-1].startswith("k:")}
    return keyed - {path[:-1] for path in fields}


def _conflict(conflicts: list[tuple[Manager, ElementPath]]) -> ApiError:
    causes = tuple(
        Cause(reason="FieldManagerConflict", message=f"conflict with {manager}", field=fieldpath.show(steps))
        for manager, steps in conflicts
    )
    listed = "\n".join(f"{cause.message}: {cause.field}" for cause in causes)
    noun = "conflicts" if len(causes) > 1 else "conflict"
    message = f"Apply failed with {len(causes)} {noun}: {listed}"
    return ApiError(409, message, details=StatusDetails(causes=causes))


def _annotations(obj: Json) -> dict[str, Json]:
    return dict((obj.get("metadata") or {}).get("annotations") or {})


def _applied_client_side(live: Json, schema: Schema) -> FieldSet:
    """Return the fields that a client-side `kubectl apply` set, and that nobody has changed since."""
    try:
        last = with_whole_numbers(msgspec.json.decode(_annotations(live).get(LAST_APPLIED, ""), type=dict))
        live = with_whole_numbers(live)
        if last.get("apiVersion") != live.get("apiVersion"):
            return frozenset()
        check(last, schema)
        check(live, schema)
        since = compare(last, live, schema)
        return frozenset(fields_of(last, schema)) - since.modified - since.removed
    except (msgspec.DecodeError, SchemaMismatch, RecursionError):
        return frozenset()


def with_last_applied(present: Mapping[str, str], configuration: Json) -> Mapping[str, str]:
    """Update the last-applied annotation, so that a user can go back to client-side apply."""
    if not present.get(LAST_APPLIED):
        return present
    metadata = dict(configuration.get("metadata") or {})
    if (annotations := metadata.pop("annotations", None)) is not None:
        metadata["annotations"] = {key: value or "" for key, value in annotations.items() if key != LAST_APPLIED}
    configuration = configuration | {"metadata": metadata}
    noted = {**present, LAST_APPLIED: fieldpath.spell(configuration) + "\n"}
    if sum(len(key) + len(value.encode()) for key, value in noted.items()) > _MOST_ANNOTATION_BYTES:
        del noted[LAST_APPLIED]
    return noted
