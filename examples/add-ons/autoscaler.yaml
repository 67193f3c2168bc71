# Gives the Deployment kube-system/coredns one replica for every four nodes. See docs/add-ons.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dns-autoscaler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: dns-autoscaler}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: dns-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dns-autoscaler}
subjects: [{kind: ServiceAccount, name: dns-autoscaler, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dns-autoscaler, namespace: kube-system}
rules:
  - {apiGroups: [apps], resources: [deployments/scale], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dns-autoscaler, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dns-autoscaler}
subjects: [{kind: ServiceAccount, name: dns-autoscaler, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: dns-autoscaler}}
  template:
    metadata: {labels: {k8s-app: dns-autoscaler}}
    spec:
      serviceAccountName: dns-autoscaler
      containers:
        - name: autoscaler
          image: registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.11.0
          command:
            - /cluster-proportional-autoscaler
            - --namespace=kube-system
            - --configmap=dns-autoscaler
            - --target=deployment/coredns
            - '--default-params={"linear": {"nodesPerReplica": 4, "min": 1}}'
