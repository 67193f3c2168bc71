# What the Job controller makes of the statuses that these cases give its pods.
a job fails at its back-off limit:
  - POST job: {spec.backoffLimit: 0}
  - &one {UNTIL GET pod: {items.#: 1}, only: items.*.metadata.finalizers}
  - &fail {MERGE pod/$2.items.0.metadata.name/status: {status: {phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 42}}}]}}, only: status.phase}
  - &failed {UNTIL GET job/x: {status.conditions.type=Failed.status: "True"}, only: status}
  - {UNTIL GET pod/$2.items.0.metadata.name: {metadata.finalizers: null}, only: status.phase}
a failure policy fails a job:
  - POST job: {spec.podFailurePolicy.rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [1]}}]}
  - *one
  - *fail
  - *failed
an index runs out of tries:
  - POST job: {spec.completionMode: Indexed, spec.completions: 1, spec.backoffLimitPerIndex: 0}
  - {UNTIL GET pod: {items.#: 1}, only: items.*.metadata.annotations items.*.metadata.labels items.*.metadata.generateName}
  - *fail
  - *failed
a failed index stops the others:
  - POST job: {spec.completionMode: Indexed, spec.completions: 2, spec.parallelism: 2, spec.backoffLimitPerIndex: 0, spec.maxFailedIndexes: 0}
  - &two {UNTIL GET pod: {items.#: 2}, only: items.*.spec.hostname}
  - *fail
  - *failed
a deadline fails a job and its pod: [POST job: {spec.activeDeadlineSeconds: 2}, *failed, UNTIL GET pod: {items.#: 0}]
a success policy completes a job:
  - POST job: {spec.completionMode: Indexed, spec.completions: 2, spec.parallelism: 2, spec.successPolicy.rules: [{succeededCount: 1}]}
  - *two
  - {MERGE pod/$2.items.0.metadata.name/status: {status.phase: Succeeded}, only: status.phase}
  - &complete {UNTIL GET job/x: {status.conditions.type=Complete.status: "True"}, only: status}
a job of no completions is complete: [POST job: {spec.completions: 0}, *complete]
a suspended job resumes:
  - POST job: {spec.suspend: true}
  - {UNTIL GET job/x: {status.conditions.#: 1}, only: status}
  - MERGE job/x: {spec.suspend: false}
  - {UNTIL GET job/x: {status.active: 1}, only: status}
a finished job expires: [POST job: {spec.completions: 0, spec.ttlSecondsAfterFinished: 0}, UNTIL GET job/x 404]
