"""The controllers, in the place of kube-controller-manager."""

import logging
from datetime import timedelta
from functools import cache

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
from wherry.controllers.certificates import CertificateController
from wherry.controllers.eventttl import EventTTLController
from wherry.controllers.nodelifecycle.zones import EvictionRates
from wherry.controllers.serviceaccount_token import TokensController
from wherry.frozen import replace
from wherry.kinds.addresses import Network
from wherry.network.settings import NetworkSettings
from wherry.pki.keyring import Keyring
from wherry.pki.tokens import TokenSigner
from wherry.tasks import Tasks

log = logging.getLogger(__name__)

FLAGS = ELECTED | FlagSupport(
    supported="""controllers allocate-node-cidrs? cluster-cidr cluster-signing-{cert-file,key-file,duration}
    root-ca-file service-account-private-key-file use-service-account-credentials? enable-garbage-collector?
    {,secondary-}node-eviction-rate large-cluster-size-threshold unhealthy-zone-threshold""",
    ignored="""cluster-name cloud-config configure-cloud-routes? external-cloud-volume-plugin service-cluster-ip-range
    controller-start-interval min-resync-period route-reconciliation-period attach-detach-reconcile-sync-period
    disable-attach-detach-reconcile-sync? {endpoint,endpointslice,mirroring-endpointslice}-updates-batch-period
    concurrent-{service,deployment,statefulset,daemonset,endpoint,service-endpoint,ephemeralvolume,gc,job,cron-job}-syncs
    concurrent-{horizontal-pod-autoscaler,namespace,replicaset,rc,resource-quota,serviceaccount-token}-syncs
    concurrent-{ttl-after-finished,validating-admission-policy-status}-syncs max-endpoints-per-slice
    mirroring-{concurrent-service-endpoint-syncs,max-endpoints-per-subset} node-cidr-mask-size-ipv6
    horizontal-pod-autoscaler-{cpu-initialization-period,downscale-stabilization,initial-readiness-delay}
    horizontal-pod-autoscaler-{sync-period,tolerance} {namespace,pvclaimbinder,resource-quota}-sync-period
    node-monitor-{period,grace-period} node-startup-grace-period enable-{dynamic-provisioning,hostpath-provisioner}?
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

_OFF_UNLESS_NAMED = {"bootstrapsigner", "tokencleaner"}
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
    for name in sorted({each.lstrip("-") for each in asked} - {"*", *expanded(" ".join(registry.BY_UPSTREAM_NAMES))}):
        if name not in expanded(_LACKING):
            raise SetupError(f"--controllers names {name!r}, and there is no such controller")
        if name in asked:
            log.warning("wherry has no controller %s, and goes on without it", name)

    off: set[type] = {EventTTLController}
    for spelled, controllers in registry.BY_UPSTREAM_NAMES.items():
        names = set(expanded(spelled))
        is_wanted = names & asked or ("*" in asked and names.isdisjoint(_OFF_UNLESS_NAMED))
        if not is_wanted or any(f"-{name}" in asked for name in names):
            off.update(controllers)
    return off


def _keyring(flags: Flags, usual_root: bytes) -> tuple[Keyring, set[type]]:
    """Return the keys that the flags name, and the controllers that have none to sign with."""
    keyring, keyless = Keyring(), set[type]()
    keyring.bundles["ca"] = flags.file("root-ca-file") or usual_root
    if flags.text("cluster-signing-cert-file") or flags.text("cluster-signing-key-file"):
        with flags.blamed("cluster-signing-key-file"):
            keyring.adopt(flags.file("cluster-signing-cert-file") + b"\n" + flags.file("cluster-signing-key-file"))
    else:
        log.warning("without --cluster-signing-key-file, signing requests are neither approved nor signed")
        keyless.add(CertificateController)
    if key := flags.file("service-account-private-key-file"):
        with flags.blamed("service-account-private-key-file"):
            keyring.signer = TokenSigner(key)
    else:
        log.warning("without --service-account-private-key-file, Secrets get no tokens")
        keyless.add(TokensController)
    return keyring, keyless


def _pod_ranges(flags: Flags) -> list[Network]:
    if not flags.is_on("allocate-node-cidrs"):
        return []
    with flags.blamed("cluster-cidr"):
        return NetworkSettings(cluster_cidr=flags.required("cluster-cidr")).pod_ranges()


def eviction_rates(flags: Flags) -> EvictionRates:
    usual = EvictionRates()
    return EvictionRates(
        flags.decimal("node-eviction-rate", usual.node_eviction_rate),
        flags.decimal("secondary-node-eviction-rate", usual.secondary_node_eviction_rate),
        flags.number("large-cluster-size-threshold", usual.large_cluster_size_threshold),
        flags.decimal("unhealthy-zone-threshold", usual.unhealthy_zone_threshold),
    )


async def start(process: Process) -> None:
    flags = process.flags
    config, pods = connecting.kubeconfig(flags), _pod_ranges(flags)
    keyring, keyless = _keyring(flags, config.authority)
    without, life = left_out(flags) | keyless, timedelta(seconds=flags.seconds("cluster-signing-duration", 365 * 86400))
    rates = eviction_rates(flags)
    own = connecting.connect(process, config)
    await ports.serve_health(process, 10257)
    level = await connecting.level_beside(process, own)

    @cache
    def client_of(name: str) -> Client:
        if name == TokensController.name or not flags.is_on("use-service-account-credentials"):
            return own
        bare = replace(config, certificate=b"", key=b"")
        client = TokenClient(bare, process.tasks, process.name, AccountToken(own, name, process.tasks), own)
        process.stack.push_async_callback(client.close)
        return client

    def lead(term: Tasks) -> None:
        informers, ids = Informers(own, term), IdGenerator()

        def context(name: str) -> Context:
            return Context(client_of(name), informers, term.scope(), ids, level)

        registry.start(context, level, keyring, life, pods, without, rates)

    connecting.elect_leader(process, own, lead)
