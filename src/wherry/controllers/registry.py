"""Every built-in controller."""

from collections.abc import Callable

from wherry.client.context import Context
from wherry.controllers.housekeeping.events import EventExpiry
from wherry.controllers.housekeeping.furnishing import DefaultAccounts, RootCertificates
from wherry.controllers.housekeeping.garbage import GarbageCollector
from wherry.controllers.housekeeping.namespace import Namespaces
from wherry.controllers.nodes.conditions import ConditionTaints
from wherry.controllers.security.aggregation import RoleAggregation
from wherry.controllers.security.policies import PolicyTypeChecks
from wherry.controllers.security.quota import Quotas
from wherry.controllers.workloads.autoscaler.controller import Autoscalers
from wherry.controllers.workloads.cronjob import CronJobs
from wherry.controllers.workloads.daemonset.controller import DaemonSets
from wherry.controllers.workloads.deployment.controller import Deployments
from wherry.controllers.workloads.disruption import DisruptionBudgets, StaleDisruptions
from wherry.controllers.workloads.job.controller import Jobs
from wherry.controllers.workloads.job.expiry import JobExpiry
from wherry.controllers.workloads.replicaset import ReplicaSets, ReplicationControllers
from wherry.controllers.workloads.statefulset.controller import StatefulSets

CONTROLLERS = (
    Autoscalers,
    ConditionTaints,
    CronJobs,
    DaemonSets,
    DefaultAccounts,
    Deployments,
    DisruptionBudgets,
    EventExpiry,
    GarbageCollector,
    JobExpiry,
    Jobs,
    Namespaces,
    PolicyTypeChecks,
    Quotas,
    ReplicaSets,
    ReplicationControllers,
    StaleDisruptions,
    StatefulSets,
    RoleAggregation,
)


def start(context_for: Callable[[str], Context], root_certificate: bytes) -> None:
    """Each gets the context that `context_for` gives for its name."""
    for controller in CONTROLLERS:
        controller(context_for(controller.name))
    RootCertificates(context_for(RootCertificates.name), root_certificate)
