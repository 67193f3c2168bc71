"""Every built-in controller."""

from collections.abc import Callable
from datetime import timedelta
from ipaddress import IPv4Network

from wherry.api.chance import Chance
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.client.leadership import Election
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
from wherry.tasks import Tasks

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
    TaintEviction,
    TokenCleaner,
    VolumeProtection,
)


def start(
    context_for: Callable[[str], Context], keyring: Keyring, longest_certificate: timedelta, pods: IPv4Network | None
) -> None:
    """Each gets the context that `context_for` gives for its name."""
    for controller in CONTROLLERS:
        controller(context_for(controller.name))
    if pods:
        PodRanges(context_for(PodRanges.name), pods)
    RootCertificates(context_for(RootCertificates.name), keyring.authority().certificate)
    SigningRequests(context_for(SigningRequests.name), keyring, longest_certificate)
    TokenSecrets(context_for(TokenSecrets.name), keyring)


def campaign(
    client: Client,
    tasks: Tasks,
    identity: str,
    keyring: Keyring,
    longest_certificate: timedelta,
    pods: IPv4Network | None = None,
) -> None:
    """For controllers that run apart from the API server. Of all who campaign, one at a time runs them."""

    def lead(term: Tasks) -> None:
        informers, chance = Informers(client, term), Chance()
        start(lambda _: Context(client, informers, term.scope(), chance), keyring, longest_certificate, pods)

    Election(client, tasks, "kube-controller-manager", identity, lead)
