"""Kubernetes in Python. These names are the whole public API, and each loads when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wherry.api.errors import ApiError
    from wherry.cluster.async_cluster import AsyncCluster
    from wherry.cluster.cluster import Cluster
    from wherry.cluster.containers import ExecResult
    from wherry.cluster.operator import Operator
    from wherry.cluster.snapshots import Snapshot
    from wherry.exploration.explore import explore
    from wherry.exploration.report import Failure, Report
    from wherry.extensions.simulation.containers import AsyncContainer, AsyncExecProcess, Container, ExecProcess
    from wherry.whatif.answer import Answer
    from wherry.whatif.findings import Finding

__all__ = [
    "Answer",
    "ApiError",
    "AsyncCluster",
    "AsyncContainer",
    "AsyncExecProcess",
    "Cluster",
    "Container",
    "ExecProcess",
    "ExecResult",
    "Failure",
    "Finding",
    "Operator",
    "Report",
    "Snapshot",
    "explore",
]

_HOMES = {
    "Answer": "whatif.answer",
    "ApiError": "api.errors",
    "AsyncCluster": "cluster.async_cluster",
    "AsyncContainer": "extensions.simulation.containers",
    "AsyncExecProcess": "extensions.simulation.containers",
    "Cluster": "cluster.cluster",
    "Container": "extensions.simulation.containers",
    "ExecProcess": "extensions.simulation.containers",
    "ExecResult": "cluster.containers",
    "Failure": "exploration.report",
    "Finding": "whatif.findings",
    "Operator": "cluster.operator",
    "Report": "exploration.report",
    "Snapshot": "cluster.snapshots",
    "explore": "exploration.explore",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wherry' has no attribute {name!r}")
    return getattr(import_module(f"wherry.{_HOMES[name]}"), name)
