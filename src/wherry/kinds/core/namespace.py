"""Namespace: a scope for names, which is emptied before it goes."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import Namespace, NamespaceStatus
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.kind import ALL_VERBS, Column, Kind, RequestContext, Subresource
from wherry.kinds.rules import Causes, text
from wherry.kinds.status import STATUS, keep_status, status_subresource

_NAME_LABEL = "kubernetes.io/metadata.name"
_FINALIZER = "kubernetes"


def default(namespace: Namespace) -> Namespace:
    meta = namespace.metadata
    if meta.name and meta.labels.get(_NAME_LABEL) != meta.name:
        namespace = namespace.with_metadata(labels={**meta.labels, _NAME_LABEL: meta.name})
    return namespace if namespace.status.phase else namespace.replace(status=namespace.status.replace(phase="Active"))


def prepare_create(namespace: Namespace, _: RequestContext) -> Namespace:
    spec = namespace.spec
    if _FINALIZER not in spec.finalizers:
        spec = spec.replace(finalizers=(*spec.finalizers, _FINALIZER))
    return default(namespace.replace(spec=spec, status=NamespaceStatus()))  # A generated name is known only now.


def validate_finalizers(namespace: Namespace, *_: Namespace) -> Causes:
    at = FieldPath("spec.finalizers")
    for finalizer in namespace.spec.finalizers:
        yield from text(finalizer, names.qualified_name, at)
        if metadata.is_bare(finalizer):
            yield at.invalid("must have a domain, as in example.com/name", finalizer)


def validate_status(new: Namespace, _: Namespace) -> Causes:
    wanted, state = ("Terminating", "is") if new.is_terminating else ("Active", "is not")
    if new.status.phase != wanted:
        yield FieldPath("status.Phase").invalid(
            f"must be {wanted}, since the namespace {state} deleted", new.status.phase
        )


KIND = Kind(
    Namespace,
    short_names=("ns",),
    verbs=tuple(verb for verb in ALL_VERBS if verb != "deletecollection"),
    default=default,
    prepare_create=prepare_create,
    prepare_update=lambda new, old, _: new.replace(spec=old.spec, status=old.status),
    name_rule=names.dns_label,
    validate=metadata.strict_finalizers,
    validate_create=validate_finalizers,
    reset_fields=STATUS,
    subresources=(
        status_subresource(validate_status),
        Subresource(
            "finalize", prepare=keep_status, validate=validate_finalizers, reset_fields=STATUS, verbs=("update",)
        ),
    ),
    delete_returns_object=True,
    mark_deleted=lambda namespace: namespace.replace(status=namespace.status.replace(phase="Terminating")),
    is_held=lambda namespace: bool(namespace.spec.finalizers),
    columns=(Column("Status", lambda namespace: namespace.status.phase), AGE),
    fields={"status.phase": lambda namespace: namespace.status.phase},
)
