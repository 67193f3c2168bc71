"""Server-side apply: merge a manager's intent into the live object, and drop what it no longer wants."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set

import msgspec

from wherry.api.causes import Cause
from wherry.api.errors import ApiError
from wherry.api.ownership import paths
from wherry.api.ownership.compare import compare, elements, is_divisible
from wherry.api.ownership.managers import Ledger, Manager, ownable
from wherry.api.ownership.paths import Paths, Steps, Unfit, step_to
from wherry.api.schema import ANY, Schema
from wherry.api.types.meta import StatusDetails
from wherry.api.values import Json, Time
from wherry.frozen import Frozen

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NUMBER, _TEXT = (int, float), (str,)
_PYTHON_TYPES: Mapping[str, tuple[type, ...]] = {
    "object": (dict,), "list": (list,), "bool": (bool,), "string": _TEXT, "bytes": _TEXT,
    "int32": _NUMBER, "int64": _NUMBER, "double": _NUMBER,
}  # fmt: skip


class Intent(Frozen):
    manager: Manager
    configuration: dict[str, Json]
    force: bool = False


def apply(
    live: Json, intent: Intent, ledger: Ledger, schema: Schema, unowned: Iterable[Steps], time: Time | None
) -> Json:
    """The merged object. The ledger is changed in place. Raises a 409 for fields that others own, or Unfit."""
    manager = intent.manager
    wanted = ownable(fields_of(intent.configuration, schema), unowned)
    before = ledger.shares.get(manager.identity)
    merged = _merge(live, intent.configuration, schema)
    if before:
        others = (share.fields for share in ledger.shares.values() if share is not before)
        merged = _Pruning(before.fields, wanted.union(*others)).prune(merged, schema, ())

    change = compare(live, merged, schema)
    changed = ownable(change.added | change.modified, unowned)
    conflicts = [
        (share.manager, steps)
        for share in ledger.shares.values()
        if share is not before
        for steps in sorted(share.fields & changed)
    ]
    if conflicts and not intent.force:
        inherited = _applied_client_side(live, schema) if manager.name == "kubectl" else frozenset()
        if conflicts := [conflict for conflict in conflicts if conflict[1] not in inherited]:
            raise _conflict(conflicts)
    ledger.release(changed | ownable(change.removed, unowned), but=manager)
    ledger.put(manager, wanted, time if merged != live else before.time if before else None)
    return _note_last_applied(merged, intent.configuration) if manager.name == "kubectl" else merged


def fields_of(value: Json, schema: Schema, at: Steps = (), *, strict: bool = True) -> Iterator[Steps]:
    """The fields that a configuration speaks of."""
    if strict and value is not None and type(value) not in _PYTHON_TYPES.get(schema.type, (type(value),)):
        raise Unfit(f"{paths.show(at)}: expected {schema.type}, got {type(value).__name__}")
    if not is_divisible(value, schema):
        if strict and schema.atomic and isinstance(value, dict | list):
            _check_inside(value, schema, at)
        yield at
    elif isinstance(value, list):
        for step, items in elements(value, schema).items():
            if strict and len(items) > 1:
                raise Unfit(f"{paths.show(at)}: duplicate entries for key {paths.show((step,))}")
            yield (*at, step)
            yield from fields_of(items[0], schema.items or ANY, (*at, step), strict=strict)
    else:
        for key, child in value.items():
            here = (*at, f"f:{key}")
            if child == {} or key not in schema.fields:
                yield here
            yield from fields_of(
                child, _declared(schema, key, here) if strict else schema.child(key) or ANY, here, strict=strict
            )


def _declared(schema: Schema, key: str, at: Steps) -> Schema:
    child = schema.child(key) if schema.type == "object" else ANY
    if child is None:
        raise Unfit(f"{paths.show(at)}: field not declared in schema")
    return child


def _check_inside(value: Json, schema: Schema, at: Steps) -> None:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        here = (*at, f"f:{key}" if isinstance(key, str) else f"i:{key}")
        deque(fields_of(child, _declared(schema, key, here) if isinstance(key, str) else schema.items or ANY, here), 0)


def _merge(live: Json, wanted: Json, schema: Schema) -> Json:
    if not (live and is_divisible(live, schema)):
        return wanted
    if wanted is None:
        return live
    if type(wanted) is not type(live):
        return wanted
    if isinstance(live, list):
        return _merge_lists(live, wanted, schema)
    return live | {key: _merge(live.get(key), child, schema.child(key) or ANY) for key, child in wanted.items()}


def _merge_lists(live: list[Json], wanted: list[Json], schema: Schema) -> list[Json]:
    """The wanted elements come in their order; each other one stays behind the shared element that it followed."""
    present = elements(live, schema)
    pending = deque((step_to(item, schema), item) for item in wanted)
    wanted_steps = {step for step, _ in pending}
    shared = deque(step for step, _ in pending if step in present)
    merged = []

    def take_wanted() -> str:
        step, item = pending.popleft()
        before = present.get(step, ())
        merged.append(_merge(before[0], item, schema.items or ANY) if len(before) == 1 else item)
        return step

    for item in live:
        step = step_to(item, schema)
        if step not in wanted_steps:
            merged.append(item)
        elif shared and step == shared[0]:
            shared.popleft()
            while take_wanted() != step:
                pass
    while pending:
        take_wanted()
    return merged


class _Pruning:
    """Removes what the manager applied last time and nobody wants now."""

    def __init__(self, last: Paths, owned: Paths) -> None:
        self.last, self.above_last = last, paths.ancestors(last)
        self.owned, self.above_owned = owned, paths.ancestors(owned)

    def is_abandoned(self, at: Steps, *, is_declared: bool) -> bool:
        # A declared field that only holds others belongs to whoever owns something in it.
        def holds(fields: Set[Steps], above: Set[Steps]) -> bool:
            return at in fields or (is_declared and at in above)

        return holds(self.last, self.above_last) and not holds(self.owned, self.above_owned) and at != ("f:metadata",)

    def prune(self, value: Json, schema: Schema, at: Steps) -> Json:
        if (at and at not in self.above_last) or not is_divisible(value, schema):
            return value
        if isinstance(value, list):
            return [
                self.prune(item, schema.items or ANY, here)
                for item in value
                if not self.is_abandoned(here := (*at, step_to(item, schema)), is_declared=False)
            ]
        return {
            key: self.prune(child, schema.child(key) or ANY, here)
            for key, child in value.items()
            if not self.is_abandoned(here := (*at, f"f:{key}"), is_declared=key in schema.fields)
        }


def _conflict(conflicts: list[tuple[Manager, Steps]]) -> ApiError:
    causes = tuple(
        Cause(reason="FieldManagerConflict", message=f"conflict with {manager}", field=paths.show(steps))
        for manager, steps in conflicts
    )
    listed = "\n".join(f"{cause.message}: {cause.field}" for cause in causes)
    message = f"Apply failed with {len(causes)} conflict{'s' * (len(causes) > 1)}: {listed}"
    return ApiError(409, message, details=StatusDetails(causes=causes))


def _annotations(obj: Json) -> dict[str, Json]:
    return dict(obj.get("metadata", {}).get("annotations") or {})


def _with_annotations(obj: Json, annotations: dict[str, Json]) -> Json:
    return obj | {"metadata": obj.get("metadata", {}) | {"annotations": annotations}}


def _applied_client_side(live: Json, schema: Schema) -> Paths:
    """The fields that `kubectl apply` set without the server's help, and that nobody has changed since."""
    try:
        last = msgspec.json.decode(_annotations(live).get(LAST_APPLIED, ""), type=dict)
        since = compare(last, live, schema)
        return frozenset(fields_of(last, schema, strict=False)) - since.modified - since.removed
    except (msgspec.DecodeError, Unfit, RecursionError):
        return frozenset()


def _note_last_applied(merged: Json, configuration: Json) -> Json:
    """Keep the annotation true, so that a user can go back to client-side apply."""
    if not _annotations(merged).get(LAST_APPLIED):
        return merged
    if LAST_APPLIED in (annotations := _annotations(configuration)):
        del annotations[LAST_APPLIED]
        configuration = _with_annotations(configuration, annotations)
    text = msgspec.json.encode(configuration, order="sorted").decode() + "\n"
    return _with_annotations(merged, _annotations(merged) | {LAST_APPLIED: text})
