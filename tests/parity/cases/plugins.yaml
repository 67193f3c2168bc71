# The admission plugins that shape pods, claims and nodes. Upstream's read from caches, hence the UNTIL steps.
a pod takes after its service account:
  - POST sa: {automountServiceAccountToken: false, imagePullSecrets: [{name: s}]}
  - UNTIL POST pod: {name: a, spec.serviceAccountName: x}
  - POST pod: {name: b, spec.serviceAccount: x, spec.automountServiceAccountToken: true, spec.initContainers: [{name: i, image: a}]}
  - POST pod 403: {name: c, spec.serviceAccountName: absent}
  - POST pod: {name: d, spec.volumes: [{name: a}], container.volumeMounts: [{name: a, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}
only listed secrets can be mounted:
  - POST sa: {annotations: {kubernetes.io/enforce-mountable-secrets: "true"}, secrets: [{name: a}]}
  - UNTIL POST pod: {spec.serviceAccountName: x, spec.volumes: [{name: a, secret: {secretName: a}}]}
  - POST pod 403: {name: b, spec.serviceAccountName: x, container.envFrom: [{secretRef: {name: b}}]}
  - EDIT pod/x/ephemeralcontainers 500: {spec.ephemeralContainers: [{name: e, image: a, envFrom: [{secretRef: {name: b}}]}]}
a mirror pod gets no account and no secret:
  - POST pod 403: {annotations: &mirror {kubernetes.io/config.mirror: a}, spec.nodeName: $u, spec.serviceAccountName: default}
  - POST pod 403: {annotations: *mirror, spec.nodeName: $u, spec.imagePullSecrets: [{name: s}]}
  - POST pod 403: {annotations: *mirror, spec.nodeName: $u, spec.volumes: [{name: a, csi: {driver: a, nodePublishSecretRef: {name: s}}}]}
  - POST pod?dryRun=All: {annotations: *mirror, spec.nodeName: $u}
limit ranges default and bound:
  - POST limits:
      spec.limits:
        - {type: Container, min: {cpu: 100m}, defaultRequest: {cpu: 200m}, default: {cpu: 400m, memory: 1Gi}, max: {cpu: "1"}, maxLimitRequestRatio: {cpu: "4"}}
        - {type: Pod, max: {memory: 2Gi}}
        - {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 2Gi}}
  - UNTIL POST pvc?dryRun=All 403: {spec.resources.requests.storage: 3Gi}
  - POST pvc?dryRun=All
  - POST pod: {spec.initContainers: [{name: i, image: a, resources: {limits: {cpu: 300m}}}]}
  - POST pod 403: {name: a, container.resources.requests.cpu: 50m}
  - POST pod 403: {name: a, container.resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}}
  - POST pod 403: {name: a, container.resources.limits.memory: 3Gi}
  - EDIT pod/x/resize 403: {container.resources.limits.cpu: "2"}
a pod takes its priority from its class:
  - POST priority: {preemptionPolicy: Never}
  - UNTIL POST pod: {spec.priorityClassName: $u}
  - POST pod 403: {name: a, spec.priorityClassName: $u, spec.priority: 1}
  - POST pod 403: {name: a, spec.priorityClassName: $u, spec.preemptionPolicy: PreemptLowerPriority}
a pod takes after its runtime class:
  - POST runtimeclass: {overhead.podFixed: {cpu: 100m}, scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}}
  - UNTIL POST pod: {spec.runtimeClassName: $u, spec.tolerations: [{key: a, operator: Equal, value: b}, {key: c}]}
  - POST pod 403: {name: a, spec.runtimeClassName: $u, spec.nodeSelector: {a: c}}
  - POST pod 403: {name: a, spec.runtimeClassName: $u, spec.overhead: {cpu: 200m}}
an unbound claim cannot grow:
  - POST pvc
  - MERGE pvc/x 422: {spec.resources.requests.storage: 2Gi}
a bound claim grows only if its class allows it:
  - POST storageclass: {allowVolumeExpansion: true}
  - POST pv: {spec.claimRef: {namespace: $ns, name: x}}
  - {POST pvc: {spec.volumeName: $u}, only: spec}
  - {MERGE pvc/x/status: {status: {phase: Bound, capacity: {storage: 1Gi}}}, only: status.phase}
  - {UNTIL MERGE pvc/x: {spec.resources.requests.storage: 2Gi}, only: spec}
  - MERGE storageclass/$u: {allowVolumeExpansion: false}
  - UNTIL MERGE pvc/x?dryRun=All 403: {spec.resources.requests.storage: 3Gi}
  - MERGE pvc/x 422: {spec.resources.requests.storage: 1Gi}
