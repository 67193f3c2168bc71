"""The `apps` group: workloads that keep running."""

from typing import Any

from wherry.kinds.apps import deployment, replicaset
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (deployment.KIND, replicaset.KIND)
