"""RoleBinding and ClusterRoleBinding: they grant a role to users, groups and service accounts."""

from typing import Any

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.rbac import ClusterRoleBinding, RoleBinding, RoleRef, Subject
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import changed, defaults_for, each
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, one_of, optional_text, required_text

Binding = RoleBinding | ClusterRoleBinding

GROUP = "rbac.authorization.k8s.io"
_GROUP_OF_SUBJECT = {"ServiceAccount": "", "User": GROUP, "Group": GROUP}
_ROLE = FieldPath("roleRef")


def _default_subject(subject: Subject) -> Subject:
    return changed(subject, api_group=subject.api_group or _GROUP_OF_SUBJECT.get(subject.kind, ""))


def validate(binding: Binding) -> Causes:
    role = binding.role_ref
    yield from metadata.strict_finalizers(binding)
    yield from metadata.undotted_prefix(binding.metadata)
    yield from one_of(role.api_group, (GROUP,), _ROLE / "apiGroup")
    yield from one_of(role.kind, ("Role", "ClusterRole") if binding.NAMESPACED else ("ClusterRole",), _ROLE / "kind")
    yield from required_text(role.name, names.path_segment, _ROLE / "name")
    for index, subject in enumerate(binding.subjects):
        at = FieldPath("subjects")[index]
        if not subject.name:
            yield (at / "name").required()
        yield from one_of(subject.kind, _GROUP_OF_SUBJECT, at / "kind")
        yield from one_of(subject.api_group, (_GROUP_OF_SUBJECT.get(subject.kind, subject.api_group),), at / "apiGroup")
        if subject.kind == "ServiceAccount":
            yield from optional_text(subject.name, names.dns_subdomain, at / "name")
            if not binding.NAMESPACED and not subject.namespace:
                yield (at / "namespace").required("say which namespace the service account is in")


def validate_update(new: Binding, old: Binding) -> Causes:
    if new.role_ref != old.role_ref:
        yield _ROLE.invalid("cannot change roleRef: delete the binding and make it anew")


def _subjects(kind: str) -> Column[Any]:
    def cell(binding: Binding) -> str:
        subjects = (subject for subject in binding.subjects if subject.kind == kind)
        return ", ".join(f"{one.namespace}/{one.name}" if kind == "ServiceAccount" else one.name for one in subjects)

    return Column(f"{kind}s", cell, priority=1)


def _kind(of: type[Any]) -> Kind[Any]:
    return Kind(
        of,
        name_rule=names.path_segment,
        default=defaults_for(of, role_ref=defaults_for(RoleRef, api_group=GROUP), subjects=each(_default_subject)),
        validate=validate,
        validate_update=validate_update,
        update_creates=True,
        columns=(
            Column("Role", lambda binding: f"{binding.role_ref.kind}/{binding.role_ref.name}"),
            AGE,
            *map(_subjects, ("User", "Group", "ServiceAccount")),
        ),
    )


KINDS = (_kind(ClusterRoleBinding), _kind(RoleBinding))
