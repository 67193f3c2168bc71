# Behaviour of stored objects that people rely on or have reported.

apply leaves a map that only a shared owner filled:
  - {'POST podtemplate?fieldManager=three': {template.spec.containers.0.securityContext.runAsUser: 2}}
  - {'APPLY podtemplate/x?fieldManager=one&force=true': {template.spec.containers: [{name: c, securityContext: {runAsUser: 3}}]}}
  - {'APPLY podtemplate/x?fieldManager=one': {template.spec.containers: [{name: c}]}}

apply of a whole float:
  - {APPLY deploy/x: {spec.replicas: 0.0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i}]}}

apply swaps a volume that an update first made:
  - {'POST deploy?fieldManager=three': {spec.replicas: 0, pod.volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]}}
  - {'APPLY deploy/x?fieldManager=one&force=true': {pod.volumes: [{name: v, persistentVolumeClaim: {claimName: b}}]}}
  - {'APPLY deploy/x?fieldManager=one': {pod.volumes: [{name: v, emptyDir: {}}]}}

apply warns of nothing that it prunes:
  - {POST crd: {schema: {type: object, properties: {t: {type: object, properties: {metadata: {type: object}}}}}}}
  - {'APPLY widget/b?fieldValidation=Strict': {spec: {t: {metadata: {labels: {a: b}}}}}}
  - {'APPLY widget/c?fieldValidation=Strict': {spec: {t: {metadata: {creationTimestamp: null}}}}}
  - {'POST widget?fieldValidation=Strict 400': {spec: {t: {metadata: {labels: {a: b}}}}}}

managedFields cleared by an empty list:
  - {POST cm: {data.a: b}}
  - {JSONPATCH cm/x: [{op: replace, path: /metadata/managedFields, value: []}]}

scale as a table:
  - {POST deploy: {spec.replicas: 0}}
  - {GET deploy/x/scale: null, headers: {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}, only: columnDefinitions.*.name}

smp budget selector replaces:
  - POST pdb
  - {STRATEGIC pdb/x: {spec.selector.matchLabels.b: c}}

smp directive in a list that does not merge:
  - {POST deploy: {spec.replicas: 0, pod.tolerations: [{key: a, operator: Exists}]}}
  - {STRATEGIC deploy/x 422: {pod.tolerations: [{$patch: replace}, {key: b, operator: Exists}]}}
  - {STRATEGIC deploy/x: {pod.tolerations: [{key: b, $patch: delete}]}}

smp duplicate env around another with no order:
  - {POST podtemplate: {template.spec.containers.0.env: [{name: D, value: '1'}, {name: A, value: x}, {name: D, value: '2'}, {name: B}]}}
  - {STRATEGIC podtemplate/x: {template.spec.containers: [{name: c, env: [{name: B, value: z}]}]}}

smp merge directive and wrong types:
  - {POST deploy: {spec.replicas: 0, container.ports: [{containerPort: 80}]}}
  - {STRATEGIC deploy/x 500: {pod.containers: [{$patch: merge}]}}
  - {STRATEGIC deploy/x 422: {pod.containers: [{name: c, ports: [{containerPort: '80'}]}]}}
  - {STRATEGIC deploy/x 422: {pod.containers: {name: c}}}
  - {STRATEGIC deploy/x: {spec.unknown: {a: b}}}
  - {STRATEGIC deploy/x: {pod.containers: [{name: c, ports: [{containerPort: 80.0, name: a}]}]}}

smp retainKeys in a new list element:
  - {POST deploy: {spec.replicas: 0, pod.volumes: [{name: a, emptyDir: {}}]}}
  - {STRATEGIC deploy/x: {pod.volumes: [{name: b, $retainKeys: [name, secret], secret: {secretName: s}}]}}
  - {STRATEGIC deploy/x: {pod.volumes: [{name: a, $retainKeys: [name, secret], emptyDir: null, secret: {secretName: s}}]}}

ssa a list becomes atomic in the definition:
  - &every_shape {POST crd: {schema: {type: object, properties: {x: {type: string}, o: {type: object, properties: {a: {type: boolean}, b: {type: string}}}, r: {type: object, required: [e], properties: {e: {type: boolean}}}, n: {type: object, nullable: true, required: [v], properties: {v: {type: integer}}}, m: {type: object, additionalProperties: {type: string}}, l: {type: array, items: {type: string}}, s: {type: array, x-kubernetes-list-type: set, items: {type: string}}, k: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, required: [name], properties: {name: {type: string}, v: {type: string}}}}, i: {type: integer, format: int32}, f: {type: number}, ns: {type: string, nullable: true}}}}}
  - {'APPLY widget/x?fieldManager=one': {spec: {k: [{name: a}], m: {a: b}}}}
  - {EDIT crd/widgets.$u.example.com: {schema.properties.k: {type: array, items: {type: object, properties: {name: {type: string}}}}, schema.properties.m.x-kubernetes-map-type: atomic, version.additionalPrinterColumns: &changed [{name: Changed, type: string, jsonPath: .kind}]}}
  - &served {'UNTIL GET widget?labelSelector=none': {columnDefinitions.1.name: Changed}, headers: {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}, only: kind}
  - {'APPLY widget/x?fieldManager=two 409': {spec: {k: [{name: b}], m: {c: d}}}}

ssa autoscaler through both versions:
  - {APPLY hpa1/x: {spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}}}
  - {'APPLY hpa/x?fieldManager=two 409': {spec.metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]}}

ssa map emptied:
  - *every_shape
  - {APPLY widget/x: {spec: {x: a, m: {a: b}}}}
  - {APPLY widget/x 422: {spec: {x: a, m: {}}}}

ssa null at creation of a custom object:
  - *every_shape
  - {APPLY widget/x 422: {spec: {x: null, o: null, l: null}}}

ssa null clears a nullable object:
  - *every_shape
  - {APPLY widget/x: {spec: {x: a, n: {v: 1}}}}
  - {APPLY widget/x: {spec: {x: a, n: null}}}

ssa null clears a security context:
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i, securityContext: {runAsUser: 1}}]}}
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i, securityContext: null}]}}

ssa null clears an ingress default backend:
  - {APPLY ingress/x: {spec: {defaultBackend: {service: {name: s, port: {number: 80}}}, rules: [{host: a.b}]}}}
  - {APPLY ingress/x: {spec: {defaultBackend: null, rules: [{host: a.b}]}}}

ssa null clears rollingUpdate for Recreate:
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i}], spec.strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}}
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i}], spec.strategy: {type: Recreate, rollingUpdate: null}}}

ssa null on an object that is not nullable:
  - *every_shape
  - {APPLY widget/x: {spec: {x: a, o: {a: true}}}}
  - {APPLY widget/x 422: {spec: {x: a, o: null}}}

ssa null swaps a volume source:
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i}], pod.volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]}}
  - {APPLY deploy/x: {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, pod.containers: [{name: c, image: i}], pod.volumes: [{name: v, persistentVolumeClaim: null, emptyDir: {}}]}}

ssa spec emptied:
  - *every_shape
  - {APPLY widget/x: {spec: {}}}
  - {APPLY widget/x: {spec.x: a}}
  - {APPLY widget/x 422: {spec: {}}}

status default shows in get list and watch:
  - {POST crd: {version.subresources.status: {}, root.properties.status: {type: object, default: {observedGeneration: -1}, properties: {phase: {type: string}, observedGeneration: {type: integer}}}}}
  - UNTIL GET widget
  - {'WATCH widget?resourceVersion=$2.metadata.resourceVersion': 1}
  - {POST widget: null, only: kind}
  - GET widget/x
  - GET widget
  - GET widget/x/status

status default with the subresource:
  - {POST crd: {version.subresources.status: {}, root.properties.status: {type: object, default: {phase: New}, properties: {phase: {type: string}, observed: {type: integer, default: -1}}}}}
  - POST widget
  - GET widget/x
  - {APPLY widget/y: {spec.a: 1}}
  - {MERGE widget/x/status: {status: null}}

status write after spec becomes required:
  - {POST crd: {version.subresources.status: {}}}
  - POST widget
  - {EDIT crd/widgets.$u.example.com: {root.required: [spec], version.additionalPrinterColumns: *changed}}
  - *served
  - {MERGE widget/x/status: {status.a: 1}}

yaml as typed:
  - {APPLY podtemplate/a: "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: a}\ntemplate:\n  spec:\n    containers:\n    - &c {name: c, image: i}\n    - <<: *c\n      name: d\n    volumes:\n    - name: v\n      secret: {secretName: s, defaultMode: 0644}\n    - name: w\n      secret: {secretName: s, defaultMode: 0o400}\n    - name: z\n      secret: {secretName: s, defaultMode: 0008}\n    hostNetwork: yes\n    terminationGracePeriodSeconds: 1_0\n"}
  - {APPLY cm/b: "---\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata:\r\n  name: b\r\ndata:\r\n  1: a\r\n  on: b\r\n  d: 2001-01-01\r\n  t: 12:30\r\n  e: =\r\n  1.50: x\r\n  m: |+\r\n    a\r\n\r\n"}
  - {APPLY cm/c 500: 'apiVersion: v1

      kind: ConfigMap

      metadata: {name: c}

      data: {a: no}

      '}
  - {APPLY cm/d: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: d}\ndata:\n  a: x\n  a: z\n"}
  - {APPLY cm/e: "\uFEFFapiVersion: v1\nkind: ConfigMap\nmetadata: {name: e}\ndata:\n  a:\n  b: !!str 1\n  c: !!binary aGk=\n---\nkind: Other\n"}
  - {APPLY cm/f 400: "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: f\n  labels:\n  annotations:\ndata:\n  a: 1e3x\n  b: 1.2.3\n  c: a\tb\n  d: http://a:80/#x\n  e: \"\\/\"\n"}
  - {APPLY podtemplate/g: "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: g}\ntemplate:\n  spec:\n    terminationGracePeriodSeconds: 3e1\n    containers:\n    - name: c\n      image: i\n      env:\n      ports:\n      - containerPort: 80.0\n      resources: {limits: {cpu: .5, memory: 1e9}}\n"}
  - {APPLY podtemplate/h: "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: h}\ntemplate:\n  spec:\n    containers:\n    - name: c\n      image: i\n      args:\n      - a\n      -\n      env:\n      - name: A\n        value:\n    imagePullSecrets:\n    - name:\n"}
  - {APPLY podtemplate/i 422: "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: i}\ntemplate:\n  spec:\n    containers: [{name: c, image: i}]\n    imagePullSecrets: [{}]\n    tolerations: [null]\n"}

yaml key that overrides a merged one warns:
  - {APPLY podtemplate/a: "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: a}\ntemplate:\n  spec:\n    containers:\n    - &c {name: c, image: i}\n    - <<: *c\n      name: d\n"}

an empty list is owned where an absent one is written as null:
  - {POST role: {rules: []}}
  - {'MERGE role/x?fieldManager=two': {rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}}
  - {'MERGE role/x?fieldManager=three': {rules: [{apiGroups: [''], resources: [pods], verbs: [get], resourceNames: []}]}}

an empty list or map is a change:
  - POST netpol
  - {MERGE netpol/x: {spec.egress: []}, expect: {metadata.generation: 2}}
  - {POST secret: {immutable: true}}
  - {MERGE secret/x 422: {data: {}}}
  - POST storageclass
  - {MERGE storageclass/$u ANY: {parameters: {}}}

an empty list or map is not defaulted, or is forbidden:
  - {POST hpa 422: {spec.behavior.scaleUp.policies: []}}
  - {POST pod 403: {spec.overhead: {}}}
  - {POST pod 422: {spec.resources: {limits: {cpu: '1'}, claims: []}}}
  - {POST crd 422: {schema.dependencies: {}}}

a fraction of a second is a change:
  - {POST job: {spec.managedBy: example.com/none}}
  - {MERGE job/x/status: {status.startTime: '2001-02-03T04:05:06.5Z'}}
  - {MERGE job/x/status 422: {status.startTime: '2001-02-03T04:05:06.5Z'}}

a whole float in a custom object is not an integer:
  - {POST crd: {schema: {type: object, properties: {a: {type: integer}, b: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}, c: {type: number, multipleOf: 1.5}}}}}
  - {POST widget: {spec.a: 2}}
  - {MERGE widget/x: {spec.a: 2.0}, expect: {metadata.generation: 2}}
  - {MERGE widget/x 422: {spec.b: 2.0}}
  - {MERGE widget/x 422: {spec.c: 1.0}}
  - {APPLY widget/x: {spec.b: 2.0}}

a default that was only read follows the definition:
  - {POST crd: {version.subresources.status: {}, root.properties.status: {type: object, default: {phase: New}, properties: {phase: {type: string}}}}}
  - POST widget
  - {EDIT crd/widgets.$u.example.com: {root.properties.status.default.phase: Newer}}
  - {UNTIL GET widget/x: {status.phase: Newer}}

managers of two versions conflict:
  - {POST crd: {spec.versions.1: {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}}}}}}}
  - {'APPLY widget2/x?fieldManager=one': {spec.a: 1}}
  - {'APPLY widget/x?fieldManager=two 409': {spec.b: 1}}
  - {'APPLY widget/x?fieldManager=one': {spec.c: 1}}

a write to one form of an Event drops the other form's managers:
  - {'APPLY event/x?fieldManager=one': {involvedObject.namespace: $ns, labels.a: b}}
  - {'APPLY event1/x?fieldManager=two': {labels.a: c}}
  - 'DELETE event/x?propagationPolicy=Orphan'
  - GET event/x 404

the scale of a custom object:
  - {POST crd: {version.subresources.scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}}
  - {POST widget: {spec.a: 1}}
  - {MERGE widget/x/scale 400: {}}
  - {MERGE widget/x/scale 422: {spec.replicas: -1}}
  - {MERGE widget/x/scale: {spec.replicas: 1}}
  - {GET widget/x/scale: null, headers: {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}}

a merge patch drops nulls inside a list:
  - POST crd
  - POST widget
  - {MERGE widget/x: {spec.a: [{b: null, c: 1}]}, expect: {spec.a: [{c: 1}]}}

a list element takes the place of one that the patch deletes:
  - {POST podtemplate: {template.spec.containers.0.env: [{name: A}, {name: B}, {name: C}]}}
  - {STRATEGIC podtemplate/x: {template.spec.containers: [{name: c, $setElementOrder/env: [{name: D}], env: [{name: D}, {name: A, $patch: delete}]}]}}
  - {STRATEGIC podtemplate/x: {template.spec.containers: [{name: c, $setElementOrder/env: [{name: E}], env: [{name: E}]}]}}

the scale of a Deployment as a table:
  - {POST deploy: {spec.replicas: 0}}
  - {GET deploy/x/scale: null, headers: {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}}

yaml documents, tags and keys:
  - {APPLY cm/a: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {1.23456789: a}\n---\n["}
  - {APPLY cm/b 400: "---\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"}
  - {APPLY cm/c 400: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {a: !!int x}"}

a directive that names no list:
  - POST cm
  - {STRATEGIC cm/x 400: {metadata.$setElementOrder: [a]}}
  - {STRATEGIC cm/x 400: {metadata.$deleteFromPrimitiveList: [a]}}

owners stay in a map of untyped values that becomes atomic:
  - {POST crd: {schema: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}}}
  - {'APPLY widget/x?fieldManager=one': {spec.a: 1}}
  - {EDIT crd/widgets.$u.example.com: {schema.x-kubernetes-map-type: atomic, version.additionalPrinterColumns: *changed}}
  - *served
  - {MERGE widget/x: {labels.a: b}}

an APIService's status cannot start its deletion:
  - POST apiservice
  - {MERGE apiservice/v1.$u.example.com/status 422: {metadata.deletionTimestamp: '2001-01-01T00:00:00Z'}}
  - {DELETE apiservice/v1.$u.example.com: , only: kind}

the metadata in a write to a ServiceCIDR's status:
  - {POST servicecidr: {spec.cidrs: [198.51.100.64/28]}, only: kind}
  - {MERGE servicecidr/$u/status: {labels.a: b, metadata.deletionTimestamp: '2001-01-01T00:00:00Z'}, expect: {metadata.labels: null}, only: spec}
  - {MERGE servicecidr/$u/status 422: {metadata.deletionGracePeriodSeconds: 5}}

the metadata in a write to a pod's subresources:
  - POST pod
  - {MERGE pod/x/status: {labels.status: b, metadata.deletionTimestamp: '2001-01-01T00:00:00Z'}}
  - {MERGE pod/x/status 422: {metadata.deletionGracePeriodSeconds: 5}}
  - {MERGE pod/x/resize: {labels.resize: b, metadata.deletionTimestamp: '2001-01-01T00:00:00Z'}}
  - {MERGE pod/x/resize 422: {metadata.deletionGracePeriodSeconds: 5}}
  - {MERGE pod/x/ephemeralcontainers: {labels.ephemeralcontainers: b, metadata.deletionTimestamp: '2001-01-01T00:00:00Z'}}
  - {MERGE pod/x/ephemeralcontainers 422: {metadata.deletionGracePeriodSeconds: 5}}

a Job whose status is written without labels gets its template's:
  - POST job
  - {MERGE job/x/status: {spec: null, metadata.labels: null}, only: metadata.labels}

a ReplicationController whose status is written without labels gets its template's:
  - POST rc
  - {MERGE rc/x/status: {spec: null, metadata.labels: null}, only: metadata.labels}

a Service that is created through its status must list its cluster IPs:
  - {'APPLY svc/x/status?fieldManager=one 422': {spec.clusterIP: None}}
  - {'APPLY svc/x/status?fieldManager=one 422': {spec.clusterIP: None, spec.ports: [{port: 80}]}}
  - {'APPLY svc/x/status?fieldManager=one': {spec.clusterIP: None, spec.clusterIPs: [None]}}

a rule cannot read a whole float as an int-or-string:
  - POST crd:
      schema:
        type: object
        properties:
          one: {x-kubernetes-int-or-string: true, x-kubernetes-validations: [{rule: self == 1}]}
          list: {type: array, maxItems: 2, items: {x-kubernetes-int-or-string: true}, x-kubernetes-validations: [{rule: 'self[0] == 1'}]}
          map: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}, x-kubernetes-validations: [{rule: self.a == 1}]}
  - {POST widget 422: {spec.one: 1.0}}
  - {POST widget 422: {spec.list: [1.0]}}
  - {POST widget 422: {spec.map.a: 1.0}}
  - {POST widget: {spec: {one: 1, list: [1, 1.0], map: {a: 1, b: 1.0}}}}

equal objects may differ in the name of a null or unknown property:
  - POST crd:
      schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations: [{rule: self == oldSelf}]
        properties: {typed: {type: integer, nullable: true}, untyped: {x-kubernetes-preserve-unknown-fields: true}}
  - {POST widget: {spec.a: 1}}
  - {MERGE widget/x 422: {spec.a: 2}}
  - {MERGE widget/x 422: {spec.b: 1}}
  - {MERGE widget/x 422: {spec: {a: null, typed: 1}}}
  - {MERGE widget/x 422: {spec: {a: null, untyped: 1}}}
  - {MERGE widget/x: {spec: {a: null, b: 1}}}
  - {JSONPATCH widget/x: [{op: replace, path: /spec, value: {typed: null}}]}

a write to the scale that changes nothing keeps the time of an entry that stays in its place:
  - {POST crd: {version.subresources.scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}}
  - {'APPLY widget/x?fieldManager=one': {spec.replicas: 1}}
  - {'MERGE widget/x?fieldManager=two': {spec.replicas: 2}}
  - {'MERGE widget/x/scale?fieldManager=three': {spec.replicas: 2}}
  - GET widget/x

a set of numbers that holds a whole one equals nothing:
  - POST crd:
      schema:
        type: object
        properties:
          set: {type: array, maxItems: 9, items: {type: number}, x-kubernetes-list-type: set, x-kubernetes-validations: [{rule: self == oldSelf}]}
          list: {type: array, maxItems: 9, items: {type: number}, x-kubernetes-validations: [{rule: self == oldSelf}]}
  - {POST widget: {spec: {set: [1.5, 2.5], list: [1]}}}
  - {MERGE widget/x: {spec.set: [2.5, 1.5]}}
  - {POST widget: {metadata.name: whole, spec.set: [1, 2.5]}}
  - {MERGE widget/whole 422: {labels.a: b}}
  - {MERGE widget/whole: {spec.set: [1.0, 2.5]}}

a whole float repeats an integer in a key of two fields:
  - POST crd:
      schema:
        type: object
        properties:
          ports:
            type: array
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [name, port]
            items: {type: object, required: [name, port], properties: {name: {type: string}, port: {type: integer}}}
  - {POST widget 422: {spec.ports: [{name: a, port: 1.0}, {name: a, port: 1}]}}

a Service that was created through its status gains no family by preferring two:
  - {'APPLY svc/x/status?fieldManager=one': {spec.ports: [{port: 80}]}}
  - {MERGE svc/x: {spec.ipFamilyPolicy: PreferDualStack}}

kubectl takes over a whole number that a client-side apply spelled as a float:
  - POST crd: {spec.versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}]}
    only: kind
  - {'UNTIL POST widget?fieldManager=client-side': {spec: {size: 2.0}, metadata.annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"$u.example.com/v1","kind":"Widget","spec":{"size":2.0}}'}}}
  - {'APPLY widget/x?fieldManager=kubectl': {spec: {size: 3}}}

init containers without names are no duplicates of each other:
  - POST pod 422: {spec.initContainers: [{image: a}, {image: a}]}

an apply or a strategic patch respells a whole float in raw JSON, which is a change:
  - POST revision: {data.a: 1.0}
  - MERGE revision/x: {labels.a: b}
  - STRATEGIC revision/x 422: {labels.a: c}
  - APPLY revision/x 422: {labels.b: c}
  - APPLY revision/x: {labels.a: b}
  - POST claim: {spec.devices.config: &opaque [{opaque: {driver: example.com, parameters: {a: 1.0}}}]}
  - STRATEGIC claim/x 422: {labels.a: c}
  - POST claimtemplate: {spec.spec.devices.config: *opaque}
  - APPLY claimtemplate/x 422: {labels.a: c}
  - POST deviceclass: {spec.config: *opaque}
  - STRATEGIC deviceclass/$u: {labels.a: c}

a property that no rule can name must still have its type to be compared:
  - POST crd:
      schema: {type: object, x-kubernetes-validations: [{rule: self == oldSelf}], properties: {a: &untyped {x-kubernetes-preserve-unknown-fields: true}}}
  - POST widget: {spec.a: 1}
  - POST widget: {name: nested, spec.a: {b: 1}}
  - POST widget: {name: fit, spec.a: {b: [1, {c: 1}]}}
  - EDIT crd/widgets.$u.example.com:
      schema.properties.a: {type: object, additionalProperties: {type: array, items: *untyped}}
      version.additionalPrinterColumns: *changed
  - *served
  - MERGE widget/x 422: {labels.a: b}
  - MERGE widget/nested 422: {labels.a: b}
  - MERGE widget/fit: {labels.a: b}
  - MERGE widget/fit 422: {spec.a.b: [1.0, {c: 1}]}

an element that is applied without any field goes at the next apply:
  - POST crd: {schema: {type: object, properties: {l: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port], items: {type: object, properties: {port: {type: integer, default: 1}}}}}}}
  - APPLY widget/x: {spec.l: [{}, {port: 2}]}
  - APPLY widget/x: {spec.l: [{}, {port: 2}]}
  - APPLY widget/alone: {spec.l: [{}]}
  - APPLY widget/alone 422: {spec.l: [{}]}
  - {APPLY pvc/x: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: none}}, only: kind}
  - {APPLY pvc/x/status: {status.conditions: [{type: "", reason: a}, {type: a}]}, only: status.conditions}
  - {APPLY pvc/x/status: {status.conditions: [{}, {type: a}]}, only: status.conditions}

an apply that only respells a whole float in raw JSON changes nothing:
  - {'POST revision?fieldManager=one': {data.a: 1.0}}
  - {'APPLY revision/x?fieldManager=one&force=true': {data.a: 1}}
  - GET revision/x
  - {'APPLY revision/x?fieldManager=two': {data.a: 1}}
  - {'APPLY revision/x?fieldManager=two&force=true 422': {data.a: 2}}

a write that respells the raw JSON of a revision is a change:
  - POST revision: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"x"},"revision":1,"data":{"b":2,"a":1}}'
  - MERGE revision/x: {labels.a: b}
  - STRATEGIC revision/x 422: {labels.a: c}
  - APPLY revision/x 422: {labels.b: c}
  - APPLY revision/x: {labels.a: b}
  - PUT revision/x 422: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"x"},"revision":1,"data":{"a":1,"b":2}}'
  - PUT revision/x: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"x"},"revision":1,"data":{"b":2,"a":1}}'
  - POST revision: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"y"},"revision":1,"data":{"a": 1, "b": 2}}'
  - MERGE revision/y 422: {labels.a: b}
  - JSONPATCH revision/y 422: [{op: add, path: /metadata/labels, value: {a: b}}]
  - PUT revision/y 422: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"y"},"revision":1,"data":{"a":1,"b":2}}'
  - PUT revision/y: '{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"y"},"revision":1,"data":{"a": 1, "b": 2}}'

a write that respells the raw JSON of a claim is a change:
  - POST claim: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"x"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"b":2,"a":1}}}]}}}'
  - MERGE claim/x: {labels.a: b}
  - STRATEGIC claim/x 422: {labels.a: c}
  - APPLY claim/x 422: {labels.b: c}
  - APPLY claim/x: {labels.a: b}
  - PUT claim/x 422: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"x"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"a":1,"b":2}}}]}}}'
  - PUT claim/x: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"x"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"b":2,"a":1}}}]}}}'
  - POST claim: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"y"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"a": 1, "b": 2}}}]}}}'
  - MERGE claim/y 422: {labels.a: b}
  - JSONPATCH claim/y 422: [{op: add, path: /metadata/labels, value: {a: b}}]
  - PUT claim/y 422: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"y"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"a":1,"b":2}}}]}}}'
  - PUT claim/y: '{"apiVersion":"resource.k8s.io/v1","kind":"ResourceClaim","metadata":{"name":"y"},"spec":{"devices":{"config":[{"opaque":{"driver":"a.io","parameters":{"a": 1, "b": 2}}}]}}}'

an empty caBundle that comes or goes raises the generation:
  - POST validatinghook
  - {EDIT validatinghook/$u: {webhooks.0.clientConfig.caBundle: ""}, expect: {metadata.generation: 2}}
  - {EDIT validatinghook/$u: {webhooks.0.clientConfig.caBundle: ""}, expect: {metadata.generation: 2}}
  - {MERGE validatinghook/$u: {labels.a: b}, expect: {metadata.generation: 3}}

the first write to a claim, or to a job without labels, is stored even if it changes nothing:
  - POST pvc
  - MERGE pvc/x: {}
  - MERGE pvc/x 409: {metadata.resourceVersion: $1.metadata.resourceVersion}
  - POST job
  - MERGE job/x: {}
  - MERGE job/x 409: {metadata.resourceVersion: $4.metadata.resourceVersion}

a volume's node affinity that loses its keys is refused for those alone:
  - POST pv:
      spec.nodeAffinity.required.nodeSelectorTerms:
        - matchExpressions: [{key: a, operator: In, values: [b]}]
          matchFields: [{key: metadata.name, operator: In, values: [n1]}]
  - MERGE pv/$u 422:
      spec.nodeAffinity.required.nodeSelectorTerms:
        - matchExpressions: [{operator: In, values: [b]}]
          matchFields: [{operator: In, values: [n1]}]

a second apply of an empty map removes it if only an empty set in it has an owner:
  - POST crd:
      schema:
        type: object
        properties:
          sizes: {type: array, items: {type: integer}, x-kubernetes-list-type: set}
          count: {type: integer, default: 1}
  - APPLY widget/x?fieldManager=one: {spec: {}}
  - MERGE widget/x?fieldManager=two: {spec: {sizes: []}}
  - {'APPLY widget/x?fieldManager=one': {spec: {}}, expect: {metadata.generation: 3}}

immutable bytes that are sent as null count as changed:
  - APPLY secret/x: {data: {a: null}, immutable: true}
  - APPLY secret/x 422: {data: {a: null}, immutable: true}
  - APPLY secret/x: {data: {a: ""}, immutable: true}
  - APPLY cm/x: {binaryData: {a: null}, immutable: true}
  - APPLY cm/x 422: {binaryData: {a: null}, immutable: true}

a bound claim whose requests are emptied is refused for its size alone:
  - POST pvc
  - MERGE pvc/x/status: {status.phase: Bound}
  - MERGE pvc/x 422: {spec.resources.requests.storage: null}

a null in a keyed list is the duplicate of an element with no key:
  - POST crd:
      schema:
        type: object
        properties:
          ports:
            type: array
            items: {type: object, required: [name], properties: {name: {type: string}}}
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [name]
  - POST widget 422: {spec: {ports: [null, {}]}}
  - POST widget 422: {spec: {ports: [null, {name: a}]}}

cells of a custom kind are printed as Go prints them:
  - {POST crd: {version.additionalPrinterColumns: [{name: a, type: string, jsonPath: .spec.none}, {name: b, type: string, jsonPath: .spec.large}, {name: c, type: string, jsonPath: .spec.map}, {name: d, type: string, jsonPath: .spec.small}, {name: e, type: string, jsonPath: .spec.absent}]}, only: kind}
  - {POST widget: {spec: {none: null, large: 1.0e+21, map: {a: '<&>'}, small: 0.00001}}, only: kind}
  - {GET widget: null, headers: {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}, only: rows.*.cells}

only the status and the scale have tables:
  - POST pod
  - {GET pod/x/status: null, headers: &table {Accept: application/json;as=Table;v=v1;g=meta.k8s.io}, only: kind}
  - {GET pod/x/resize 406: null, headers: *table}
  - {GET pod/x/ephemeralcontainers 406: null, headers: *table}
  - {POST csr: null, only: kind}
  - {GET csr/$u/approval 406: null, headers: *table}

a patch that changes a custom object's type is refused for that field:
  - POST crd
  - POST widget
  - {MERGE widget/x 422: {kind: Other}}
  - {MERGE widget/x 422: {apiVersion: other.example.com/v1}}

an eviction's mark has no generation, and a binding's precondition is the pod's:
  - POST pod
  - {POST pod/x/binding 409: {apiVersion: v1, kind: Binding, metadata: {name: x, uid: other}, target: {name: $u}}}
  - {POST pod/x/binding: {apiVersion: v1, kind: Binding, metadata: {name: x}, target: {name: $u}}}
  - {POST pod/x/eviction: {apiVersion: policy/v1, kind: Eviction, metadata: {name: x}}}
  - {GET pod/x: null, only: status.conditions}

no quota counts a review:
  - {POST quota: {spec.hard: &none {count/localsubjectaccessreviews.authorization.k8s.io: '0'}}, only: kind}
  - {MERGE quota/x/status: {status: {hard: *none, used: *none}}, only: kind}
  - {POST localaccess: {spec.resourceAttributes: {namespace: $ns, verb: get, resource: pods}}}

the published schema spells out what the extensions imply:
  - {POST crd: {schema: {type: object, properties: {a: {type: string}, b: {x-kubernetes-int-or-string: true}, c: {x-kubernetes-int-or-string: true, anyOf: [{minimum: 1}]}, d: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}, e: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}}, version.selectableFields: [{jsonPath: .spec.a}]}, only: kind}
  - {UNTIL GET /openapi/v3/apis/$u.example.com/v1: null, only: components.schemas.*Widget components.schemas.*WidgetList.x-kubernetes-selectable-fields}
