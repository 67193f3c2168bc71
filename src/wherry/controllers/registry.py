"""Lists and starts the built-in controllers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from wherry.api.level import ApiLevel
from wherry.client.context import Context
from wherry.controllers.bootstrap import BootstrapSigner, TokenCleaner
from wherry.controllers.certificates import CertificateController
from wherry.controllers.clusterroleaggregation import ClusterRoleAggregationController
from wherry.controllers.cronjob import CronJobController
from wherry.controllers.daemonset.controller import DaemonSetController
from wherry.controllers.deployment.controller import DeploymentController
from wherry.controllers.devicetainteviction import DeviceTaintEvictionController
from wherry.controllers.disruption import DisruptionController, StaleDisruptionController
from wherry.controllers.endpoint import EndpointsController
from wherry.controllers.endpointslice import EndpointSliceController
from wherry.controllers.endpointslicemirroring import EndpointSliceMirroringController
from wherry.controllers.eventttl import EventTTLController
from wherry.controllers.garbagecollector import GarbageCollector
from wherry.controllers.job.controller import JobController
from wherry.controllers.namespace import NamespaceController
from wherry.controllers.nodeipam import NodeIpamController
from wherry.controllers.nodelifecycle.controller import NodeLifecycleController
from wherry.controllers.nodelifecycle.taints import NodeConditionTaintController
from wherry.controllers.nodelifecycle.zones import EvictionRates
from wherry.controllers.podautoscaler.controller import HorizontalPodAutoscalerController
from wherry.controllers.podgc import PodGCController
from wherry.controllers.replicaset import ReplicaSetController, ReplicationManager
from wherry.controllers.resourceclaim import ResourceClaimController, ResourceClaimTemplateController
from wherry.controllers.resourcequota import ResourceQuotaController
from wherry.controllers.rootcapublisher import RootCAPublisher
from wherry.controllers.serviceaccount import ServiceAccountController
from wherry.controllers.serviceaccount_token import TokensController
from wherry.controllers.servicecidrs import ServiceCIDRController
from wherry.controllers.statefulset.controller import StatefulSetController
from wherry.controllers.tainteviction import TaintEvictionController
from wherry.controllers.ttlafterfinished import TTLAfterFinishedController
from wherry.controllers.validatingadmissionpolicystatus import PolicyStatusController
from wherry.controllers.volume.attachdetach import AttachDetachController
from wherry.controllers.volume.binder import PersistentVolumeBinder
from wherry.controllers.volume.ephemeral import EphemeralVolumeController
from wherry.controllers.volume.protection import (
    PVCProtectionController,
    PVProtectionController,
    VACProtectionController,
)
from wherry.controllers.volume.reclaimer import PersistentVolumeReclaimer
from wherry.kinds.addresses import Network
from wherry.pki.keyring import Keyring

CONTROLLERS = (
    HorizontalPodAutoscalerController,
    AttachDetachController,
    VACProtectionController,
    PersistentVolumeBinder,
    BootstrapSigner,
    PVCProtectionController,
    ResourceClaimController,
    ResourceClaimTemplateController,
    NodeConditionTaintController,
    CronJobController,
    DaemonSetController,
    ServiceAccountController,
    DeploymentController,
    DisruptionController,
    EndpointSliceController,
    EphemeralVolumeController,
    EventTTLController,
    GarbageCollector,
    TTLAfterFinishedController,
    JobController,
    EndpointSliceMirroringController,
    NamespaceController,
    NodeLifecycleController,
    PodGCController,
    PolicyStatusController,
    ResourceQuotaController,
    PersistentVolumeReclaimer,
    ReplicaSetController,
    ReplicationManager,
    StaleDisruptionController,
    StatefulSetController,
    ClusterRoleAggregationController,
    EndpointsController,
    ServiceCIDRController,
    TaintEvictionController,
    TokenCleaner,
    PVProtectionController,
)
# The controllers by the names that upstream's --controllers flag takes, in the shell's brace notation.
BY_UPSTREAM_NAMES: Mapping[str, list[type]] = {
    "bootstrap-signer-controller bootstrapsigner": [BootstrapSigner],
    "certificatesigningrequest-{approving,signing,cleaner}-controller csr{approving,signing,cleaner}": [
        CertificateController
    ],
    "clusterrole-aggregation{,-controller}": [ClusterRoleAggregationController],
    "cronjob{,-controller}": [CronJobController],
    "daemonset{,-controller}": [DaemonSetController],
    "deployment{,-controller}": [DeploymentController],
    "device-taint-eviction-controller": [DeviceTaintEvictionController],
    "disruption{,-controller}": [DisruptionController, StaleDisruptionController],
    "endpoints-controller endpoint": [EndpointsController],
    "endpointslice-mirroring-controller endpointslicemirroring": [EndpointSliceMirroringController],
    "endpointslice{,-controller}": [EndpointSliceController],
    "ephemeral-volume{,-controller}": [EphemeralVolumeController],
    "garbage-collector-controller garbagecollector": [GarbageCollector],
    "horizontal-pod-autoscaler-controller horizontalpodautoscaling": [HorizontalPodAutoscalerController],
    "job{,-controller}": [JobController],
    "namespace{,-controller}": [NamespaceController],
    "node-ipam-controller nodeipam": [NodeIpamController],
    "node-lifecycle-controller nodelifecycle": [NodeConditionTaintController, NodeLifecycleController],
    "persistentvolume-attach-detach-controller attachdetach": [AttachDetachController],
    "persistentvolume-binder{,-controller}": [PersistentVolumeBinder, PersistentVolumeReclaimer],
    "persistentvolume-protection-controller pv-protection": [PVProtectionController],
    "persistentvolumeclaim-protection-controller pvc-protection": [PVCProtectionController],
    "pod-garbage-collector-controller podgc": [PodGCController],
    "replicaset{,-controller}": [ReplicaSetController],
    "replicationcontroller{,-controller}": [ReplicationManager],
    "resourceclaim-controller resource-claim-controller": [ResourceClaimController, ResourceClaimTemplateController],
    "resourcequota{,-controller}": [ResourceQuotaController],
    "root-ca-certificate-publisher-controller root-ca-cert-publisher": [RootCAPublisher],
    "service-cidr-controller": [ServiceCIDRController],
    "serviceaccount-token{,-controller}": [TokensController],
    "serviceaccount{,-controller}": [ServiceAccountController],
    "statefulset{,-controller}": [StatefulSetController],
    "taint-eviction-controller": [TaintEvictionController],
    "token-cleaner-controller tokencleaner": [TokenCleaner],
    "ttl-after-finished{,-controller}": [TTLAfterFinishedController],
    "validatingadmissionpolicy-status-controller": [PolicyStatusController],
    "volumeattributesclass-protection-controller": [VACProtectionController],
}


def start(
    context_for: Callable[[str], Context],
    level: ApiLevel,
    keyring: Keyring,
    longest_certificate: timedelta,
    pods: Sequence[Network],
    without: Collection[type] = (),
    eviction_rates: EvictionRates | None = None,
) -> None:
    """Start the controllers, each with the context that `context_for` gives for its name."""
    arguments: dict[Any, tuple[object, ...]] = dict.fromkeys(CONTROLLERS, ())
    if level.has("DRADeviceTaints"):
        arguments[DeviceTaintEvictionController] = ()
    if pods:
        arguments[NodeIpamController] = (pods,)
    arguments |= {
        NodeLifecycleController: (eviction_rates or EvictionRates(),),
        RootCAPublisher: (keyring.bundle(),),
        CertificateController: (keyring, longest_certificate),
        TokensController: (keyring,),
    }
    for controller, more in arguments.items():
        if controller not in without:
            controller(context_for(controller.name), *more)
