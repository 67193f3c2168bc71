"""The API server, in the place of kube-apiserver. envtest asks for its help at each start, so the rest loads late."""

from wherry.components.flag_support import CONTROL_PLANE, FlagSupport
from wherry.components.process import Process

FLAGS = CONTROL_PLANE | FlagSupport(
    supported="""advertise-address etcd-{servers,cafile,certfile,keyfile} encryption-provider-config client-ca-file
    enable-bootstrap-token-auth? token-auth-file authentication-{config,token-webhook-config-file}
    authorization-{mode,webhook-config-file} requestheader-{client-ca-file,allowed-names} proxy-client-{cert,key}-file
    service-account-{issuer,key-file,signing-key-file} api-audiences {enable,disable}-admission-plugins
    audit-{policy-file,log-{path,mode,maxsize,maxbackup},webhook-{config-file,mode}} endpoint-reconciler-type
    kubelet-{certificate-authority,client-certificate,client-key,preferred-address-types}
    service-{cluster-ip,node-port}-range""",
    ignored="""runtime-config{,-emulation-forward-compatible?} emulation-forward-compatible? external-hostname
    cors-allowed-origins goaway-chance livez-grace-period max-{,mutating-}requests-inflight {,min-}request-timeout
    shutdown-{delay-duration,send-retry-after?,watch-termination-grace-period} storage-initialization-timeout
    delete-collection-workers enable-garbage-collector? storage-media-type watch-cache{?,-sizes} debug-socket-path
    etcd-{compaction-interval,count-metric-poll-period,db-metric-poll-interval,{health,ready}check-timeout}
    lease-reuse-duration-seconds audit-log-{compress?,maxage} audit-webhook-initial-backoff event-ttl
    audit-{log,webhook}-batch-{buffer-size,max-size,max-wait,throttle-{burst,enable?,qps}} tracing-config-file
    audit-{log,webhook}-truncate-{enabled?,max-batch-size,max-event-size} enable-priority-and-fairness?
    authentication-token-webhook-cache-ttl authorization-webhook-cache-{,un}authorized-ttl kubelet-timeout
    default-{not-ready,unreachable}-toleration-seconds enable-{aggregator-routing,logs-handler}?
    coordinated-leadership-{lease-duration,renew-deadline,retry-period} kubernetes-service-node-port
    max-connection-bytes-per-sec peer-{advertise-ip,advertise-port,ca-file} service-account-jwks-uri""",
    rejected="""strict-transport-security-directives encryption-provider-config-automatic-reload? etcd-servers-overrides
    oidc-{ca-file,client-id,issuer-url,required-claim,signing-algs,{groups,username}-{claim,prefix}}
    service-account-{max-token-expiration,signing-endpoint} authorization-{config,policy-file}
    egress-selector-config-file admission-control{,-config-file}""",
    only={
        "aggregator-reject-forwarding-redirect?": ("true",),
        "allow-privileged?": ("true",),
        "anonymous-auth?": ("true",),
        "audit-log-format": ("json",),
        "audit-log-version": ("audit.k8s.io/v1",),
        "audit-webhook-version": ("audit.k8s.io/v1",),
        "authentication-token-webhook-version": ("v1",),
        "authorization-webhook-version": ("v1",),
        "etcd-prefix": ("/registry", "/registry/"),
        "requestheader-extra-headers-prefix": ("X-Remote-Extra-",),
        "requestheader-group-headers": ("X-Remote-Group",),
        "requestheader-uid-headers": ("X-Remote-Uid",),
        "requestheader-username-headers": ("X-Remote-User",),
        "service-account-extend-token-expiration?": ("true",),
        "service-account-lookup?": ("true",),
        "storage-backend": ("", "etcd3"),
    },
)


async def start(process: Process) -> None:
    from wherry.components.apiserver.serving import start_on_etcd

    await start_on_etcd(process)
