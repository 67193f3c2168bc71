# What the scheduler and the quota controller make of devices. Most of it needs the gates that 1.36 turns on.
a tainted device goes only to a claim that tolerates it:
  - &node {POST node: {labels.pool: $u, status: {capacity: {cpu: "4", pods: "10"}, conditions: [{type: Ready, status: "True"}]}}, only: kind, since: 36}
  - &class {POST deviceclass: {spec.selectors: [{cel: {expression: 'device.driver == "$u.example.com"'}}]}, only: kind}
  - POST resourceslice: {spec.driver: $u.example.com, spec.devices: [{name: a, taints: [{key: example.com/hot, effect: NoSchedule}]}, {name: b, taints: [{key: example.com/warm, effect: None}]}]}
  - POST claim: {spec.devices.requests.0.exactly.count: 2}
  - POST pod: &user {spec.schedulerName: null, spec.nodeSelector.pool: $u, spec.tolerations: [{operator: Exists}], spec.resourceClaims: [{name: d, resourceClaimName: x}]}
  - &refused {UNTIL GET pod/x: {status.conditions.0.reason: Unschedulable}, only: status}
  - POST claim: {name: y, spec.devices.requests.0.exactly: {deviceClassName: $u, count: 2, tolerations: [{key: example.com/hot, operator: Exists}]}}
  - POST pod: &second {<<: *user, name: y, spec.resourceClaims: [{name: d, resourceClaimName: y}]}
  - &second_bound {UNTIL GET pod/y: {spec.nodeName: $u}, only: spec.nodeName}
  - &second_claim {GET claim/y: , only: status metadata.finalizers}
a device's taint evicts its pod:
  - *node
  - *class
  - POST resourceslice: {spec.driver: $u.example.com, spec.devices: [{name: a}]}
  - POST claim
  - POST pod: *user
  - &bound {UNTIL GET pod/x: {spec.nodeName: $u}, only: spec.nodeName}
  - {MERGE resourceslice/$u: {spec.devices: [{name: a, taints: [{key: example.com/hot, effect: NoExecute}]}]}, only: spec}
  - {UNTIL GET pod/x: {metadata.deletionGracePeriodSeconds: 30}, only: status.conditions}
partitions share their counters:
  - *node
  - *class
  - POST resourceslice: {spec.driver: $u.example.com, spec.pool.resourceSliceCount: 2, spec.sharedCounters: [{name: s, counters: {memory: {value: 8Gi}}}]}
  - POST resourceslice:
      name: $u-devices
      spec.driver: $u.example.com
      spec.pool.resourceSliceCount: 2
      spec.devices:
        - {name: whole, consumesCounters: [{counterSet: s, counters: {memory: {value: 8Gi}}}]}
        - {name: left, consumesCounters: &half [{counterSet: s, counters: {memory: {value: 4Gi}}}]}
        - {name: right, consumesCounters: *half}
  - POST claim: {name: y, spec.devices.requests.0.exactly.count: 2}
  - POST pod: *second
  - *second_bound
  - *second_claim
  - POST claim
  - POST pod: *user
  - *refused
a device is shared until its capacity is used up:
  - *node
  - *class
  - POST resourceslice:
      spec.driver: $u.example.com
      spec.devices:
        - name: a
          allowMultipleAllocations: true
          capacity:
            memory: {value: 8Gi, requestPolicy: {default: 2Gi, validRange: {min: 2Gi, step: 2Gi}}}
            bandwidth: {value: 10G, requestPolicy: {default: 1G, validRange: {min: 1G, step: 1G}}}
            queues: {value: "8", requestPolicy: {default: "1", validValues: ["1", "4"]}}
  - POST claim: {name: y, spec.devices.requests.0.exactly.capacity.requests: {memory: 5Gi, bandwidth: 1500M, queues: "2"}}
  - POST pod: *second
  - *second_bound
  - *second_claim
  - POST claim: {spec.devices.requests.0.exactly.capacity.requests: {memory: 3Gi}}
  - POST pod: *user
  - *refused
  - POST claim: {name: z}
  - POST pod: {<<: *user, name: z, spec.resourceClaims: [{name: d, resourceClaimName: z}]}
  - {UNTIL GET pod/z: {spec.nodeName: $u}, only: spec.nodeName}
  - {GET claim/z: , only: status}
devices with a distinct attribute:
  - *node
  - *class
  - POST resourceslice: {spec.driver: $u.example.com, spec.devices: [{name: a, attributes: {numa: {int: 0}}}, {name: b, attributes: {numa: {int: 0}}}, {name: c}, {name: d, attributes: {numa: {int: 1}}}]}
  - POST claim: {name: y, spec.devices.requests.0.exactly.count: 2, spec.devices.constraints: [{distinctAttribute: $u.example.com/numa}]}
  - POST pod: *second
  - *second_bound
  - *second_claim
a pod is bound once its device is ready:
  - *node
  - *class
  - &awaited {POST resourceslice: {spec.driver: $u.example.com, spec.nodeName: null, spec.allNodes: true, spec.devices: [{name: a, bindsToNode: true, bindingConditions: [Attached], bindingFailureConditions: [Broken]}]}}
  - POST claim
  - POST pod: *user
  - &reserved {UNTIL GET claim/x: {status.reservedFor.#: 1}, only: status}
  - {UNTIL GET pod/x: {status.nominatedNodeName: $u, spec.nodeName: null}, only: status}
  - {MERGE claim/x/status: {status.devices: [{driver: $u.example.com, pool: $u, device: a, conditions: [{type: Attached, status: "True", reason: Done, message: m, lastTransitionTime: "2001-01-01T00:00:00Z"}]}]}, only: kind}
  - *bound
a device that fails to get ready is given up:
  - *node
  - *class
  - *awaited
  - POST claim
  - POST pod: *user
  - *reserved
  - {MERGE resourceslice/$u: {spec.devices: [{name: b}]}, only: kind}
  - {MERGE claim/x/status: {status.devices: [{driver: $u.example.com, pool: $u, device: a, conditions: [{type: Broken, status: "True", reason: Failed, message: m, lastTransitionTime: "2001-01-01T00:00:00Z"}]}]}, only: kind}
  - *bound
  - {GET claim/x: , only: status}
a class stands for an extended resource:
  - *node
  - &standing {POST deviceclass: {spec.extendedResourceName: $u.example.com/gpu, spec.selectors: [{cel: {expression: 'device.driver == "$u.example.com"'}}]}, only: kind}
  - &four {POST resourceslice: {spec.driver: $u.example.com, spec.devices: [{name: a}, {name: b}, {name: c}, {name: d}]}}
  - POST pod:
      <<: *user
      spec.resourceClaims: null
      spec.initContainers: [{name: i, image: a, resources: {limits: {$u.example.com/gpu: "3"}}}]
      container.resources: {limits: {cpu: "1", $u.example.com/gpu: "2", deviceclass.resource.kubernetes.io/$u: "1"}}
  - *bound
  - {GET claim: , only: items.*.metadata.generateName items.*.metadata.annotations items.*.metadata.ownerReferences items.*.metadata.finalizers items.*.spec items.*.status}
  - {GET pod/x: , only: status}
a quota of an extended resource counts pods and claims, and each device once:
  - *node
  - *standing
  - *four
  - POST quota: {spec.hard: {requests.$u.example.com/gpu: "3", requests.deviceclass.resource.kubernetes.io/$u: "9", $u.deviceclass.resource.k8s.io/devices: "9"}}
  - {UNTIL GET quota/x: {status.used.#: 3}, only: status}
  - POST pod: {<<: *user, spec.resourceClaims: null, container.resources: {limits: {$u.example.com/gpu: "2"}}}
  - *bound
  - {UNTIL GET quota/x: {status.used.*: "2"}, only: status}
  - POST claim 403: {spec.devices.requests.0.exactly.count: 2}
  - POST claim
  - {UNTIL GET quota/x: {status.used.*: "3"}, only: status}
  - POST pod 403: {name: y, container.resources: {limits: {$u.example.com/gpu: "1"}}}
  - {DELETE claim/x: , only: kind}
  - {UNTIL GET quota/x: {status.used.*: "2"}, only: status}
a quota counts claims under the implicit name of their class:
  - {POST deviceclass: , only: kind, since: 36}
  - POST quota: {spec.hard: {requests.deviceclass.resource.kubernetes.io/$u: "2"}}
  - {UNTIL GET quota/x: {status.used.#: 1}, only: status}
  - UNTIL POST claim?dryRun=All 403: {spec.devices.requests.0.exactly.count: 3}
a quota counts pods under the implicit name of a class:
  - {POST deviceclass: , only: kind, since: 35}
  - POST quota: {spec.hard: {requests.deviceclass.resource.kubernetes.io/$u: "2"}}
  - {UNTIL GET quota/x: {status.used.#: 1}, only: status}
  - POST pod: {container.resources: {limits: {deviceclass.resource.kubernetes.io/$u: "2"}}}
  - POST pod 403: {name: y, container.resources: {limits: {deviceclass.resource.kubernetes.io/$u: "1"}}}
  - {GET quota/x: , only: status}
the configuration of an allocation:
  - {POST node: {labels.pool: $u, status: {capacity: {cpu: "4", pods: "10"}, conditions: [{type: Ready, status: "True"}]}}, only: kind}
  - {POST deviceclass: {spec.config: [{opaque: {driver: $u.example.com, parameters: {a: 1}}}], spec.selectors: [{cel: {expression: 'device.driver == "$u.example.com"'}}]}, only: kind}
  - POST resourceslice: {spec.driver: $u.example.com, spec.devices: [{name: a, attributes: {numa: {int: 0}}}, {name: b, attributes: {numa: {int: 0}}}, {name: c, attributes: {numa: {int: 1}}}, {name: d}]}
  - POST claim:
      name: y
      spec.devices:
        requests: [{name: r, exactly: {deviceClassName: $u}}, {name: s, firstAvailable: [{name: many, deviceClassName: $u, count: 9}, {name: one, deviceClassName: $u}]}]
        constraints: [{matchAttribute: $u.example.com/numa}]
        config: [{requests: [s/many], opaque: {driver: $u.example.com, parameters: {b: 1}}}, {requests: [r, s], opaque: {driver: $u.example.com, parameters: {c: 1}}}, {requests: [s], opaque: {driver: $u.example.com, parameters: {d: 1}}}]
  - POST pod: *second
  - *second_bound
  - *second_claim
