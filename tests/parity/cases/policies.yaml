# Rules of certificates, admission, devices, quotas and priorities that take several steps or several fields.
a signing request is approved, and then stays so:
  - {POST csr: , only: &status status}
  - {MERGE csr/$u/status 422: {status.conditions: [{type: Approved, status: "True"}]}}
  - {MERGE csr/$u/approval: {status.conditions: [{type: Approved, status: "True", reason: Because}], status.certificate: YQ==}, ignore: &who spec.username spec.uid spec.groups spec.extra}
  - {MERGE csr/$u/status: {status.conditions: [{type: Approved, status: "True", reason: Reworded}, {type: Failed, status: "True"}]}, ignore: *who}
  - MERGE csr/$u/approval 422: {status.conditions: [{type: Denied, status: "True"}]}
  - MERGE csr/$u/approval 422: {status.conditions: [{type: Approved, status: "True"}, {type: Denied, status: "True"}, {type: Failed, status: "True"}]}
  - MERGE csr/$u/status 422: {status.certificate: $1.spec.request}
  - {GET csr/$u: , headers: &table {Accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}, only: rows.0.cells.5}
  - {"GET csr?fieldSelector=spec.signerName=example.com/none,metadata.name=$u": , only: items.*.metadata.name}
the built-in priorities and flow control are fixed:
  - DELETE priority/system-node-critical?dryRun=All 403
  - POST priority 422: {name: system-$u}
  - POST flowschema?dryRun=All 422: {name: catch-all}
  - POST prioritylevel?dryRun=All 422: {name: catch-all}
  - POST prioritylevel?dryRun=All 422: {name: exempt}
what a policy's expressions can see:
  - POST policy?dryRun=All: {spec.validations: [{expression: "request.userInfo.groups.exists(g, g == namespaceObject.metadata.name)"}]}
  - POST policy?dryRun=All: {spec.validations: [{expression: "authorizer.requestResource.check('get').allowed()"}]}
  - POST policy?dryRun=All 422: {spec.validations: [{expression: params.a == 1}, {expression: request.uid == 'a'}, {expression: object.a}]}
  - POST policy?dryRun=All 422: {spec.validations: [{expression: "true", messageExpression: "authorizer.path('/').check('get').reason()"}]}
  - POST policy?dryRun=All 422: {spec.variables: [{name: a, expression: variables.b}, {name: b, expression: "1"}, {name: in, expression: "1"}]}
  - POST policy?dryRun=All 422: {spec.variables: [{name: a, expression: "[1]"}], spec.validations: [{expression: "variables.a[0] == 'a'"}]}
  - POST policy?dryRun=All 422: {spec.variables: [{name: a, expression: "true"}], spec.matchConditions: [{name: a, expression: variables.a}]}
  - POST policy?dryRun=All: {spec.auditAnnotations: [{key: a, valueExpression: "null"}], spec.validations: [{expression: "true ||\nfalse"}]}
  - POST validatinghook?dryRun=All 422: {webhooks.0.matchConditions: [{name: a, expression: params.a == 1}]}
wildcards among a webhook's resources:
  - POST validatinghook?dryRun=All 422: {webhooks.0.rules: [{operations: [CREATE], apiGroups: [a], apiVersions: [v1], resources: ["*", a, a/*, a/b, "*/c", d/c]}]}
  - POST validatinghook?dryRun=All: {webhooks.0.rules: [{operations: [CREATE], apiGroups: [a], apiVersions: [v1], resources: [a, "*", a/b]}]}
what a device selector can see:
  - POST deviceclass?dryRun=All: {spec.selectors: [{cel: {expression: "device.attributes['example.com'].fast"}}]}
  - POST deviceclass?dryRun=All: {spec.selectors: [{cel: {expression: "cel.bind(c, device.capacity['a.b'], c.memory.isGreaterThan(quantity('1Gi'))) && device.driver == 'a'"}}]}
  - POST deviceclass?dryRun=All 422: {spec.selectors: [{cel: {expression: device.other}}]}
  - POST deviceclass?dryRun=All 422:
      spec.selectors: [{cel: {expression: "device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.attributes.all(d, a == d))))"}}]
administrative access to devices needs a label on the namespace:
  - POST claim 422: &admin {spec.devices.requests.0.exactly.adminAccess: true}
  - POST claimtemplate 422: {spec.spec.devices.requests.0.exactly.adminAccess: true}
  - {MERGE ns/$ns: {labels: {resource.kubernetes.io/admin-access: "true"}}, only: kind}
  - POST claim: *admin
a claim is allocated and freed:
  - POST claim
  - MERGE claim/x/status 422: {status.reservedFor: &holder [{resource: things, apiGroup: example.com, name: t, uid: a}]}
  - MERGE claim/x/status 422: {status.allocation.devices.results: [{request: other, driver: A b, pool: a//b, device: D}]}
  - MERGE claim/x/status:
      status.allocation.devices.results: [{request: r, driver: none.example.com, pool: p, device: d}]
      status.reservedFor: *holder
      status.devices: [{driver: none.example.com, pool: p, device: d}]
  - {GET claim/x?includeObject=None: , headers: *table}
  - MERGE claim/x/status: {status.allocation: null, status.reservedFor: null}
slices are selected by node and driver:
  - POST resourceslice
  - {"GET resourceslice?fieldSelector=spec.nodeName=$u,spec.driver=none.example.com": , only: items.*.metadata.name}
a quota in a table:
  - POST quota: {spec.hard: &hard {requests.cpu: "2", limits.cpu: "1", pods: "3"}}
  - {MERGE quota/x/status: {status: {hard: *hard, used: {pods: "0"}}}, only: status.hard}
  - {GET quota/x?includeObject=None: , headers: *table}
