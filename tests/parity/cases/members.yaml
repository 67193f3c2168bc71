# What becomes of StatefulSets, DaemonSets and disruption budgets. No pod here ever runs.
a stateful set keeps revisions, and goes back to one:
  - POST sts: {spec.replicas: 0, annotations.note: kept}
  - UNTIL GET revision: {items.#: 1}
  - MERGE sts/x: {spec.template.metadata.labels.more: one}
  - {UNTIL GET sts/x: {status.observedGeneration: 2}, only: status, ignore: status.*Revision}
  - MERGE sts/x: {spec.template.metadata.labels.more: null}
  - {UNTIL GET revision?labelSelector=!more: {items.0.revision: 3}, only: items.*.data items.*.revision}
a stateful set hands a claim to the pod that it loses:
  - POST sts:
      spec.ordinals.start: 3
      spec.template.metadata.finalizers: [a.io/a]
      spec.persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}
      spec.volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: $u, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  - UNTIL GET pod/x-3
  - {UNTIL GET pvc/data-x-3: {metadata.ownerReferences.0.kind: StatefulSet}, only: metadata.ownerReferences}
  - MERGE sts/x: {spec.replicas: 0}
  - {UNTIL GET pvc/data-x-3: {metadata.ownerReferences.0.kind: Pod}, only: metadata.ownerReferences}
  - {MERGE pod/x-3: {finalizers: null}, only: kind}
a daemon set pins a pod to its node:
  - POST node: {labels.only: $u}
  - POST ds: {pod.hostNetwork: true, pod.tolerations: [{operator: Exists, effect: NoSchedule}]}
  - UNTIL GET pod: {items.#: 1}
  - {UNTIL GET ds/x: {status.currentNumberScheduled: 1}, only: status}
  - GET revision
a budget counts from the workload:
  - POST deploy: {spec.replicas: 3}
  - POST pdb: {spec.maxUnavailable: 34%}
  - {UNTIL GET pdb/x: {status.expectedPods: 3}, only: status}
a budget cannot count from a job:
  - POST pdb: {spec.maxUnavailable: 1}
  - {UNTIL GET pdb/x: {status.observedGeneration: 1}, only: kind}
  - POST job: {spec.template.metadata.labels.app: x}
  - {UNTIL GET pdb/x: {status.conditions.0.reason: SyncFailed}, only: status}
