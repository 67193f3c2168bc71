"""The `apps` group: workloads that keep running."""

from typing import Any

from wherry.kinds.apps import controllerrevision, daemonset, deployment, replicaset, statefulset
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (
    controllerrevision.KIND,
    daemonset.KIND,
    deployment.KIND,
    replicaset.KIND,
    statefulset.KIND,
)
