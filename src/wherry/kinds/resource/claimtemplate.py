"""ResourceClaimTemplate: the pattern from which each pod gets a ResourceClaim of its own."""

from wherry.api.causes import FieldPath
from wherry.api.types.resource import ResourceClaimTemplate, ResourceClaimTemplateSpec
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Kind
from wherry.kinds.resource import requests
from wherry.kinds.rules import Causes, unchanged
from wherry.kinds.spelling import of_raw_json

_SPEC = FieldPath("spec")


def validate(template: ResourceClaimTemplate) -> Causes:
    yield from metadata.strict_finalizers(template)
    yield from metadata.of_template(template.spec.metadata, _SPEC / "metadata")
    yield from requests.validate(template.spec.spec, _SPEC / "spec")


KIND = Kind(
    ResourceClaimTemplate,
    has_raw_json=True,
    spelling=of_raw_json,
    default=defaults_for(ResourceClaimTemplate, spec=defaults_for(ResourceClaimTemplateSpec, spec=requests.default)),
    validate=validate,
    validate_update=lambda new, old: unchanged(new.spec, old.spec, _SPEC),
    delete_returns_object=True,
    columns=(AGE,),
)
