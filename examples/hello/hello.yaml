# A web app that needs no registry. Make its image, and then apply this file:
#
#   wherry image pack examples/hello/image --busybox --tag hello:1
#   wherry kubectl apply -f examples/hello/hello.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 1
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 2 # As a container's first process, busybox's httpd ignores SIGTERM.
      containers:
        - name: web
          image: hello:1
          command: [httpd, -f, -v, -p, "8080", -h, /www]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {port: http}
            periodSeconds: 2
          securityContext:
            runAsUser: 65534
            readOnlyRootFilesystem: true
