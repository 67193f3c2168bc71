# The values that the generator tries. A pool's first value is valid, and `<a*64>` stands for 64 a's.
# A field gets the values that seeds give it, the first pool whose pattern matches the end of `Type.field`, and the
# pool of its form. A field with an enum gets that instead.
forms:
  string: ["", " ", 1]
  boolean: [true, false, "true"]
  int32: [1, 0, -1, 2, 101, 2147483647, 2147483648, "1"]
  int64: [1, 0, -1, 2147483647, 2147483648, 9223372036854775807, 1.5]
  double: [1.5, 0, -1, 1.0e+30, "1"]
  int-or-string: [1, 0, -1, 101, 65535, 65536, 0%, 50%, 100%, 101%, -1%, 1.5%, "1", http, Bad_, a--b, <a*16>, "", true]
  quantity: ["1", "0", "-1", 100m, 1500m, 0.1m, "0.5", 1Gi, 1.5Gi, 1024Mi, 1e3, 1000k, 9Ei, 2, 0.25, 1Gb, "", true]
  date-time: ["2001-02-03T04:05:06Z", "2001-02-03T04:05:06+02:00", "2001-02-03T04:05:06.5Z", "0001-01-01T00:00:00Z", "2001-02-03", "", 1]
  microtime: ["2001-02-03T04:05:06.000007Z", "2001-02-03T04:05:06.000007+02:00", "2001-02-03T04:05:06Z", "", 1]
  byte: [YQ==, "", YQ, "not base64", 1]
  any: [{a: 1}, {}, [1], text, 1, true]

# For a string that no pattern matches.
names: [a, a.b, A, 1a, -a, a_b, a/b, example.com/a, "a:b", "..", "a%b", "*", é, <a*63>, <a*64>, <a*253>, <a*254>, <a*1025>]
label keys: &keys [a, example.com/a, A_b.c, kubernetes.io/a, k8s.io/a, Example.com/a, a/b/c, /a, a/, -a, a b, "", <a*63>, <a*64>, <a*254>/a,
  beta.kubernetes.io/os, failure-domain.beta.kubernetes.io/zone]
resource names: &resources [cpu, memory, storage, ephemeral-storage, hugepages-2Mi, hugepages-x, example.com/gpu, pods, requests.cpu, limits.memory,
  count/pods, requests.example.com/gpu, kubernetes.io/a, other, a b, ""]

keys:
  (ConfigMap|Secret)\.(data|binaryData|stringData): [a, A_b.c-d, .a, ., .., ..a, a/b, a b, "", <a*253>, <a*254>]
  \.(limits|requests|hard|used|max|min|default|defaultRequest|maxLimitRequestRatio|overhead|podFixed|allocatable|allocatedResource(s|Statuses))|(Status|VolumeSpec)\.capacity: *resources
  ObjectMeta\.annotations: [a, Example.com/A, a/b/c, -a, "", <a*64>, kubernetes.io/config.mirror, controller.kubernetes.io/pod-deletion-cost,
    scheduler.alpha.kubernetes.io/tolerations, scheduler.alpha.kubernetes.io/critical-pod, scheduler.alpha.kubernetes.io/preferAvoidPods,
    seccomp.security.alpha.kubernetes.io/pod, container.seccomp.security.alpha.kubernetes.io/c, container.apparmor.security.beta.kubernetes.io/c,
    service.beta.kubernetes.io/load-balancer-source-ranges, service.kubernetes.io/topology-aware-hints, volume.beta.kubernetes.io/storage-class,
    kubernetes.io/ingress.class, kubernetes.io/enforce-mountable-secrets, deprecated.daemonset.template.generation]

fields:
  int32:
    \.(nodePort|healthCheckNodePort): [30007, 29999, 30000, 32768, 65536]
    \.(port|number|\w+Port|Port): [80, 65535, 65536]
    \.(mode|defaultMode): [420, 511, 512]
    \.(weight|percent|\w+Percent|\w+Utilization\w*): [50, 100]
    \.(lun|partition): [1, 255, 256]
    \.(timeoutSeconds|periodSeconds|stabilizationWindowSeconds): [10, 30, 31, 1800, 1801, 3600, 3601, 86400, 86401]
    \.(expirationSeconds|progressDeadlineSeconds|minReadySeconds): [600, 599]
    PriorityClass\.value|\.priority: [1000000000, 1000000001, 2000000000, -2147483648]
    \.(matchingPrecedence|groupPriorityMinimum|versionPriority): [1000, 1001, 10000, 10001, 20000, 20001]
    \.(completions|parallelism|maxFailedIndexes): [3, 10001, 100000, 100001]
  int64:
    \.expirationSeconds: [3600, 599, 600, 4294967296, 4294967297]
  string:
    ObjectMeta\.namespace: [$ns, other, A]
    \.resourceVersion: ["0", "1", a]
    \.(uid|\w+UID): [0a0a0a0a-0b0b-0c0c-0d0d-0e0e0e0e0e0e, a]
    \.(clusterIPs?): [10.96.0.50, None, none, 192.0.2.300, 198.51.100.1, "2001:db8::1", 010.96.0.50]
    \.(ips?|\w+IPs?|addresses|nameservers|address): [192.0.2.1, "2001:db8::1", "2001:DB8:0::1", "::ffff:192.0.2.1", 192.0.02.1, 0.0.0.0, 127.0.0.1,
      169.254.0.1, 224.0.0.1, "fe80::1%a", 192.0.2.256, 192.0.2.0/24, a.example.com]
    \.(cidrs?|\w+CIDRs?|except|loadBalancerSourceRanges): [192.0.2.0/24, 192.0.2.0/25, 192.0.2.1/24, " 192.0.2.0/24", 0.0.0.0/0, "2001:db8::/64",
      "2001:DB8::/64", 192.0.02.0/24, 192.0.2.0/33, 192.0.2.1]
    \.(host|hosts|hostnames?|externalName|searches|subdomain|server): [a.example.com, a, a.example.com., "*.example.com", a.*.com, "*", A.com, _a.com, .,
      192.0.2.1, "a:80", <a*64>, <a.*127>a]
    \.(path|\w+Path|subPathExpr|directory|workingDir|localhostProfile): [/a, a, a/b, /, /a/, ../a, a/../b, /a/.., ..a, ./a, //a, /a/./b, /a%2fb, "a:b", /a b, $(A), <a*4097>]
    \.fieldPath: [metadata.name, metadata.namespace, metadata.uid, metadata.labels, metadata.annotations, "metadata.labels['a']", "metadata.labels['a b']",
      "metadata.annotations['A/b']", "spec['a']", spec.nodeName, spec.host, spec.serviceAccountName, status.podIP, status.podIPs, status.hostIPs, status.phase]
    ResourceFieldSelector\.resource: [limits.cpu, requests.memory, limits.ephemeral-storage, requests.hugepages-2Mi, limits.other, cpu]
    \.(apiVersions?): [v1, apps/v1, v2, a/b/c, /v1, apps/, "*"]
    \.(apiGroups?|group): [example.com, apps, rbac.authorization.k8s.io, a.k8s.io, "*", A, a/b, <a*254>]
    \.kind: [Pod, Event, User, Group, ServiceAccount, Role, ClusterRole, PersistentVolumeClaim, a/b, a b, ..]
    \.resources?: [pods, "*", pods/log, "*/*", "*/status", pods/*, Pods, ..]
    \.verbs?: [get, "*", other]
    \.nonResourceURLs: [/healthz, "*", /a/*, /a*, /*/a, a, /a b, //a]
    \.(image|reference): ["app:1", app, "app:latest", "example.com:5000/app", app@sha256:<a*64>, "app:latest@sha256:<a*64>", "App:latest", " app:1"]
    \.url: ["https://hook.example.com/a", "http://hook.example.com", "https://", "https://u:p@hook.example.com", "https://hook.example.com?a=b",
      "https://hook.example.com#a", "://"]
    \.schedule: ["0 0 29 2 *", "*/5 1-3 1,2 JAN MON", "@hourly", "@every 1h", "@other", "? * * * ?", "60 * * * *", "* * * * 7", "*/0 * * * *", "3-1 * * * *",
      "* * * *", "* * * * * *", "TZ=UTC * * * * *"]
    \.timeZone: [UTC, Europe/Paris, Local, europe/paris, Other/Place, ../a, "+01:00"]
    \.(expression|valueExpression|messageExpression|rule): ["true", "'a'", "1", "1 +", "other.a", "null", "object.a == 1", "self == oldSelf"]
    \.(succeededIndexes|completedIndexes|failedIndexes): ["0", "0-1", "0,2", "1-0", "1,0", "0,0", "0-1-2", "99", "-1", a]
    \.(signerName|controller|managedBy|controllerName): [example.com/a, kubernetes.io/kube-apiserver-client, kubernetes.io/legacy-unknown, a/b, example.com,
      example.com/, example.com/a/b, Example.com/a, example.com/<a*254>]
    \.finalizers: [example.com/a, a, kubernetes, orphan, foregroundDeletion, a/b/c, example.com/<a*64>]
    (EnvVar|EnvFromSource|FileKeySelector)\.(name|prefix|key): [A, a.b-c, 1A, A=B, A B, é, "..", <A*129>]
    (ContainerPort|ServicePort|EndpointPort|ServiceBackendPort)\.name: [http, a-1, a--b, "80", A, a.b, <a*15>, <a*16>, <a*64>]
    Sysctl\.name: [kernel.shm_rmid_forced, net.ipv4.tcp_syncookies, net/ipv4/ip_forward, kernel.sem, A.b, a..b, <a*254>]
    (KeyToPath|KeySelector)\.key: [a, A_b.c, .., a/b, <a*254>]
    \.(key|topologyKeys?|\w*[lL]abelKeys|conditionType|appProtocol)|Condition\.type: *keys
    \.(resourceName)|Resource(Metric\w+|Status)\.name: *resources
    (LabelSelector|FieldSelector)Requirement\.operator|RestartRuleOnExitCodes\.operator: [In, NotIn, Exists, DoesNotExist, Gt, in]
    \.(values|labels|matchLabels|nodeSelector|selector)|(Taint|Toleration)\.value: [a, A_b.c, "1", -a, a b, a/b, <a*63>, <a*64>]
    \.annotations: [a, "1", "-1", "+1", "true", "[]", "{}", runtime/default, unconfined, localhost/a, <a*262145>]
    Condition\.status: ["True", "False", Unknown, "true"]
    \.(reason|action): [Because, because, a b, "A:b,c", 1a, <a*129>, <a*1025>]
    \.(message|note|description): [Some words., "a\nb", <a*1025>, <a*32769>]
    \.(restartPolicy): [Always, Never, OnFailure, NotRequired, RestartContainer, Other]
    \.(medium): [Memory, HugePages, HugePages-2Mi, Other]
    \.(recursiveReadOnly): [Disabled, IfPossible, Enabled, Other]
    \.(add|drop): [NET_ADMIN, ALL, CAP_SYS_ADMIN, SYS_ADMIN, other]
    \.priorityClassName: [system-node-critical, system-cluster-critical, absent, A]
    JSONSchemaProps\.type: [string, integer, number, boolean, object, array, "null", other]
    \.format: [int32, date-time, byte, password, uuid, other]
    \.pattern: [^a+$, (, (?=a)]
    \.(jsonPath|\w+ReplicasPath|labelSelectorPath): [.spec.a, .status.a, spec.a, .metadata.name, ".spec[0]", .]
