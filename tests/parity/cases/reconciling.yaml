# What the controllers do when something is refused, named wrongly, or left over. No pod here ever runs.
a deployment says that its replica set is refused, and recovers:
  - POST quota: {spec.hard: {count/replicasets.apps: "0"}}
  - {UNTIL GET quota/x: {status.used.#: 1}, only: status}
  - POST deploy: {spec.replicas: 0}
  - {UNTIL GET deploy/x: {status.conditions.0.reason: ReplicaSetCreateError}, only: status}
  - {DELETE quota/x: , only: kind}
  - {UNTIL GET deploy/x: {status.conditions.type=Progressing.reason: NewReplicaSetAvailable}, only: status}
a deployment says that its next replica set is refused:
  - POST deploy: {spec.replicas: 0}
  - {UNTIL GET deploy/x: {status.conditions.type=Progressing.reason: NewReplicaSetAvailable}, only: status}
  - POST quota: {spec.hard: {count/replicasets.apps: "1"}}
  - {UNTIL GET quota/x: {status.used.*: "1"}, only: status}
  - EDIT deploy/x: {container.image: "app:2"}
  - {UNTIL GET deploy/x: {status.conditions.type=Progressing.reason: ReplicaSetCreateError}, only: status}
a deployment whose pods are refused runs out of time:
  - POST quota: {spec.hard: {pods: "0"}}
  - {UNTIL GET quota/x: {status.used.#: 1}, only: status}
  - POST deploy: {spec.progressDeadlineSeconds: 1}
  - {UNTIL GET deploy/x: {status.conditions.#: 3, status.conditions.type=Progressing.reason: ProgressDeadlineExceeded}, only: status}
an event can be an owner:
  - POST event1
  - POST secret: {ownerReferences: [{apiVersion: events.k8s.io/v1, kind: Event, name: x, uid: $1.metadata.uid}]}
  - PAUSE: 1
  - GET secret/x
  - DELETE event1/x
  - UNTIL GET secret/x 404
an owner's kind may be in lower case:
  - POST cm
  - POST secret: {ownerReferences: [{apiVersion: v1, kind: configmap, name: x, uid: $1.metadata.uid}]}
  - POST secret: {name: kept, ownerReferences: [{apiVersion: v1, kind: CONFIGMAP, name: x, uid: $1.metadata.uid}]}
  - PAUSE: 1
  - GET secret/x
  - DELETE cm/x
  - UNTIL GET secret/x 404
  - GET secret/kept
an owner counts only in a version that is served:
  - POST hpa
  - POST secret: {name: kept, ownerReferences: [{apiVersion: autoscaling/v2beta1, kind: HorizontalPodAutoscaler, name: x, uid: $1.metadata.uid}]}
  - POST secret: {name: absent, ownerReferences: [{apiVersion: apps/v1beta1, kind: Deployment, name: other, uid: other}]}
  - POST secret: {ownerReferences: [{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, name: x, uid: $1.metadata.uid}]}
  - PAUSE: 1
  - GET secret/x
  - {DELETE hpa/x: , only: kind}
  - UNTIL GET secret/x 404
  - PAUSE: 1
  - GET secret/kept
  - GET secret/absent
an owner with the right uid and the wrong kind or name is absent:
  - POST cm
  - POST secret: {ownerReferences: [{apiVersion: v1, kind: Service, name: x, uid: $1.metadata.uid}]}
  - POST secret: {name: a, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: other, uid: $1.metadata.uid}]}
  - POST secret: {name: b, ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: $1.metadata.uid}]}
  - POST clusterrole: {ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: $1.metadata.uid}]}
  - UNTIL GET secret: {items.#: 0}
  - UNTIL GET clusterrole/$u 404
a namespaced owner never takes a cluster-scoped object with it:
  - POST cm
  - POST clusterrole: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: x, uid: $1.metadata.uid}]}
  - POST clusterrole: {name: $u-a, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent, uid: absent}]}
  - PAUSE: 1
  - DELETE cm/x
  - PAUSE: 2
  - GET clusterrole/$u
  - GET clusterrole/$u-a
an owner of an unknown kind keeps its dependent whole:
  - POST secret: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent, uid: a}, {apiVersion: $u.example.com/v1, kind: Thing, name: t, uid: b}]}
  - POST secret: {name: plural, ownerReferences: [{apiVersion: v1, kind: configmaps, name: absent, uid: c}]}
  - POST secret: {name: ungrouped, ownerReferences: [{apiVersion: v1, kind: Deployment, name: absent, uid: d}]}
  - PAUSE: 2
  - GET secret: {items.#: 3}
a suspended job with no completions ends without starting:
  - POST job: {spec.completions: 0, spec.suspend: true}
  - {UNTIL GET job/x: {status.conditions.type=Complete.status: "True"}, only: status}
the start time of a job that is suspended:
  - POST job
  - {UNTIL GET job/x: {status.active: 1}, only: status}
  - MERGE job/x: {spec.suspend: true}
  - {UNTIL GET job/x: {status.conditions.0.status: "True", status.terminating: 0}, only: status}
  - PAUSE: 1
  - MERGE job/x: {spec.suspend: false}
  - {UNTIL GET job/x: {status.conditions.0.status: "False", status.active: 1}, only: status}
a namespace waits for a held pod before the rest:
  - POST pod: {finalizers: [a.io/a]}
  - POST netpol
  - DELETE ns/$ns
  - {UNTIL GET ns/$ns: {status.conditions.#: 5}, only: status}
  - GET netpol/x
a namespace waits for what is held, and says so:
  - POST cm: {finalizers: [a.io/a]}
  - DELETE ns/$ns
  - {UNTIL GET ns/$ns: {status.conditions.#: 5}, only: status}
a node's beta labels follow the stable ones:
  - {POST node: {labels: {kubernetes.io/os: linux, beta.kubernetes.io/os: other, kubernetes.io/arch: arm64}}, only: kind}
  - {UNTIL GET node/$u: {metadata.labels.#: 4}, only: metadata.labels}
preemption spares a budget, and marks its victim with a generation:
  - {POST node: {name: $u-a, labels.pool: $u, status: &room {capacity: {cpu: "4", pods: "10"}, conditions: [{type: Ready, status: "True"}]}}, only: kind}
  - {POST node: {name: $u-b, labels.pool: $u, status: *room}, only: kind}
  - POST priority: {name: $u-mid, value: 100}
  - POST priority: {name: $u-high, value: 1000}
  - POST priority: {name: $u-top, value: 10000}
  - POST pod: {name: high, spec.nodeName: $u-a, spec.priorityClassName: $u-high, container.resources.requests.cpu: "2"}
  - POST pod: {name: low, labels.app: x, spec.nodeName: $u-a, container.resources.requests.cpu: "2"}
  - POST pod: {name: mid, labels.app: x, spec.nodeName: $u-b, spec.priorityClassName: $u-mid, container.resources.requests.cpu: "4"}
  - POST pdb: {spec.minAvailable: 2}
  - {UNTIL GET pdb/x: {status.expectedPods: 2}, only: status.expectedPods}
  - POST pod: {spec.schedulerName: null, spec.nodeSelector.pool: $u, spec.tolerations: [{operator: Exists}], spec.priorityClassName: $u-top, container.resources.requests.cpu: "4"}
  - {UNTIL GET pod/x: {status.nominatedNodeName: $u-b}, only: status}
  - {UNTIL GET pod/mid: {metadata.deletionGracePeriodSeconds: 30}, only: status}
a taint marks the pod that it evicts with a generation:
  - {POST node: {spec.taints: [{key: $u, effect: NoExecute}]}, only: kind}
  - POST pod: {spec.nodeName: $u}
  - {UNTIL GET pod/x: {metadata.deletionGracePeriodSeconds: 30}, only: status}
a quota reports the use of only what can be counted:
  - POST quota:
      spec.hard:
        secrets: "1"
        count/things.absent.example.com: "1"
        count/nodes: "1"
        count/events: "9"
        count/events.events.k8s.io: "9"
        count/leases.coordination.k8s.io: "1"
        requests.example.com/gpu: "1"
        limits.example.com/gpu: "1"
        example.com/gpu: "1"
        hugepages-2Mi: 4Mi
        requests.hugepages-2Mi: 4Mi
        limits.ephemeral-storage: 1Gi
        services.nodeports: "1"
        gold.storageclass.storage.k8s.io/requests.storage: 1Gi
        gold.storageclass.storage.k8s.io/other: "1"
        gpu.deviceclass.resource.k8s.io/devices: "1"
  - {UNTIL GET quota/x: {status.used.secrets: "0"}, only: status}
a stateful set that is made anew with a claim template cannot update its pod:
  - POST sts
  - {UNTIL GET pod/x-0: , only: kind}
  - {MERGE pod/x-0/status: {status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}, only: kind}
  - DELETE sts/x?propagationPolicy=Orphan
  - UNTIL GET sts/x 404
  - POST sts: {container.image: "app:2", spec.volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: $u, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}
  - {UNTIL GET pvc: {items.#: 1}, only: items.*.metadata.name}
  - {UNTIL GET event?fieldSelector=reason=FailedUpdate: {items.0.type: Warning}, only: items.0.involvedObject.kind}
  - {GET pod/x-0: , only: spec.volumes.# spec.containers.0.image metadata.ownerReferences}
a stateful set with a long name gets no pods:
  - POST sts: {name: a-name-of-sixty-characters-leaves-a-label-no-room-for-a-hash}
  - {UNTIL GET event?fieldSelector=reason=FailedCreate: {items.0.type: Warning}, only: items.0.involvedObject.kind}
  - GET pod: {items.#: 0}
of equal victims, preemption takes the one that started last:
  - {POST node: {name: $u-a, labels.pool: $u, status: *room}, only: kind}
  - {POST node: {name: $u-b, labels.pool: $u, status: *room}, only: kind}
  - POST priority
  - POST pod: {name: a, spec.nodeName: $u-a, container.resources.requests.cpu: "4"}
  - POST pod: {name: b, spec.nodeName: $u-b, container.resources.requests.cpu: "4"}
  - {MERGE pod/a/status: {status.startTime: "2001-01-01T00:00:00Z"}, only: kind}
  - {MERGE pod/b/status: {status.startTime: "2002-01-01T00:00:00Z"}, only: kind}
  - PAUSE: 2
  - POST pod: {spec.schedulerName: null, spec.nodeSelector.pool: $u, spec.tolerations: [{operator: Exists}], spec.priorityClassName: $u, container.resources.requests.cpu: "4"}
  - {UNTIL GET pod/x: {status.nominatedNodeName: $u-b}, only: status.nominatedNodeName}
a deployment that adopts a larger replica set has found it, and made no progress:
  - POST deploy: {spec.replicas: 4}
  - {UNTIL GET deploy/x: {status.replicas: 4}, only: kind}
  - {DELETE deploy/x?propagationPolicy=Orphan: , only: kind}
  - UNTIL GET deploy/x 404
  - POST deploy: {spec.replicas: 2}
  - {UNTIL GET deploy/x: {status.replicas: 2}, only: status.conditions}
a quota charges a create whose name is taken, until something is deleted:
  - POST quota: {spec.hard: {secrets: "3"}}
  - {UNTIL GET quota/x: {status.used.#: 1}, only: status}
  - POST secret
  - POST secret 409
  - POST secret: {name: other}
  - PAUSE: 0.5
  - POST secret 403: {name: third}
  - DELETE secret/other
  - {UNTIL GET quota/x: {status.used.secrets: "1"}, only: status}
a deployment that is scaled to the size of its only active replica set stalls:
  - POST rs: {spec.replicas: 1, labels.app: x, metadata.annotations: {deployment.kubernetes.io/desired-replicas: "2"}}
  - POST deploy: {container.image: "app:2"}
  - {UNTIL GET deploy/x: {status.replicas: 1}, only: status.replicas}
  - PAUSE: 0.5
  - {GET rs: {items.#: 1}, only: items.*.metadata.annotations}
  - {MERGE deploy/x: {spec.replicas: 2}, only: kind}
  - {UNTIL GET rs: {items.#: 2}, only: kind}
a budget does not follow a scale that changes no pod:
  - POST rs: {pod.schedulerName: none}
  - POST pdb: {spec.maxUnavailable: 1}
  - {UNTIL GET pdb/x: {status.expectedPods: 1}, only: status.expectedPods}
  - PAUSE: 0.5
  - {MERGE rs/x: {spec.replicas: 3, pod.serviceAccountName: absent}, only: kind}
  - {UNTIL GET rs/x: {status.observedGeneration: 2}, only: status.replicas}
  - PAUSE: 0.5
  - {GET pdb/x: {status.expectedPods: 1}, only: status.expectedPods}
a daemon set does not wake for a node that its unbound pod can no longer have:
  - {POST node: {labels.only: $u, spec.taints: [{key: $u, effect: NoSchedule}]}, only: kind}
  - POST ds: {pod.schedulerName: none, pod.tolerations: [{operator: Exists}]}
  - {UNTIL GET ds/x: {status.currentNumberScheduled: 1}, only: status}
  - PAUSE: 0.5
  - {MERGE node/$u: {labels.only: other}, only: kind}
  - PAUSE: 0.5
  - {GET ds/x: {status.desiredNumberScheduled: 1}, only: status}
  - {MERGE ds/x: {labels.a: b}, only: kind}
  - {UNTIL GET ds/x: {status.desiredNumberScheduled: 0}, only: status.desiredNumberScheduled}
