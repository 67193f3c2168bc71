# The service proxy as a DaemonSet, for a cluster that has `--disable service-proxy`. See docs/add-ons.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-proxy, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kube-proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: ServiceAccount, name: kube-proxy, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-proxy}}
  template:
    metadata: {labels: {k8s-app: kube-proxy}}
    spec:
      serviceAccountName: kube-proxy
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-proxy
          image: localhost/wherry:1
          command:
            - kube-proxy
            - --hostname-override=$(NODE)
            - --proxy-mode=$(MODE)
            - --cluster-cidr=$(CLUSTER_CIDR)
            - --conntrack-max-per-core=0  # Nodes that share a machine may not set its limit.
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: MODE, value: nftables}
            - {name: CLUSTER_CIDR, value: 10.244.0.0/16}
            # The API's own address, since its Service works only once the proxy runs.
            - {name: KUBERNETES_SERVICE_HOST, value: 10.95.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          securityContext: {privileged: true}
          readinessProbe: {httpGet: {path: /healthz, port: 10256}, periodSeconds: 2}
          volumeMounts: [{name: modules, mountPath: /lib/modules, readOnly: true}]
      volumes: [{name: modules, hostPath: {path: /lib/modules}}]
