"""ReplicaSet: a number of like pods."""

from wherry.api.types.apps import ReplicaSet, ReplicaSetSpec
from wherry.kinds import workloads
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import changed, defaults_for
from wherry.kinds.kind import Kind, RequestContext, Subresource
from wherry.kinds.podspec import defaults
from wherry.kinds.status import SPEC, STATUS, spec_of


def prepare_status(new: ReplicaSet, old: ReplicaSet, _: RequestContext) -> ReplicaSet:
    return new.replace(spec=old.spec, status=changed(new.status, terminating_replicas=None))


KIND = Kind(
    ReplicaSet,
    short_names=("rs",),
    categories=("all",),
    default=defaults_for(ReplicaSet, spec=defaults_for(ReplicaSetSpec, replicas=1, template=defaults.template)),
    prepare_create=workloads.prepare_create,
    prepare_update=workloads.prepare_update,
    generation=spec_of,
    update_checks_prefix=False,
    validate=workloads.replicated,
    validate_update=workloads.same_selector,
    warn=workloads.name_and_template_warnings,
    reset_fields=STATUS,
    subresources=(Subresource("status", prepare=prepare_status, validate=workloads.replica_counts, reset_fields=SPEC),),
    scaling=workloads.scaling(),
    columns=(*workloads.REPLICA_COUNTS, AGE, *workloads.container_columns(), workloads.SELECTOR),
)
