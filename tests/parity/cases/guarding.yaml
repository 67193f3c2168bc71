# What admission sees of its own configuration.
a policy can guard the configuration of a webhook, but not a policy:
  - POST policy: {spec.matchConstraints: {resourceRules: [{apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [CREATE], resources: ["*"]}]}, spec.validations: [{expression: "false"}]}
  - POST policybinding: {spec.matchResources: {objectSelector: {matchLabels: {guarded: $u}}}}
  - UNTIL POST validatinghook?dryRun=All 422: {labels.guarded: $u}
  - POST mutatinghook?dryRun=All 422: {labels.guarded: $u}
  - POST policy?dryRun=All: {name: $u-a, labels.guarded: $u}
