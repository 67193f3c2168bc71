# What the generator cannot reach in workloads, volumes and nodes: rows, selectors, scales and updates in steps.
rows of workloads:
  - POST rs: {spec.replicas: 0}
  - {GET rs?includeObject=None: , headers: &table {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}}
  - POST rc: {spec.replicas: 0}
  - {GET rc?includeObject=None: , headers: *table}
  - POST sts: {spec.replicas: 0}
  - {GET sts/x?includeObject=None: , headers: *table}
  - POST podtemplate
  - {GET podtemplate?includeObject=None: , headers: *table}
  - POST cronjob: {spec.timeZone: Europe/Paris, spec.suspend: true}
  - {GET cronjob?includeObject=None: , headers: *table}
rows of a daemon set: [POST ds, {GET ds?includeObject=None: , headers: *table}]
rows of a revision:
  - POST revision: {ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: a, uid: a, controller: true}]}
  - {GET revision?includeObject=None: , headers: *table}
rows of configuration:
  - POST cm: {data: {a: b}, binaryData: {c: YQ==}}
  - {GET cm/x?includeObject=None: , headers: *table}
  - POST sa: {secrets: [{name: a, kind: Secret}]}
  - {GET sa/x?includeObject=None: , headers: *table}
  - POST ns
  - {GET ns/$u?includeObject=None: , headers: *table}
rows of volumes:
  - POST pv: {spec.accessModes: [ReadWriteMany, ReadWriteOnce], spec.volumeAttributesClassName: a}
  - {GET pv/$u?includeObject=None: , headers: *table, ignore: rows.0.cells.4}
  - POST pvc: {spec.volumeName: absent}
  - {GET pvc?includeObject=None: , headers: *table}
rows of a node:
  - POST node: {labels: {node-role.kubernetes.io/b: "", kubernetes.io/role: a}, spec.unschedulable: true, status.addresses: [{type: InternalIP, address: 192.0.2.1}]}
  - {GET node/$u?includeObject=None: , headers: *table}
  - GET node?fieldSelector=spec.unschedulable=true,metadata.name=$u
a job under another manager:
  - POST job: {spec.managedBy: example.com/none, spec.parallelism: 2}
  - &row {GET job?includeObject=None: , headers: *table}
  - MERGE job/x/status: {status: {startTime: "2001-02-03T04:05:06Z", succeeded: 1, conditions: [&met {type: SuccessCriteriaMet, status: "True"}]}}
  - MERGE job/x/status 422: {status: {succeeded: 0, conditions: null}}
  - MERGE job/x/status: {status: {completionTime: "2001-02-03T05:05:06Z", conditions: [*met, {type: Complete, status: "True"}]}}
  - *row
  - GET job?fieldSelector=status.successful=1
a suspended job can be steered:
  - POST job: {spec.managedBy: example.com/none, spec.suspend: true, spec.template.metadata.labels: {a: b}}
  - MERGE job/x: {pod.nodeSelector: {a: b}, pod.tolerations: [{operator: Exists}], spec.template.metadata.labels.c: d}
  - MERGE job/x 422: {pod.hostname: a}
  - MERGE job/x: {spec.suspend: false}
  - MERGE job/x 422: {pod.nodeSelector: {a: c}}
an indexed job is elastic:
  - POST job: {spec.managedBy: example.com/none, spec.completionMode: Indexed, spec.completions: 2, spec.parallelism: 2}
  - MERGE job/x: {spec.completions: 3, spec.parallelism: 3}
  - MERGE job/x 422: {spec.completions: 4}
scales and counts:
  - POST rc: {spec.replicas: 0}
  - {GET rc/x/scale: , only: spec status}
  - POST rs: {spec.replicas: 0}
  - {GET rs/x/scale: , only: spec status}
  - GET rs?fieldSelector=status.replicas=0 400
  - {GET rc?fieldSelector=status.replicas=1: , only: items}
a daemon set counts its templates: [POST ds, MERGE ds/x: {spec.minReadySeconds: 1}, MERGE ds/x: {pod.hostname: a}]
a claim gets its class once:
  - POST pvc: {spec.storageClassName: null, annotations: {volume.beta.kubernetes.io/storage-class: $u}}
  - MERGE pvc/x 422: {spec.storageClassName: other}
  - MERGE pvc/x: {spec.storageClassName: $u}
  - MERGE pvc/x 422: {annotations: {volume.beta.kubernetes.io/storage-class: other}}
a volume's deprecated labels can be replaced:
  - POST pv: {spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/os, operator: In, values: [a]}]}]}
  - MERGE pv/$u: {spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [a]}]}]}
  - MERGE pv/$u 422: {spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [b]}]}]}
