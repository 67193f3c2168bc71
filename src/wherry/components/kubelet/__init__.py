"""wherry's kubelet by itself. It uses the machine's CRI runtime, and leaves the network to others."""

from wherry.components.flag_support import EVERY_PROGRAM, FlagSupport
from wherry.components.process import Process
from wherry.kubelet.configuration import SUPPORTED

FLAGS = EVERY_PROGRAM | FlagSupport(
    supported="""config kubeconfig bootstrap-kubeconfig cert-dir root-dir hostname-override node-ip node-labels address
    port healthz-{bind-address,port} client-ca-file tls-{cert,private-key}-file rotate-{,server-}certificates?
    container-runtime-endpoint image-credential-provider-{bin-dir,config} cloud-provider provider-id
    allowed-unsafe-sysctls cluster-{dns,domain} container-log-max-{files,size} cpu-cfs-quota? seccomp-default?
    eviction-{hard,max-pod-grace-period,minimum-reclaim,pressure-transition-period,soft,soft-grace-period}
    image-gc-{high,low}-threshold {kube,system,qos}-reserved max-pods
    pod-{cidr,manifest-path,max-pids} register-with-taints resolv-conf volume-plugin-dir authorization-mode
    cgroup-driver cpu-cfs-quota-period .podLogsDir """
    + " ".join(f".{field}" for field in SUPPORTED),
    ignored="""anonymous-auth? authentication-token-webhook-cache-ttl authorization-webhook-cache-{,un}authorized-ttl
    application-metrics-count-limit {boot,machine}-id-file cgroup-root cgroups-per-qos? container-hints containerd
    containerd-namespace contention-profiling? cpu-manager-{policy{,-options},reconcile-period}
    enable-load-reader? enforce-node-allocatable event-{burst,qps,storage-{age,event}-limit} fail-{cgroupv1,swap-on}?
    experimental-allocatable-ignore-eviction?
    experimental-mounter-path {file,http}-check-frequency {,global-}housekeeping-interval hairpin-mode oom-score-adj
    kernel-memcg-notification? kube-api-{burst,content-type,qps} {kube,system}-reserved-cgroup log-cadvisor-usage?
    {kubelet,runtime,system}-cgroups make-iptables-util-chains? max-open-files maximum-dead-containers{,-per-container}
    memory-manager-policy minimum-{container,image}-ttl-duration node-status-{max-images,update-frequency}
    pod-infra-container-image pods-per-core read-only-port registry-{burst,qps} reserved-{cpus,memory} sync-frequency
    runtime-request-timeout serialize-image-pulls? streaming-connection-idle-timeout volume-stats-agg-period
    storage-driver-{buffer-duration,db,host,password,secure?,table,user} topology-manager-{policy{,-options},scope}
    .authentication.{anonymous.enabled,webhook.cacheTTL} .authorization.webhook.cache{A,Una}uthorizedTTL .cgroupRoot
    .cgroupsPerQOS .configMapAndSecretChangeDetectionStrategy .containerLogMaxWorkers .contentType
    .cpuManager{Policy{,Options},ReconcilePeriod} .enforceNodeAllocatable .event{Burst,RecordQPS}
    .enable{ContentionProfiling,DebugFlagsHandler,ProfilingHandler,SystemLogHandler} .fail{CgroupV1,SwapOn}
    .{file,http}CheckFrequency
    .hairpinMode .imageMinimumGCAge .iptables{Drop,Masquerade}Bit .kernelMemcgNotification .kubeAPI{Burst,QPS}
    .{kube,system}ReservedCgroup .{kubelet,system}Cgroups .logging.{format,flushFrequency,vmodule,options} .tracing
    .makeIPTablesUtilChains .max{OpenFiles,ParallelImagePulls} .memory{ManagerPolicy,ThrottlingFactor} .oomScoreAdj
    .nodeStatus{MaxImages,{Report,Update}Frequency} .podsPerCore .readOnlyPort
    .registry{Burst,PullQPS} .reserved{Memory,SystemCPUs} .runtimeRequestTimeout .serializeImagePulls .syncFrequency
    .showHiddenMetricsForVersion .singleProcessOOMKill
    .streamingConnectionIdleTimeout .topologyManager{Policy{,Options},Scope} .volumeStatsAggPeriod""",
    rejected="""config-dir exit-on-lock-contention? lock-file image-service-endpoint manifest-url{,-header} runonce?
    protect-kernel-defaults? tls-cipher-suites .imageServiceEndpoint .staticPodURL{,Header} .runOnce .tlsCipherSuites
    .protectKernelDefaults .userNamespaces""",
    only={
        "authentication-token-webhook?": ("true",),
        "enable-controller-attach-detach?": ("true",),
        "enable-debugging-handlers?": ("true",),
        "enable-server?": ("true",),
        "local-storage-capacity-isolation?": ("true",),
        "register-node?": ("true",),
        "tls-min-version": ("", "VersionTLS10", "VersionTLS11", "VersionTLS12"),
        ".memorySwap.swapBehavior": ("NoSwap",),
    },
    kind="KubeletConfiguration",
    fields={
        "address": "address",
        "authentication.webhook.enabled": "authentication-token-webhook",
        "authentication.x509.clientCAFile": "client-ca-file",
        "authorization.mode": "authorization-mode",
        "cgroupDriver": "cgroup-driver",
        "containerRuntimeEndpoint": "container-runtime-endpoint",
        "enableControllerAttachDetach": "enable-controller-attach-detach",
        "enableDebuggingHandlers": "enable-debugging-handlers",
        "enableServer": "enable-server",
        "featureGates": "feature-gates",
        "healthzBindAddress": "healthz-bind-address",
        "healthzPort": "healthz-port",
        "localStorageCapacityIsolation": "local-storage-capacity-isolation",
        "logging.verbosity": "v",
        "port": "port",
        "providerID": "provider-id",
        "registerNode": "register-node",
        "rotateCertificates": "rotate-certificates",
        "serverTLSBootstrap": "rotate-server-certificates",
        "tlsCertFile": "tls-cert-file",
        "tlsMinVersion": "tls-min-version",
        "tlsPrivateKeyFile": "tls-private-key-file",
    },
)


async def start(process: Process) -> None:
    from wherry.components.kubelet.node import start_node

    await start_node(process)
