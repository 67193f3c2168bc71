# The kinds that are served in two forms.
an event in both forms:
  - POST event1: {note: Words., series: {count: 2, lastObservedTime: "2001-02-03T04:05:07.000007Z"}, related: {kind: Node, name: a}}
  - GET event/x
  - POST event: {name: y, reason: Old, message: " Words. ", count: 3, source: {component: c, host: h}, firstTimestamp: "2001-02-03T04:05:06Z"}
  - GET event1/y
  - {GET event?includeObject=None: , headers: &table {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}}
  - {GET event1?includeObject=None: , headers: *table}
  - MERGE event1/x: {series.count: 3}
  - MERGE event1/x 422: {note: Other words.}
  - PUT event1/z
  - DELETE event1/y
  - GET event1/y 404
events are selected by their fields:
  - POST event1
  - POST event: {name: y, source.component: c, involvedObject.name: q}
  - {GET event?fieldSelector=source=example.com/c: , only: &names items.*.metadata.name}
  - {GET event?fieldSelector=involvedObject.name=q: , only: *names}
  - {GET event?fieldSelector=reportingComponent=example.com/c: , only: *names}
  - {GET event1?fieldSelector=regarding.name=q: , only: *names}
  - {GET event1?fieldSelector=reportingController=example.com/c: , only: *names}
  - GET event1?fieldSelector=source=c 400
  - GET event?fieldSelector=regarding.name=q 400
version 1 of an autoscaler carries the rest in annotations:
  - POST hpa:
      spec.metrics:
        - {type: Object, object: {describedObject: {kind: Service, name: s}, metric: {name: m}, target: {type: AverageValue, averageValue: "2", value: "3"}}}
        - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
        - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
        - {type: ContainerResource, containerResource: {name: cpu, container: c, target: {type: Utilization, averageUtilization: 5}}}
        - {type: Pods, pods: {metric: {name: m, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: "1"}}}
        - {type: External, external: {metric: {name: m, selector: {}}, target: {type: Value, value: 500m}}}
      spec.behavior: {scaleDown: {selectPolicy: Min}}
  - {GET hpa1/x: , ignore: metadata.managedFields}
  - {GET hpa1/x?includeObject=None: , headers: *table}
  - {EDIT hpa1/x: {spec.targetCPUUtilizationPercentage: 60}, ignore: metadata.managedFields}
  - {GET hpa/x: , only: spec, expect: {metadata.annotations: null}}
the status of an autoscaler in both forms:
  - POST hpa1
  - MERGE hpa/x/status?dryRun=All: &measured
      status:
        currentReplicas: 2
        conditions: [{type: AbleToScale, status: "True", reason: Ready}]
        currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 7, averageValue: 70m}}}]
    ignore: metadata.managedFields # Either side's autoscaler may have written its conditions first.
  - {MERGE hpa/x/status: *measured, ignore: metadata.managedFields}
  - {GET hpa1/x: , only: status.currentCPUUtilizationPercentage metadata.annotations.*current-metrics}
  - {GET hpa/x?includeObject=None: , headers: *table}
  - {PUT hpa1/x: {spec.maxReplicas: 4}, only: spec}
an annotation that cannot be read is dropped:
  - {POST hpa1: {annotations: {autoscaling.alpha.kubernetes.io/metrics: "[", autoscaling.alpha.kubernetes.io/behavior: "1"}}}
  - POST hpa: {name: y, annotations: {autoscaling.alpha.kubernetes.io/metrics: "[]", a: b}}

a write through autoscaling/v1 leaves alone what it cannot change:
  - POST hpa: {spec.metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}, {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]}
  - {MERGE hpa1/x/status: {status.currentReplicas: 1}, only: spec}
  - {GET hpa/x: , only: spec}
  - {MERGE hpa/x/status: {status.currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 7}}}]}, only: kind}
  - {MERGE hpa1/x: {labels.a: b}, only: spec}
  - {GET hpa/x: , only: status.currentMetrics}

an apply that changes only the last-applied annotation brings no defaults:
  - POST crd:
      spec.versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}
        - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {a: {type: integer, default: 1}}}}}}}
  - POST widget2: {spec: {}, annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}
  - {'APPLY widget2/x?fieldManager=kubectl': {}, expect: {metadata.generation: 1}}

an empty part of a behavior is lost on the way through autoscaling/v1, and so is no conflict:
  - {'APPLY hpa1/x?fieldManager=one': {spec: &scaled {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}}}
  - MERGE hpa/x?fieldManager=two: {spec.behavior.scaleUp.policies: [{type: Pods, value: 1, periodSeconds: 11}]}
  - APPLY hpa/x?fieldManager=one: {spec: {<<: *scaled, behavior: {scaleUp: {policies: []}}}}

a budget and a core Event name the faults of their metadata last:
  - POST pdb 422: {spec.minAvailable: -1, labels.a/b/c: d}
  - POST pdb 422: {labels.a/b/c: d}
  - POST event 422: {involvedObject.namespace: other, labels.a/b/c: d}
  - POST event 422: {labels.a/b/c: d}
  - POST event1 422: {type: Other, labels.a/b/c: d}

the apply that ends a custom object's deletion is echoed:
  - POST crd
  - APPLY widget/x: {finalizers: [example.com/a]}
  - DELETE widget/x
  - APPLY widget/x: {finalizers: null, ownerReferences: [], labels: {a: null}, annotations: {}}
  - GET widget/x 404

an apply that a default undoes is stored if its first time moves its entry:
  - APPLY rc/x?fieldManager=one: {spec.template: &template {metadata: {labels: {app: x}}, spec: {containers: [{name: c, image: "app:1"}]}}}
  - APPLY rc/x?fieldManager=two: {spec.template: *template, spec.replicas: 1}
  - APPLY rc/x?fieldManager=two: {spec.template: *template, spec.replicas: null}

an established definition cannot gain a placeholder for its authority:
  - POST crd: {spec.conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}}}
  - MERGE crd/widgets.$u.example.com 422: {spec.conversion.webhook.clientConfig.caBundle: Cg==}

a definition with a placeholder for its authority is not established until that is removed:
  - POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions:
      metadata: {name: widgets.$u.example.com}
      spec:
        group: $u.example.com
        scope: Namespaced
        names: {plural: widgets, kind: Widget}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
        conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/", caBundle: Cg==}}}
  - {UNTIL GET crd/widgets.$u.example.com: {status.conditions.1.reason: InvalidCABundle}, only: status.conditions}
  - {MERGE crd/widgets.$u.example.com: {spec.conversion.webhook.clientConfig.caBundle: null}, only: spec}
  - {UNTIL GET crd/widgets.$u.example.com: {status.conditions.1.status: "True"}, only: status.conditions}

a review tells of a field requirement that it cannot use:
  - {POST selfaccess: {spec.resourceAttributes: {verb: list, resource: pods, fieldSelector: {requirements: [{key: a, operator: Exists}]}}}, only: status.evaluationError}

a faulty definition gets each of its causes:
  - POST crd 422: {schema: {type: integer, default: 1, oneOf: [{minimum: 2}, {minimum: 3}]}}
  - POST crd ANY: {schema: {type: integer, default: 1, maximum: 1.0e+30}}
  - POST crd 422: {schema: {type: object, x-kubernetes-validations: [{rule: "true", optionalOldSelf: true, messageExpression: "1 +"}]}}
  - POST crd 422: {spec.versions: [&twice {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, *twice]}
