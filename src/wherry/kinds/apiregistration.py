"""APIService: says which server answers for one version of an API group."""

from wherry.api import conditions, names
from wherry.api.causes import FieldPath
from wherry.api.types.apiregistration import (
    APIService,
    APIServiceCondition,
    APIServiceSpec,
    APIServiceStatus,
    ServiceReference,
)
from wherry.kinds import addresses, metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column, Kind, RequestContext
from wherry.kinds.rules import Causes, between, indexed, one_of, optional_text, text
from wherry.kinds.status import CALLERS_METADATA, STATUS, keep_status, sole_status_subresource

_SPEC = FieldPath("spec")
_LOCAL = APIServiceCondition(
    type="Available", status="True", reason="Local", message="Local APIServices are always available"
)


def prepare_create(api: APIService, context: RequestContext) -> APIService:
    known = () if api.spec.service else conditions.put((), _LOCAL, context.now)
    return api.replace(status=APIServiceStatus(conditions=known))


def validate(api: APIService) -> Causes:
    spec = api.spec
    yield from metadata.named_exactly(api.metadata, f"{spec.version}.{spec.group}", "the version, then the group")
    if not spec.group and spec.version != "v1":
        yield (_SPEC / "group").required("only v1 may have an empty group")
    yield from optional_text(spec.group, names.dns_subdomain, _SPEC / "group")
    yield from text(spec.version, names.dns_1035_label, _SPEC / "version")
    yield from between(spec.group_priority_minimum, 1, 20000, _SPEC / "groupPriorityMinimum")
    yield from between(spec.version_priority, 1, 1000, _SPEC / "versionPriority")
    if service := spec.service:
        for field, value in (("namespace", service.namespace), ("name", service.name)):
            if not value:
                yield (_SPEC / "service" / field).required()
        yield from addresses.port_number(service.port, _SPEC / "service.port")
    elif spec.ca_bundle:
        yield (_SPEC / "caBundle").invalid("is only for an APIService with a service")
    if spec.insecure_skip_tls_verify and (spec.ca_bundle or not service):
        yield (_SPEC / "insecureSkipTLSVerify").invalid(
            "is only for an APIService with a service and no caBundle", True
        )


def validate_create(api: APIService) -> Causes:
    if prefix := api.metadata.generate_name:
        yield FieldPath("metadata.generateName").invalid(
            "cannot be used: the name is the version, then the group", prefix
        )


def validate_status(api: APIService, _: APIService) -> Causes:
    for condition, at in indexed(api.status.conditions, FieldPath("status.conditions")):
        yield from one_of(condition.status, ("True", "False", "Unknown"), at / "status")


def _service(api: APIService) -> str:
    return f"{service.namespace}/{service.name}" if (service := api.spec.service) else "Local"


def _available(api: APIService) -> str:
    if not (condition := conditions.find(api.status.conditions, "Available")):
        return "Unknown"
    is_explained = condition.status != "True" and condition.reason
    return f"{condition.status} ({condition.reason})" if is_explained else condition.status


KINDS = (
    Kind(
        APIService,
        categories=("api-extensions",),
        default=defaults_for(
            APIService, spec=defaults_for(APIServiceSpec, service=defaults_for(ServiceReference, port=443))
        ),
        prepare_create=prepare_create,
        prepare_update=keep_status,
        name_rule=names.path_segment,
        validate=validate,
        validate_create=validate_create,
        reset_fields=STATUS,
        subresources=(sole_status_subresource(validate_status, kept=CALLERS_METADATA),),
        update_needs_version=True,
        columns=(Column("Service", _service), Column("Available", _available), AGE),
    ),
)
