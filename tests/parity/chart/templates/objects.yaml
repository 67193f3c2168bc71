apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
spec:
  selector:
    matchLabels: {app: store}
  strategy:
    type: {{ .Values.strategy.type }}
    rollingUpdate: {{ toJson .Values.strategy.rollingUpdate }}
  template:
    metadata:
      labels: {app: store}
      annotations:
    spec:
      containers:
        - name: store
          image: store:1
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          {{- if .Values.persistent }}
          persistentVolumeClaim: {claimName: store}
          {{- else }}
          persistentVolumeClaim: null
          emptyDir: {}
        - name: settings
          configMap: {name: store}
          {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: store
data:
  persistent: {{ quote .Values.persistent }}
