"""Every built-in controller."""

from collections.abc import Callable

from wherry.client.context import Context
from wherry.controllers.housekeeping.events import EventExpiry
from wherry.controllers.housekeeping.furnishing import DefaultAccounts, RootCertificates
from wherry.controllers.housekeeping.garbage import GarbageCollector
from wherry.controllers.housekeeping.namespace import Namespaces
from wherry.controllers.nodes.conditions import ConditionTaints
from wherry.controllers.workloads.deployment.controller import Deployments
from wherry.controllers.workloads.replicaset import ReplicaSets, ReplicationControllers

CONTROLLERS = (
    ConditionTaints,
    DefaultAccounts,
    Deployments,
    EventExpiry,
    GarbageCollector,
    Namespaces,
    ReplicaSets,
    ReplicationControllers,
)


def start(context_for: Callable[[str], Context], root_certificate: bytes) -> None:
    """Each gets the context that `context_for` gives for its name."""
    for controller in CONTROLLERS:
        controller(context_for(controller.name))
    RootCertificates(context_for(RootCertificates.name), root_certificate)
