"""Every built-in controller."""

from collections.abc import Callable, Collection
from datetime import timedelta
from ipaddress import IPv4Network
from typing import Any

from wherry.client.context import Context
from wherry.controllers.housekeeping.events import EventExpiry
from wherry.controllers.housekeeping.furnishing import DefaultAccounts, RootCertificates
from wherry.controllers.housekeeping.garbage import GarbageCollector
from wherry.controllers.housekeeping.namespace import Namespaces
from wherry.controllers.housekeeping.pods import PodCollector
from wherry.controllers.nodes.conditions import ConditionTaints
from wherry.controllers.nodes.eviction import TaintEviction
from wherry.controllers.nodes.lifecycle import NodeLifecycle
from wherry.controllers.nodes.ranges import PodRanges
from wherry.controllers.security.aggregation import RoleAggregation
from wherry.controllers.security.bootstrap import BootstrapSigner, TokenCleaner
from wherry.controllers.security.certificates import SigningRequests
from wherry.controllers.security.policies import PolicyTypeChecks
from wherry.controllers.security.quota import Quotas
from wherry.controllers.security.tokens import TokenSecrets
from wherry.controllers.services.endpoints import ServiceEndpoints
from wherry.controllers.services.mirroring import Mirroring
from wherry.controllers.services.ranges import ServiceRanges
from wherry.controllers.services.slices import EndpointSlices
from wherry.controllers.storage.attaching import Attacher
from wherry.controllers.storage.binding import Binder
from wherry.controllers.storage.devices import ClaimRelease, ClaimTemplates
from wherry.controllers.storage.ephemeral import EphemeralVolumes
from wherry.controllers.storage.protection import AttributesClassProtection, ClaimProtection, VolumeProtection
from wherry.controllers.storage.reclaiming import Reclaimer
from wherry.controllers.workloads.autoscaler.controller import Autoscalers
from wherry.controllers.workloads.cronjob import CronJobs
from wherry.controllers.workloads.daemonset.controller import DaemonSets
from wherry.controllers.workloads.deployment.controller import Deployments
from wherry.controllers.workloads.disruption import DisruptionBudgets, StaleDisruptions
from wherry.controllers.workloads.job.controller import Jobs
from wherry.controllers.workloads.job.expiry import JobExpiry
from wherry.controllers.workloads.replicaset import ReplicaSets, ReplicationControllers
from wherry.controllers.workloads.statefulset.controller import StatefulSets
from wherry.pki.keyring import Keyring

CONTROLLERS = (
    Autoscalers,
    Attacher,
    AttributesClassProtection,
    Binder,
    BootstrapSigner,
    ClaimProtection,
    ClaimRelease,
    ClaimTemplates,
    ConditionTaints,
    CronJobs,
    DaemonSets,
    DefaultAccounts,
    Deployments,
    DisruptionBudgets,
    EndpointSlices,
    EphemeralVolumes,
    EventExpiry,
    GarbageCollector,
    JobExpiry,
    Jobs,
    Mirroring,
    Namespaces,
    NodeLifecycle,
    PodCollector,
    PolicyTypeChecks,
    Quotas,
    Reclaimer,
    ReplicaSets,
    ReplicationControllers,
    StaleDisruptions,
    StatefulSets,
    RoleAggregation,
    ServiceEndpoints,
    ServiceRanges,
    TaintEviction,
    TokenCleaner,
    VolumeProtection,
)
EVERY = (*CONTROLLERS, PodRanges, RootCertificates, SigningRequests, TokenSecrets)


def start(
    context_for: Callable[[str], Context],
    keyring: Keyring,
    longest_certificate: timedelta,
    pods: IPv4Network | None,
    without: Collection[type] = (),
) -> None:
    """Each gets the context that `context_for` gives for its name."""
    arguments: dict[Any, tuple[object, ...]] = dict.fromkeys(CONTROLLERS, ())
    arguments |= {PodRanges: (pods,)} if pods else {}
    arguments |= {
        RootCertificates: (keyring.bundle(),),
        SigningRequests: (keyring, longest_certificate),
        TokenSecrets: (keyring,),
    }
    for controller, more in arguments.items():
        if controller not in without:
            controller(context_for(controller.name), *more)
