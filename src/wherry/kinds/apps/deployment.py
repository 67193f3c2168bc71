"""Deployment: a number of like pods, and how to replace them when their template changes."""

from wherry.api.types.apps import Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment
from wherry.kinds import workloads
from wherry.kinds.columns import AGE
from wherry.kinds.kind import Column, Kind, Occasion, Part
from wherry.kinds.podspec import defaults
from wherry.kinds.shaping import changed, shape
from wherry.kinds.status import SPEC, STATUS

_default_pace = shape(RollingUpdateDeployment, max_unavailable="25%", max_surge="25%")


def _default_strategy(strategy: DeploymentStrategy) -> DeploymentStrategy:
    if strategy.type not in ("", "RollingUpdate"):
        return strategy
    pace = _default_pace(strategy.rolling_update or RollingUpdateDeployment())
    return changed(strategy, type="RollingUpdate", rolling_update=pace)


_default_spec = shape(
    DeploymentSpec,
    replicas=1,
    revision_history_limit=10,
    progress_deadline_seconds=600,
    strategy=_default_strategy,
    template=defaults.template,
)


def prepare_status(new: Deployment, old: Deployment, _: Occasion) -> Deployment:
    status = changed(new.status, terminating_replicas=None)
    return new.replace(spec=old.spec, status=status).with_metadata(labels=old.metadata.labels)


KIND = Kind(
    Deployment,
    short_names=("deploy",),
    categories=("all",),
    default=shape(Deployment, spec=_default_spec),
    prepare_create=workloads.prepare_create,
    prepare_update=workloads.prepare_update,
    # Annotations count, because they are copied to the ReplicaSets.
    generation=lambda deployment: (deployment.spec, deployment.metadata.annotations),
    unowned=STATUS,
    parts=(Part("status", prepare=prepare_status, unowned=(*SPEC, ("metadata", "labels"))),),
    scaling=workloads.scaling(),
    columns=(
        workloads.READY,
        Column("Up-to-date", lambda deployment: deployment.status.updated_replicas),
        Column("Available", lambda deployment: deployment.status.available_replicas),
        AGE,
        *workloads.container_columns(),
        workloads.SELECTOR,
    ),
)
