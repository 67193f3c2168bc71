# What differs between the releases. `ANY` takes whatever status the reference gives, which wherry must give too.
fields of other releases:
  - POST pod?dryRun=All: {spec.workloadRef: {name: w, podGroup: g}, spec.schedulingGroup: {podGroupName: g}}
  - POST pod?dryRun=All&fieldValidation=Strict ANY: {spec.workloadRef: null}
  - APPLY pod/x?dryRun=All ANY: {spec: {schedulingGroup: {podGroupName: g}, containers: [{name: c, image: a}]}}
  - POST csidriver: {spec: {tokenRequests: [{audience: a}], preventPodSchedulingIfMissing: true}}
  - MERGE csidriver/$u: {spec: {serviceAccountTokenInSecrets: true, nodeAllocatableUpdatePeriodSeconds: 10}}
  - MERGE csidriver/$u ANY: {spec: {tokenRequests: null, nodeAllocatableUpdatePeriodSeconds: 9}}
restart rules:
  - POST pod?dryRun=All: {container.restartPolicy: Never, container.restartPolicyRules: &retry [{action: Restart, exitCodes: {operator: In, values: [42]}}]}
  - POST deploy?dryRun=All ANY: {container.restartPolicyRules: [{action: Stop}, {action: Restart, exitCodes: {operator: Is}}]}
  - POST pod?dryRun=All ANY: {container.restartPolicy: Never, container.restartPolicyRules: &all [{action: RestartAllContainers, exitCodes: {operator: NotIn, values: [0]}}]}
  - POST pod?dryRun=All ANY: {spec.initContainers: [{name: i, image: a, restartPolicy: Always, restartPolicyRules: *all}]}
  - POST pod?dryRun=All ANY: {spec.initContainers: [{name: i, image: a, restartPolicyRules: *retry}]}
  - POST pod?dryRun=All ANY: {spec.initContainers: [{name: i, image: a, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]}
a restart rule lets a status leave its end:
  - POST pod: {spec.restartPolicy: Never, container.restartPolicy: Never, container.restartPolicyRules: *retry}
  - MERGE pod/x/status: {status.containerStatuses: [{name: c, state: {terminated: {exitCode: 42}}}]}
  - MERGE pod/x/status ANY: &running {status.containerStatuses: [{name: c, state: {running: {}}}]}
  - MERGE pod/x/status: {status.containerStatuses: [{name: c, state: {terminated: {exitCode: 1}}}]}
  - MERGE pod/x/status 422: *running
environment files:
  - POST pod?dryRun=All ANY: {spec.volumes: [{name: v}], container.env: &file [{name: A, valueFrom: {fileKeyRef: {volumeName: v, path: a.env, key: A}}}]}
  - POST pod?dryRun=All 422: {spec.volumes: [{name: v, secret: {secretName: s}}], container.env: *file}
  - POST job?dryRun=All 422: {container.env: [{name: A, valueFrom: {fileKeyRef: {volumeName: V, path: ../a, key: "="}}}]}
a host name of the pod's choosing:
  - POST pod?dryRun=All: {spec.hostnameOverride: a.example.com}
  - POST sts?dryRun=All ANY: {pod.hostnameOverride: A_, pod.hostNetwork: true}
image volumes:
  - POST pod?dryRun=All: {spec.volumes: [{name: a, image: {reference: a}}, {name: b, image: {reference: "b:1"}}], container.volumeMounts: [{name: a, mountPath: /a, subPath: b}]}
  - POST pod?dryRun=All ANY: {spec.volumes: [{name: a, image: {pullPolicy: Often}}]}
  - POST deploy?dryRun=All: {pod.volumes: [{name: a, image: {}}]}
strict addresses:
  - POST svc?dryRun=All ANY: {spec.externalIPs: [192.0.2.001, "::ffff:192.0.2.2", 192.0.2.3], spec.type: LoadBalancer, spec.loadBalancerSourceRanges: [192.0.2.1/24, 192.0.2.0/024], spec.allocateLoadBalancerNodePorts: false}
  - POST pod?dryRun=All ANY: {spec.hostAliases: [{ip: 010.0.0.1}], spec.dnsConfig.nameservers: ["2001:0DB8::1", "::ffff:1.2.3.4"]}
  - POST netpol?dryRun=All ANY: {spec.ingress: [{from: [{ipBlock: {cidr: 10.0.0.1/8, except: [10.01.0.0/16]}}]}]}
  - POST endpoints?dryRun=All ANY: {subsets: [{addresses: [{ip: 192.0.2.01}]}]}
  - POST slice?dryRun=All ANY: {endpoints: [{addresses: [192.0.2.01]}]}
  - POST node?dryRun=All ANY: {spec.podCIDRs: [10.0.0.1/24]}
a Service's name may start with a digit:
  - POST svc?dryRun=All ANY: {name: 1a, spec.clusterIP: None}
  - POST ingress?dryRun=All ANY: {spec.defaultBackend.service.name: 1a}
later warnings:
  - POST svc?dryRun=All: {spec.externalIPs: [192.0.2.1], spec.trafficDistribution: PreferClose}
  - POST quota?dryRun=All: {spec.hard: {cpu: "2", limits.cpu: "1", requests.memory: 1Gi, limits.memory: 2Gi}}
  - POST resourceslice?dryRun=All: {spec.driver: None.example.com}
a suspended Job's resources:
  - POST job: {spec.suspend: true}
  - STRATEGIC job/x ANY: {spec.template.spec.containers: [{name: c, resources: {requests: {cpu: 1}}}]}
  - STRATEGIC job/x 422: {spec.template.spec.containers: [{name: c, image: other}]}
  - {MERGE job/x/status: {status: {startTime: "2001-01-01T00:00:00Z", conditions: [{type: Suspended, status: "True"}]}}, only: spec.suspend}
  - MERGE job/x ANY: {spec.template.spec.nodeSelector: {a: b}}
resizing a whole pod, and an init container:
  - POST pod: {spec.resources.requests: {cpu: "1"}}
  - MERGE pod/x/resize ANY: {spec.resources.requests: {cpu: "2"}}
  - MERGE pod/x/resize 422: {spec.resources.requests: {cpu: null, memory: 1Gi}}
  - POST pod: {name: y, spec.initContainers: [{name: i, image: a, resources: {requests: {cpu: "1"}}}]}
  - STRATEGIC pod/y/resize ANY: {spec.initContainers: [{name: i, resources: {requests: {cpu: "2"}}}]}
  - STRATEGIC pod/y/resize 422: {spec.initContainers: [{name: i, resources: {requests: {ephemeral-storage: "2"}}}]}
a resize must suit the node:
  - POST node: {labels: {topology.kubernetes.io/zone: z}, status.allocatable: {cpu: "2", memory: 1Gi}}
  - POST pod: {name: y, spec.nodeName: $u, container.resources.requests: {cpu: "1"}, spec.initContainers: [{name: i, image: a, resources: {requests: {cpu: "1"}}}]}
  - {UNTIL STRATEGIC pod/y/resize: {spec.containers: [{name: c, resources: {requests: {cpu: "2"}}}]}, only: spec.containers}
  - {STRATEGIC pod/y/resize ANY: {spec.containers: [{name: c, resources: {requests: {cpu: "3"}}}]}, only: spec.containers}
  - {STRATEGIC pod/y/resize ANY: {spec.initContainers: [{name: i, resources: {requests: {cpu: "2"}}}]}, only: spec.containers}
a bound pod gets its node's zone, and loses its nomination:
  - POST node: {labels: {topology.kubernetes.io/zone: z, topology.kubernetes.io/other: o}}
  - POST pod
  - MERGE pod/x/status: {status.nominatedNodeName: other}
  - PAUSE: 0.3
  - POST pod/x/binding: {apiVersion: v1, kind: Binding, metadata: {name: x, labels: {a: b}}, target: {kind: Node, name: $u}}
  - {GET pod/x: , ignore: status.conditions}
  - {MERGE pod/x/status ANY: {status.nominatedNodeName: third}, ignore: status.conditions}
  - POST pod?dryRun=All: {name: y, spec.nodeName: $u}
later fields of a status:
  - POST node: {status.declaredFeatures: [A, B/c]}
  - MERGE node/$u/status ANY: {status.declaredFeatures: [B, A, A, c]}
  - POST pod: {container.resources.limits: {example.com/gpu: 1}}
  - MERGE pod/x/status: {status: {allocatedResources: {cpu: 1}, containerStatuses: [{name: c, allocatedResourcesStatus: [{name: example.com/gpu, resources: [{resourceID: a, health: Unhealthy, message: hot}]}]}]}}
  - MERGE pod/x/status ANY: {status.containerStatuses: [{name: c, allocatedResourcesStatus: [{name: other, resources: [{resourceID: a}, {resourceID: a, health: Healthy}]}]}]}
  - MERGE pod/x/status: {status.extendedResourceClaimStatus: {resourceClaimName: c, requestMappings: [{containerName: c, resourceName: example.com/gpu, requestName: r}]}}
  - POST hpa?dryRun=All ANY: {spec.behavior: {scaleUp: {tolerance: 50m}, scaleDown: {tolerance: -1}}}
  - POST hpa?dryRun=All: {spec.behavior.scaleUp.tolerance: 50m}
  - POST servicecidr?dryRun=All: {spec.cidrs: [198.51.100.0/28], status.conditions: [{type: A, status: "True", reason: R, lastTransitionTime: "2001-01-01T00:00:00Z"}]}
a node's count of volumes can change:
  - POST csinode: {spec.drivers: [{name: a.example.com, nodeID: n, allocatable: {count: 1}}]}
  - MERGE csinode/$u ANY: {spec.drivers: [{name: a.example.com, nodeID: n, allocatable: {count: 2}}]}
later fields of devices:
  - POST resourceslice?dryRun=All: {spec.devices: [{name: d, taints: [{key: a, effect: NoExecute}], consumesCounters: [{counterSet: s, counters: {a: {value: 1}}}], bindingConditions: [A], bindingFailureConditions: [B], allowMultipleAllocations: true, capacity: {a: {value: 8, requestPolicy: {default: 2, validRange: {min: 2, step: 2}}}}}]}
  - POST resourceslice?dryRun=All ANY: {spec.devices: [{name: d, nodeName: n, taints: [{key: "", effect: Soon}], bindingConditions: [A], capacity: {a: {value: 8, requestPolicy: {default: 2}}}}], spec.sharedCounters: [{name: s}]}
  - POST resourceslice?dryRun=All ANY: {spec.nodeName: null, spec.perDeviceNodeSelection: true, spec.devices: [{name: d, allNodes: true}]}
  - POST claim?dryRun=All: {spec.devices.requests: [{name: r, exactly: {deviceClassName: a, tolerations: [{operator: Exists}], capacity: {requests: {a: 1}}}}]}
  - POST claim?dryRun=All ANY: {spec.devices.constraints: [{distinctAttribute: example.com/a}]}
  - POST deviceclass?dryRun=All ANY: {spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: device.allowMultipleAllocations}}]}}
parts of a claim's status need their own rights:
  - POST role: {rules: [{apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}, {apiGroups: [resource.k8s.io], resources: [resourceclaims/driver], resourceNames: [a.example.com], verbs: ["arbitrary-node:patch"]}]}
  - POST binding
  - POST claim
  - {UNTIL MERGE claim/x/status: {}, user: $u}
  - {MERGE claim/x/status?dryRun=All ANY: &allocated {status.allocation.devices.results: [{request: r, driver: a.example.com, pool: p, device: d}, {request: r, driver: b.example.com, pool: p, device: d}]}, user: $u}
  - MERGE claim/x/status: *allocated
  - {MERGE claim/x/status: {status.devices: [{driver: a.example.com, pool: p, device: d}]}, user: $u}
  - {MERGE claim/x/status ANY: {status.devices: [{driver: b.example.com, pool: p, device: d}]}, user: $u}
a stream needs the right to create:
  - POST role: {rules: [{apiGroups: [""], resources: [pods, pods/exec, pods/portforward], verbs: [get]}]}
  - POST binding
  - POST pod
  - {UNTIL GET pod/x: , user: $u}
  - {GET pod/x/exec?command=a&stdout=true ANY: , user: $u}
  - {GET pod/x/portforward ANY: , user: $u}
constrained impersonation:
  - POST clusterrole: {rules: [{apiGroups: [authentication.k8s.io], resources: [users], resourceNames: [$u], verbs: ["impersonate:user-info"]}, {apiGroups: [""], resources: [secrets], verbs: [watch, "impersonate-on:user-info:list"]}]}
  - POST clusterbinding: {subjects: [{kind: ServiceAccount, name: default, namespace: $ns}]}
  - POST role
  - POST binding
  - {POST sa/default/token: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest}, only: kind}
  - {UNTIL POST selfaccess: {spec.resourceAttributes: {verb: watch, resource: secrets}}, token: $5.status.token, expect: {status.allowed: true}, only: kind}
  - {UNTIL GET secret: , user: $u}
  - {GET secret ANY: , token: $5.status.token, user: $u}
  - {GET secret/x 403: , token: $5.status.token, user: $u}
user namespaces under Pod Security:
  - MERGE ns/$ns: {labels: {pod-security.kubernetes.io/enforce: baseline}}
  - UNTIL POST pod?dryRun=All 403: {spec.hostPID: true}
  - POST pod?dryRun=All ANY: {spec.hostUsers: false, container.securityContext.procMount: Unmasked}
  - MERGE ns/$ns: {labels: {pod-security.kubernetes.io/enforce: restricted}}
  - UNTIL POST pod?dryRun=All 403
  - POST pod?dryRun=All ANY: {spec.hostUsers: false, container.securityContext: &root {runAsUser: 0, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}
  - POST pod?dryRun=All 403: {spec.hostUsers: false, container.securityContext: {<<: *root, procMount: Unmasked}}
CEL's list functions:
  - POST policy?dryRun=All ANY: {spec.validations: [{expression: "[2, 1].sort() == [1, 2]"}]}
  - POST crd?dryRun=All ANY: {schema: {type: array, maxItems: 3, items: {type: integer}, x-kubernetes-validations: [{rule: self.distinct() == self}]}}
later formats:
  - POST crd: {schema: {type: object, properties: {short: {type: string, format: k8s-short-name}, long: {type: string, format: k8s-long-name}, small: {type: integer, format: int32}, real: {type: number, format: float}, odd: {type: integer, format: byte}}}}
  - POST widget?dryRun=All: {spec: {short: a-b, long: a.b, small: -2147483648, real: 1.5}}
  - POST widget?dryRun=All ANY: {spec: {short: a.b, long: A}}
  - POST widget?dryRun=All ANY: {spec: {small: 2147483648}}
  - POST widget?dryRun=All ANY: {spec: {real: 1.0e+39}}
  - {MERGE crd/widgets.$u.example.com/status: {status.observedGeneration: 1}, ignore: status.conditions}
later tables:
  - {GET sa/default: , headers: &table {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}}
  - POST node: {status.nodeInfo: {kernelVersion: "6", architecture: arm64}}
  - {GET node/$u: , headers: *table, only: rows.0.cells.8}
  - POST pod: {spec.containers: [{name: a, image: a}, {name: b, image: a}]}
  - MERGE pod/x/status: {status.containerStatuses: [{name: a, state: {terminated: {exitCode: 0, reason: Completed}}}, {name: b, state: {terminated: {exitCode: 1, reason: Error}}}]}
  - {GET pod/x: , headers: *table}
pages about the server:
  - {GET /statusz ANY: , headers: {Accept: "application/json;g=config.k8s.io;v=v1beta1;as=Statusz"}, only: kind apiVersion metadata emulationVersion paths}
  - {GET /flagz ANY: , headers: {Accept: "application/json;g=config.k8s.io;v=v1beta1;as=Flagz"}, only: kind apiVersion metadata}
  - {GET /flagz ANY: , headers: {Accept: application/json}}
what a cluster starts with:
  - {GET clusterrole/system:kube-scheduler: , only: rules}
  - {GET clusterrole/system:aggregate-to-edit: , only: rules}
  - {GET flowschema/workload-leader-election ANY: , only: spec}
  - {GET prioritylevel/workload-low: , only: spec}
  - GET /apis/admissionregistration.k8s.io/v1
  - {GET /apis/resource.k8s.io/v1: , ignore: resources.*.storageVersionHash}
an average target of an object, through autoscaling/v1:
  - POST hpa: {spec.metrics: [{type: Object, object: {describedObject: {kind: Service, name: s}, metric: {name: m}, target: {type: AverageValue, averageValue: "2"}}}]}
  - {EDIT hpa1/x ANY: {spec.maxReplicas: 4}, only: spec}
  - {GET hpa/x: , only: spec}
