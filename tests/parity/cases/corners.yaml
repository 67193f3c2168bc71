# The less travelled paths of requests that all kinds share.
a JSON patch may replace what is absent, and count from the end:
  - POST cm: {data.a: b, finalizers: [a.io/a, a.io/b]}
  - JSONPATCH cm/x: [{op: replace, path: /data/c, value: d}, {op: remove, path: /metadata/finalizers/-1}]
  - JSONPATCH cm/x 422: [{op: add, path: /spec/a/b, value: 1}]
  - JSONPATCH cm/x 422: [{op: odd, path: /data}]
  - JSONPATCH cm/x: [{op: test, path: /data/absent, value: null}, {op: remove, path: /metadata/finalizers}]
  - JSONPATCH cm/x: []
patches of the wrong shape: [POST cm, MERGE cm/x 400: "[]", MERGE cm/x 400: "{", STRATEGIC cm/x 400: "[]", MERGE cm/x 422: {data.a: 1}, MERGE cm/x 400: {metadata.namespace: other}]
strategic deletion of a map, and of what is not there:
  - POST rs: {spec.replicas: 0, pod.nodeSelector: {a: b}, pod.securityContext: {runAsUser: 1}}
  - STRATEGIC rs/x: {pod.nodeSelector: {$patch: delete}, pod.securityContext: {$patch: delete}, pod.volumes: [{name: absent, $patch: delete}, {name: new, emptyDir: {}}]}
  - STRATEGIC rs/x: {pod.volumes: [{name: new, $retainKeys: [name, secret], secret: {secretName: s}}], pod.tolerations: [{operator: Exists}]}
apply keeps the order of others:
  - APPLY podtemplate/x?fieldManager=one: {template.spec.containers: [{name: a, image: i}, {name: b, image: i}, {name: c, image: i}]}
  - APPLY podtemplate/x?fieldManager=two: {template.spec.containers: [{name: d, image: i}, {name: c}, {name: e, image: i}, {name: a}]}
  - APPLY podtemplate/x?fieldManager=one: {template.spec.containers: [{name: a, image: i}, {name: c, image: i}]}
apply with nulls and empty parts:
  - APPLY rs/x?fieldManager=one: &some {spec.replicas: 0, spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, annotations: {a: b}, pod: {containers: [{name: c, image: i, resources: {limits: {cpu: 1}}, args: [a]}]}}
  - APPLY rs/x?fieldManager=one: {<<: *some, annotations: {}, pod: {containers: [{name: c, image: i, resources: {}, args: null, env: []}]}}
apply and versions: [APPLY cm/x: {data.a: b}, APPLY cm/x 409: {metadata.resourceVersion: "1", data.a: c}, APPLY cm/x 422: {metadata.uid: other}, APPLY cm/y 409: {name: y, metadata.uid: other}, APPLY cm/y 400: {name: z}]
apply to what has no record: [POST cm: {data.a: b}, MERGE cm/x: {metadata.managedFields: [{}]}, MERGE cm/x: {data.c: d}, APPLY cm/x 409: {data.a: c}]
apply of finalizers and owners: [APPLY cm/x?fieldManager=one: {finalizers: [a.io/a]}, APPLY cm/x?fieldManager=two: {finalizers: [a.io/b]}, DELETE cm/x, APPLY cm/x?fieldManager=one: {}, APPLY cm/x?fieldManager=two: {}, GET cm/x 404]
apply of a secret's text: [APPLY secret/x: {stringData.a: b}, APPLY secret/x: {stringData.c: d}]
apply to a scale:
  - POST rs: {spec.replicas: 0}
  - APPLY rs/x/scale?fieldManager=one 409: &scale {apiVersion: autoscaling/v1, kind: Scale, spec.replicas: 1}
  - {APPLY rs/x/scale?fieldManager=one&force=true: *scale, only: spec}
  - GET rs/x
many updaters are folded into one:
  - POST cm?fieldManager=a: {data.a: x}
  - MERGE cm/x?fieldManager=b: {data.b: x}
  - MERGE cm/x?fieldManager=c: {data.c: x}
  - MERGE cm/x?fieldManager=d: {data.d: x}
  - MERGE cm/x?fieldManager=e: {data.e: x}
  - MERGE cm/x?fieldManager=f: {data.f: x}
  - MERGE cm/x?fieldManager=g: {data.g: x}
  - MERGE cm/x?fieldManager=h: {data.h: x}
  - MERGE cm/x?fieldManager=i: {data.i: x}
  - MERGE cm/x?fieldManager=j: {data.j: x}
  - MERGE cm/x?fieldManager=k: {data.k: x}
an update that creates: [PUT lease/x 201, PUT lease/x 422, PUT endpoints/x 201, PUT endpoints/y 409: {name: y, metadata.uid: other}, PUT lease/y 201: {name: y, metadata.resourceVersion: "5"}]
the old way to orphan: [POST cm, DELETE cm/x 422: {orphanDependents: true, propagationPolicy: Orphan}, DELETE cm/x?orphanDependents=true&dryRun=All, MERGE cm/x: {finalizers: [a.io/a]}, DELETE cm/x?orphanDependents=false 202, DELETE cm/x, POST cm 409, MERGE cm/x: {finalizers: null}]
odd grace periods: [POST pod: {spec.nodeName: $u}, DELETE pod/x?gracePeriodSeconds=-5, POST pod: {name: y, finalizers: [a.io/a]}, DELETE pod/y?gracePeriodSeconds=50, {MERGE pod/y: {finalizers: null}, only: metadata.deletionGracePeriodSeconds}, DELETE pod/x?gracePeriodSeconds=0]
deleting a collection as a dry run, and in part: [POST secret: {name: a}, POST secret: {name: b}, DELETE secret?dryRun=All, DELETE secret?fieldSelector=metadata.name=a, GET secret, DELETE secret?labelSelector=a=b=c 400]
pages with a selector: [POST secret: {name: a, labels.k: v}, POST secret: {name: b}, POST secret: {name: c, labels.k: v}, GET secret?limit=1&labelSelector=k, GET secret?limit=1&labelSelector=k&continue=$4.metadata.continue, GET secret?continue=$4.metadata.continue&resourceVersion=5 400, GET secret?limit=-1]
versions of a get: [POST cm, GET cm/x?resourceVersion=$1.metadata.resourceVersion, GET cm/x?resourceVersion=0, GET cm?resourceVersion=x 400, GET cm?resourceVersion=0&resourceVersionMatch=Exact 422, GET cm?resourceVersion=1&resourceVersionMatch=Odd 422]
the old path of a watch: [POST secret, WATCH /api/v1/watch/namespaces/$ns/secrets/x: 1]
a watch as tables and as metadata:
  - POST secret
  - POST secret: {name: y}
  - {WATCH secret: 2, headers: {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}}
  - {WATCH secret?fieldSelector=metadata.name=x: 1, headers: {Accept: "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"}}
methods and places that do not fit: [POST cm/x 405, PUT cm 405, POST /api/v1/configmaps 405: {}, GET /api/v1/configmaps/x 404, GET /api/v1/namespaces/$ns/nodes 404, DELETE /api/v1/namespaces 405, GET /apis/nothing.example.com 404, GET /nothing 404, POST pod, DELETE pod/x/status 405, GET pod/x/binding 405, GET pod/x/status/more 404]
a namespace in the body of what has none: [POST priority?dryRun=All: {metadata.namespace: default}]
bindings by their old path: [POST pod, POST /api/v1/namespaces/$ns/bindings: {metadata: {name: x, annotations: {a: b}}, target: {name: $u}}, GET pod/x, POST pod/absent/binding 404: {name: absent, target.name: n}]
evictions that do not evict: [POST pod, POST pod/x/eviction?dryRun=All: &eviction {apiVersion: policy/v1, kind: Eviction, name: x}, POST pod/x/eviction 409: {<<: *eviction, deleteOptions.preconditions.uid: other}, POST pod/x/eviction 400: {<<: *eviction, name: y}, GET pod/x]
tokens for what is not there: [POST sa/absent/token 404: {spec: {}}, POST sa, POST sa/x/token 404: {spec.boundObjectRef: {apiVersion: v1, kind: Pod, name: absent}}, POST sa/x/token 400: {spec.boundObjectRef: {apiVersion: v1, kind: Service, name: a}}]
streams of a pod that is nowhere: [POST pod, GET pod/x/log?tailLines=-1 422, GET pod/absent/log 404, POST pod/x/exec?command=a&stdout=true 400: "", GET pod/x/proxy/ 400]
