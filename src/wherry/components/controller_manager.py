"""The controllers, in the place of kube-controller-manager."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from ipaddress import IPv4Network

from wherry.api.ids import IdGenerator
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.components import connecting, ports
from wherry.components.flag_support import ELECTED, FlagSupport, expanded
from wherry.components.flags import Flags
from wherry.components.identities import AccountToken, TokenClient
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.controllers import registry
from wherry.controllers.housekeeping.events import EventExpiry
from wherry.controllers.security.certificates import SigningRequests
from wherry.controllers.security.tokens import TokenSecrets
from wherry.frozen import replace
from wherry.network.settings import NetworkSettings
from wherry.pki.keyring import Keyring
from wherry.pki.tokens import TokenSigner
from wherry.tasks import Tasks

log = logging.getLogger(__name__)

FLAGS = ELECTED | FlagSupport(
    supported="""controllers allocate-node-cidrs? cluster-cidr cluster-signing-{cert-file,key-file,duration}
    root-ca-file service-account-private-key-file use-service-account-credentials? enable-garbage-collector?""",
    ignored="""cluster-name cloud-config configure-cloud-routes? external-cloud-volume-plugin service-cluster-ip-range
    controller-start-interval min-resync-period route-reconciliation-period attach-detach-reconcile-sync-period
    disable-attach-detach-reconcile-sync? {endpoint,endpointslice,mirroring-endpointslice}-updates-batch-period
    concurrent-{service,deployment,statefulset,daemonset,endpoint,service-endpoint,ephemeralvolume,gc,job,cron-job}-syncs
    concurrent-{horizontal-pod-autoscaler,namespace,replicaset,rc,resource-quota,serviceaccount-token}-syncs
    concurrent-{ttl-after-finished,validating-admission-policy-status}-syncs max-endpoints-per-slice
    mirroring-{concurrent-service-endpoint-syncs,max-endpoints-per-subset} node-cidr-mask-size-ipv6
    horizontal-pod-autoscaler-{cpu-initialization-period,downscale-stabilization,initial-readiness-delay}
    horizontal-pod-autoscaler-{sync-period,tolerance} {namespace,pvclaimbinder,resource-quota}-sync-period
    node-monitor-{period,grace-period} node-startup-grace-period {,secondary-}node-eviction-rate
    large-cluster-size-threshold unhealthy-zone-threshold enable-{dynamic-provisioning,hostpath-provisioner}?
    flex-volume-plugin-dir pv-recycler-{increment-timeout-nfs,timeout-increment-hostpath} terminated-pod-gc-threshold
    pv-recycler-{minimum-timeout,pod-template-filepath}-{hostpath,nfs}""",
    rejected="""enable-leader-migration? leader-migration-config disable-force-detach-on-timeout?
    legacy-service-account-token-clean-up-period
    cluster-signing-{kube-apiserver-client,kubelet-client,kubelet-serving,legacy-unknown}-{cert,key}-file""",
    only={
        "cloud-provider": ("", "external"),
        "cidr-allocator-type": ("RangeAllocator",),
        "node-cidr-mask-size": ("24",),
        "node-cidr-mask-size-ipv4": ("24",),
    },
)

# By class, the names under which --controllers knows it.
_NAMES: Mapping[str, str] = {
    "Attacher": "persistentvolume-attach-detach-controller attachdetach",
    "AttributesClassProtection": "volumeattributesclass-protection-controller",
    "Autoscalers": "horizontal-pod-autoscaler-controller horizontalpodautoscaling",
    "Binder": "persistentvolume-binder{,-controller}",
    "BootstrapSigner": "bootstrap-signer-controller bootstrapsigner",
    "ClaimProtection": "persistentvolumeclaim-protection-controller pvc-protection",
    "ClaimRelease": "resourceclaim-controller resource-claim-controller",
    "ClaimTemplates": "resourceclaim-controller resource-claim-controller",
    "ConditionTaints": "node-lifecycle-controller nodelifecycle",
    "CronJobs": "cronjob{,-controller}",
    "DaemonSets": "daemonset{,-controller}",
    "DefaultAccounts": "serviceaccount{,-controller}",
    "Deployments": "deployment{,-controller}",
    "DisruptionBudgets": "disruption{,-controller}",
    "EndpointSlices": "endpointslice{,-controller}",
    "EphemeralVolumes": "ephemeral-volume{,-controller}",
    "GarbageCollector": "garbage-collector-controller garbagecollector",
    "JobExpiry": "ttl-after-finished{,-controller}",
    "Jobs": "job{,-controller}",
    "Mirroring": "endpointslice-mirroring-controller endpointslicemirroring",
    "Namespaces": "namespace{,-controller}",
    "NodeLifecycle": "node-lifecycle-controller nodelifecycle",
    "PodCollector": "pod-garbage-collector-controller podgc",
    "PodRanges": "node-ipam-controller nodeipam",
    "PolicyTypeChecks": "validatingadmissionpolicy-status-controller",
    "Quotas": "resourcequota{,-controller}",
    "Reclaimer": "persistentvolume-binder{,-controller}",
    "ReplicaSets": "replicaset{,-controller}",
    "ReplicationControllers": "replicationcontroller{,-controller}",
    "RoleAggregation": "clusterrole-aggregation{,-controller}",
    "RootCertificates": "root-ca-certificate-publisher-controller root-ca-cert-publisher",
    "ServiceEndpoints": "endpoints-controller endpoint",
    "SigningRequests": """certificatesigningrequest-{approving,signing,cleaner}-controller
    csr{approving,signing,cleaner}""",
    "StaleDisruptions": "disruption{,-controller}",
    "StatefulSets": "statefulset{,-controller}",
    "TaintEviction": "taint-eviction-controller",
    "ServiceRanges": "service-cidr-controller",
    "TokenCleaner": "token-cleaner-controller tokencleaner",
    "TokenSecrets": "serviceaccount-token{,-controller}",
    "VolumeProtection": "persistentvolume-protection-controller pv-protection",
}
_OFF_UNLESS_NAMED = ("BootstrapSigner", "TokenCleaner")
_LACKING = """ttl{,-controller} service{,-lb-controller} route node-route-controller cloud-node-lifecycle{,-controller}
persistentvolume-expander{,-controller} legacy-service{-,}account-token-cleaner{,-controller}
storage-version-{gc,migrator-controller} storageversion-garbage-collector-controller selinux-warning-controller
device-taint-eviction-controller podcertificaterequest-cleaner-controller
kube-apiserver-serving-clustertrustbundle-publisher-controller"""


def left_out(flags: Flags) -> set[type]:
    """Return the controllers that the flags turn off.

    Events expire in the API server. A class that bears several names is off if any one of them is.
    """
    asked = set(flags.items("controllers") or ["*"])
    if not flags.is_on("enable-garbage-collector", default=True):
        asked.add("-garbagecollector")
    for name in sorted({each.lstrip("-") for each in asked} - {"*", *expanded(" ".join(_NAMES.values()))}):
        if name not in expanded(_LACKING):
            raise SetupError(f"--controllers names {name!r}, and there is no such controller")
        if name in asked:
            log.warning("wherry has no controller %s, and goes on without it", name)

    def runs(controller: type) -> bool:
        names = set(expanded(_NAMES[controller.__name__]))
        is_wanted = bool(names & asked) or ("*" in asked and controller.__name__ not in _OFF_UNLESS_NAMED)
        return is_wanted and asked.isdisjoint(f"-{name}" for name in names)

    return {each for each in registry.EVERY if each is EventExpiry or not runs(each)}


def _keyring(flags: Flags, usual_root: bytes) -> tuple[Keyring, set[type]]:
    """Return the keys that the flags name, and the controllers that have none to sign with."""
    keyring, keyless = Keyring(), set[type]()
    keyring.bundles["ca"] = flags.file("root-ca-file") or usual_root
    if flags.text("cluster-signing-cert-file") or flags.text("cluster-signing-key-file"):
        with flags.blamed("cluster-signing-key-file"):
            keyring.adopt(flags.file("cluster-signing-cert-file") + b"\n" + flags.file("cluster-signing-key-file"))
    else:
        log.warning("without --cluster-signing-key-file, signing requests are neither approved nor signed")
        keyless.add(SigningRequests)
    if key := flags.file("service-account-private-key-file"):
        with flags.blamed("service-account-private-key-file"):
            keyring.signer = TokenSigner(key)
    else:
        log.warning("without --service-account-private-key-file, Secrets get no tokens")
        keyless.add(TokenSecrets)
    return keyring, keyless


def _pod_range(flags: Flags) -> IPv4Network | None:
    if not flags.is_on("allocate-node-cidrs"):
        return None
    with flags.blamed("cluster-cidr"):
        return NetworkSettings(cluster_cidr=flags.required("cluster-cidr")).pod_range()


async def start(process: Process) -> None:
    flags = process.flags
    config, pods = connecting.kubeconfig(flags), _pod_range(flags)
    keyring, keyless = _keyring(flags, config.authority)
    without, life = left_out(flags) | keyless, timedelta(seconds=flags.seconds("cluster-signing-duration", 365 * 86400))
    own = connecting.connect(process, config)

    @cache
    def client_of(name: str) -> Client:
        if name == TokenSecrets.name or not flags.is_on("use-service-account-credentials"):
            return own
        bare = replace(config, certificate=b"", key=b"")
        client = TokenClient(bare, process.tasks, process.name, AccountToken(own, name, process.tasks), own)
        process.stack.push_async_callback(client.close)
        return client

    def lead(term: Tasks) -> None:
        informers, ids = Informers(own, term), IdGenerator()
        registry.start(
            lambda name: Context(client_of(name), informers, term.scope(), ids), keyring, life, pods, without
        )

    await ports.serve_health(process, 10257)
    connecting.elect_leader(process, own, lead)
