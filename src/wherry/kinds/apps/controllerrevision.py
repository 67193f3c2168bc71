"""ControllerRevision: one past state of a StatefulSet's or a DaemonSet's template."""

from wherry.api.causes import FieldPath
from wherry.api.types.apps import ControllerRevision
from wherry.kinds import metadata
from wherry.kinds.columns import AGE, NONE
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, non_negative, unchanged
from wherry.kinds.spelling import of_raw_json

_DATA = FieldPath("data")


def validate(revision: ControllerRevision) -> Causes:
    yield from metadata.strict_finalizers(revision)
    yield from non_negative(revision.revision, FieldPath("revision"))


def validate_create(revision: ControllerRevision) -> Causes:
    if revision.data is None or not revision.data.encoded.startswith(b"{"):
        yield _DATA.required("must be a JSON object")


def _controller(revision: ControllerRevision) -> str:
    if not (owner := revision.controlled_by):
        return NONE
    group = owner.api_version.rpartition("/")[0]
    group_kind = f"{owner.kind}.{group}" if group else owner.kind
    return f"{group_kind.lower()}/{owner.name}"


KIND = Kind(
    ControllerRevision,
    has_raw_json=True,
    spelling=of_raw_json,
    validate=validate,
    validate_create=validate_create,
    validate_update=lambda new, old: unchanged(new.data, old.data, _DATA),
    columns=(Column("Controller", _controller), Column("Revision", lambda revision: revision.revision), AGE),
)
