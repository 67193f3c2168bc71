# The Pod Security Standards, quotas and grants of rights, at their edges.
baseline forbids:
  - MERGE ns/$ns: {labels: {pod-security.kubernetes.io/enforce: baseline}}
  - UNTIL POST pod?dryRun=All 403: {container.securityContext.privileged: true}
  - POST pod 403: {spec.volumes: [{name: v, hostPath: {path: /}}]}
  - POST pod 403: {container.ports: [{containerPort: 80, hostPort: 80}]}
  - POST pod 403: {container.livenessProbe.tcpSocket: {host: elsewhere, port: 1}}
  - POST pod 403: {container.securityContext.seccompProfile.type: Unconfined}
  - POST pod 403: {spec.securityContext.appArmorProfile.type: Unconfined}
  - POST pod 403: {spec.securityContext.seLinuxOptions.type: spc_t}
  - POST pod 403: {spec.securityContext.sysctls: [{name: net.core.somaxconn, value: "1"}]}
  - POST pod: {spec.securityContext.sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}], container.securityContext.capabilities.add: [CHOWN]}
a standard has versions:
  - MERGE ns/$ns: {labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/enforce-version: v1.31}}
  - UNTIL POST pod?dryRun=All 403: {spec.securityContext.sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}]}
  - POST pod: {container.livenessProbe.tcpSocket: {host: elsewhere, port: 1}}
  - MERGE ns/$ns 422: {labels: {pod-security.kubernetes.io/warn-version: "1.2"}}
restricted takes from the pod what a container leaves unsaid:
  - MERGE ns/$ns: {labels: {pod-security.kubernetes.io/enforce: restricted}}
  - UNTIL POST pod?dryRun=All 403: {spec.securityContext: &pod {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}}
  - POST pod 403: {spec.securityContext: *pod, container.securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, runAsUser: 0}}
  - POST pod 403: {spec.securityContext: *pod, container.securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [CHOWN]}}}
  - POST pod: {spec.securityContext: *pod, container.securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
quota on claims and node ports:
  - POST quota: {spec.hard: {requests.storage: 1500Mi, services.nodeports: 0, count/deployments.apps: 0}}
  - {UNTIL GET quota/x: {status.used.#: 3}, only: status}
  - UNTIL POST deploy?dryRun=All 403
  - POST svc 403: {spec.type: NodePort}
  - POST pvc 403: {spec.resources.requests.storage: 2Gi}
bind and escalate lift the guard:
  - POST role: {rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create, escalate]}, {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [view], verbs: [bind]}]}
  - POST binding
  - {UNTIL POST role: {name: more, rules.0.verbs: ["*"]}, user: $u}
  - {POST binding: {name: viewer, roleRef: {kind: ClusterRole, name: view}}, user: $u}
  - {POST binding 403: {name: editor, roleRef: {kind: ClusterRole, name: edit}}, user: $u}
  - {POST binding 404: {name: absent, roleRef: {kind: Role, name: absent}}, user: $u}
a node reads what its pods need:
  - POST secret
  - {GET secret/x 403: , user: &node "system:node:$u", groups: &nodes ["system:nodes"]}
  - POST pod: {spec.nodeName: $u, spec.volumes: [{name: v, secret: {secretName: x}}]}
  - {UNTIL GET secret/x: , user: *node, groups: *nodes}
  - {GET secret 403: , user: *node, groups: *nodes}
  - {POST pod 403: {name: y, spec.nodeName: $u}, user: *node, groups: *nodes}
